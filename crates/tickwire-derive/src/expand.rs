//! Writes the `Wire` and `Component` impls.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, LitStr, Member, Result, parse_quote};

use crate::attributes::{Circular, FieldOptions, ItemOptions};

/// The code for one struct or variant.
struct Body {
    /// An array of `Field`s.
    fields: TokenStream,
    pattern: TokenStream,
    write: TokenStream,
    read: TokenStream,
    /// For a struct.
    keep_skipped: TokenStream,
    patch: TokenStream,
}

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let ident = &input.ident;
    let options = ItemOptions::parse(&input.attrs, false)?;
    let name = wire_name(options.name.as_ref(), ident);
    if let Some(lifetime) = input.generics.lifetimes().next() {
        return Err(Error::new_spanned(
            lifetime,
            "a type that travels can't borrow; write `String` or `Vec<T>` for its references",
        ));
    }
    let (mut keep_skipped, mut patch) = (TokenStream::new(), None);
    let (ty, write, read) = match &input.data {
        Data::Struct(data) => {
            let Body { fields, pattern, write, read, keep_skipped: keep, patch: patches } =
                body(&data.fields, ident, &name)?;
            keep_skipped = keep;
            patch = Some(
                quote!(fn patch(&mut self, __input: &mut ::tickwire::__derive::Reader<'_>) { #patches }),
            );
            (
                quote!(::tickwire::schema::Type::structure(#name, #fields)),
                quote!(let Self #pattern = self; #write),
                quote!(Self #read),
            )
        }
        Data::Enum(data) if data.variants.is_empty() => {
            return Err(Error::new_spanned(
                ident,
                "an enum with no variant has no value to send; add one",
            ));
        }
        Data::Enum(data) => enumeration(data, ident, &name)?,
        Data::Union(data) => {
            return Err(Error::new(data.union_token.span, "a union can't travel; write an enum"));
        }
    };

    let mut generics = input.generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::tickwire::Wire));
    }
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let predicates = where_clause.iter().flat_map(|clause| &clause.predicates);
    let (owner_only, former_names) = (options.owner_only, &options.former_names);
    Ok(quote! {
        #[automatically_derived]
        impl #impl_generics ::tickwire::Wire for #ident #type_generics #where_clause {
            const FORMER_NAMES: &'static [&'static str] = &[#(#former_names),*];
            const IS_PRIVATE: bool = #owner_only;

            fn describe(__depth: u32) -> ::core::result::Result<::tickwire::schema::Type, ::tickwire::schema::SchemaError> {
                let __depth = ::tickwire::__derive::deeper(__depth)?;
                ::core::result::Result::Ok(#ty)
            }

            #[inline]
            fn write(&self, __out: &mut ::tickwire::__derive::Writer<'_, '_>) {
                #write
            }

            #[inline]
            fn read(__input: &mut ::tickwire::__derive::Reader<'_>) -> Self {
                #read
            }

            #patch

            #[inline]
            fn keep_skipped(&mut self, __old: &mut Self) {
                #keep_skipped
            }
        }

        // The lifetime defers the bound, so a type that is not `Send` can still be a message.
        #[automatically_derived]
        impl #impl_generics ::tickwire::Component for #ident #type_generics
        where
            for<'__any> Self: ::core::marker::Send + ::core::marker::Sync,
            #(#predicates,)*
        {
            const DERIVED: bool = true;
            const OWNER_ONLY: bool = #owner_only;
        }
    })
}

fn wire_name(given: Option<&LitStr>, ident: &Ident) -> String {
    given.map_or_else(|| ident.unraw().to_string(), LitStr::value)
}

fn enumeration(
    data: &syn::DataEnum,
    owner: &Ident,
    name: &str,
) -> Result<(TokenStream, TokenStream, TokenStream)> {
    let (mut variants, mut writes, mut reads) = (Vec::new(), Vec::new(), Vec::new());
    for (index, variant) in data.variants.iter().enumerate() {
        let ident = &variant.ident;
        let ItemOptions { name: given, former_names, fallback, or_else, .. } =
            ItemOptions::parse(&variant.attrs, true)?;
        let variant_name = wire_name(given.as_ref(), ident);
        let (fallback, or_else) = (fallback.then(|| quote!(.fallback())), or_else.iter());
        let Body { fields, pattern, write, read, .. } =
            body(&variant.fields, owner, &format!("{name}.{variant_name}"))?;
        let arm = if index + 1 == data.variants.len() { quote!(_) } else { quote!(#index) };
        variants.push(quote!(::tickwire::schema::Variant::new(#variant_name, #fields) #(.was(#former_names))* #fallback #(.or_else(#or_else))*));
        writes.push(quote!(Self::#ident #pattern => __out.variant(#index, |__out| { #write })));
        reads.push(quote!(#arm => Self::#ident #read));
    }
    Ok((
        quote!(::tickwire::schema::Type::enumeration(#name, [#(#variants),*])),
        quote!(match self { #(#writes,)* }),
        quote!(__input.variant(|__index, __input| match __index { #(#reads,)* })),
    ))
}

fn body(fields: &Fields, owner: &Ident, path: &str) -> Result<Body> {
    let (mut descriptions, mut bindings, mut writes, mut reads) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut keeps = Vec::new();
    let mut patches = Vec::new();
    for (index, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        let options = FieldOptions::parse(&field.attrs)?;
        let ty = &field.ty;
        if options.skip {
            reads.push(
                quote_spanned!(ty.span()=> #member: <#ty as ::core::default::Default>::default()),
            );
            patches.push(quote_spanned!(ty.span()=> self.#member = <#ty as ::core::default::Default>::default();));
            keeps.push(quote!(::core::mem::swap(&mut self.#member, &mut __old.#member);));
            continue;
        }
        if let Some(span) = mention(ty.to_token_stream(), owner) {
            return Err(Error::new(
                span,
                "a type that travels can't contain itself; refer to the other with an `Entity` or an index",
            ));
        }
        let name = match &member {
            Member::Named(ident) => wire_name(options.name.as_ref(), ident),
            Member::Unnamed(_) => options.name.as_ref().map_or(index.to_string(), LitStr::value),
        };
        let binding = format_ident!("__field{index}");
        descriptions.push(describe(ty, &name, path, &options)?);
        bindings.push(quote!(#member: #binding));
        writes.push(quote!(<#ty as ::tickwire::Wire>::write(#binding, __out);));
        reads.push(quote!(#member: <#ty as ::tickwire::Wire>::read(__input)));
        patches.push(quote!(<#ty as ::tickwire::Wire>::patch(&mut self.#member, __input);));
        keeps.push(
            quote!(<#ty as ::tickwire::Wire>::keep_skipped(&mut self.#member, &mut __old.#member);),
        );
    }
    Ok(Body {
        fields: quote!([#(#descriptions),*]),
        pattern: quote!({ #(#bindings,)* .. }),
        write: quote!(#(#writes)*),
        read: quote!({ #(#reads),* }),
        keep_skipped: quote!(#(#keeps)*),
        patch: quote!(#(#patches)*),
    })
}

/// Where `tokens` name the type being derived. `other::Name` is another type.
fn mention(tokens: TokenStream, owner: &Ident) -> Option<Span> {
    let mut after_colon = false;
    tokens.into_iter().find_map(|token| {
        let qualified = std::mem::replace(
            &mut after_colon,
            matches!(&token, TokenTree::Punct(punct) if punct.as_char() == ':'),
        );
        match token {
            TokenTree::Ident(ident) if !qualified && ident == *owner => Some(ident.span()),
            TokenTree::Group(group) => mention(group.stream(), owner),
            _ => None,
        }
    })
}

/// An expression for one `Field`.
fn describe(ty: &syn::Type, name: &str, path: &str, options: &FieldOptions) -> Result<TokenStream> {
    let mut needs = Vec::new();
    let mut steps = Vec::new();
    if let Some(step) = &options.step {
        needs.push(quote!(floats));
        steps.push(quote!(ty.with_step(::tickwire::__derive::Bound::float(#step))));
    }
    if let Some((min, max)) = &options.range {
        needs.push(quote!(numbers));
        let (min, max) = (widen(min), widen(max));
        steps.push(quote!(::tickwire::__derive::with_bounds(ty, #min, #max)));
    }
    let bits = options.bits()?;
    match options.circular {
        Some(Circular::Rotation) => {
            needs.push(quote!(rotations));
            steps.push(quote!(ty.with_rotation(#bits)));
        }
        Some(ref unit) => {
            let unit =
                if matches!(unit, Circular::Degrees) { quote!(degrees) } else { quote!(radians) };
            needs.push(quote!(floats));
            steps.push(quote!(ty.with_angle(::tickwire::schema::Type::#unit(#bits))));
        }
        None => {}
    }
    if options.position {
        needs.push(quote!(position));
    }
    if options.fade {
        needs.push(quote!(numbers));
    }
    let flags = [
        (options.fade, "fade"),
        (options.owner_only, "owner_only"),
        (options.smooth, "smooth"),
        (options.press, "press"),
        (options.position, "position"),
    ];
    let flags = flags.iter().filter(|(set, _)| *set).map(|(_, method)| format_ident!("{method}"));
    let (former_names, default) = (&options.former_names, options.default.iter());
    let tolerance = options.tolerance.iter();
    let full_path = format!("{path}.{name}");
    Ok(quote! {{
        #(::tickwire::__derive::needs::#needs::<#ty>();)*
        let ty = <#ty as ::tickwire::Wire>::describe(__depth)?;
        #(let ty = #steps.map_err(|error| error.within(#full_path))?;)*
        let field = ::tickwire::schema::Field::new(#name, ty) #(.#flags())* #(.was(#former_names))*;
        #(let field = field.with_tolerance(::tickwire::__derive::Bound::float(#tolerance));)*
        let field = field.private_if(<#ty as ::tickwire::Wire>::IS_PRIVATE);
        #(
            let default = ::tickwire::__derive::default_of::<#ty>(field.ty(), #default);
            let field = field.with_default(default.map_err(|error| error.within(#full_path))?);
        )*
        field
    }})
}

/// A whole number without a suffix would be taken for an `i32`, and a large one would overflow it.
fn widen(bound: &syn::Expr) -> TokenStream {
    match bound {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(number), .. })
            if number.suffix().is_empty() =>
        {
            syn::LitInt::new(&format!("{}i128", number.base10_digits()), number.span())
                .into_token_stream()
        }
        syn::Expr::Unary(syn::ExprUnary { op, expr, .. }) => {
            let inner = widen(expr);
            quote!(#op #inner)
        }
        other => other.into_token_stream(),
    }
}
