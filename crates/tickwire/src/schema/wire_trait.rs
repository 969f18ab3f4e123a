//! The [`Wire`] trait, for the standard library's types.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};

use super::compile::too_deep;
use super::reader::Reader;
use super::writer::Writer;
use super::{Entity, Field, MAX_DEPTH, Name, SchemaError, Type, ValueError, packed};

/// A type that can travel. [Derive it](macro@crate::Wire).
///
/// It can be a component, or a message by itself:
///
/// ```
/// use tickwire::Wire;
///
/// #[derive(Wire, Debug, PartialEq)]
/// enum Order {
///     Stop,
///     Move { #[wire(step = 0.5, range = -100..=100)] to: [f32; 2] },
/// }
///
/// let bytes = Order::Move { to: [12.5, -3.0] }.encode()?;
/// assert_eq!(bytes.len(), 3);
/// assert_eq!(Order::decode(&bytes)?, Order::Move { to: [12.5, -3.0] });
/// # Ok::<(), tickwire::schema::ValueError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't travel over tickwire",
    label = "this type does not implement `Wire`",
    note = "add `#[derive(Wire)]` to it, or `#[wire(skip)]` to a field that should stay local",
    note = "`usize` and `isize` differ between platforms: write `u32` or `u64`",
    note = "glam, mint and fixed types need tickwire's feature of that name"
)]
pub trait Wire: Sized + 'static {
    /// The value as a message: quantised, tightly packed, and the same on every platform.
    ///
    /// It fails for a number outside its range. A message carries no description of itself, so both
    /// sides need the same type.
    fn encode(&self) -> Result<Vec<u8>, ValueError> {
        packed::encode(self)
    }

    /// Reads what [`Wire::encode`] wrote. It is safe on any bytes.
    fn decode(bytes: &[u8]) -> Result<Self, ValueError> {
        packed::decode(bytes)
    }

    #[doc(hidden)]
    const FORMER_NAMES: &'static [&'static str] = &[];

    /// The type is marked `owner_only`, or is a container of such. A field of this type is then owner-only too.
    #[doc(hidden)]
    const IS_PRIVATE: bool = false;

    #[doc(hidden)]
    fn describe(depth: u32) -> Result<Type, SchemaError>;

    #[doc(hidden)]
    fn write(&self, out: &mut Writer<'_, '_>);

    #[doc(hidden)]
    fn read(input: &mut Reader<'_>) -> Self;

    /// Reads over a value, and leaves the parts of its long lists alone that have not changed.
    #[doc(hidden)]
    fn patch(&mut self, input: &mut Reader<'_>) {
        *self = Self::read(input);
    }

    /// Takes over the `skip` fields of the value that this one replaces.
    #[doc(hidden)]
    fn keep_skipped(&mut self, _old: &mut Self) {}

    /// Lets `u8` make its lists plain bytes.
    #[doc(hidden)]
    fn write_list(list: &[Self], out: &mut Writer<'_, '_>) {
        out.items(list, Self::write);
    }

    #[doc(hidden)]
    fn read_list(input: &mut Reader<'_>) -> Vec<Self> {
        input.items().collect(Self::read)
    }

    #[doc(hidden)]
    fn patch_list(list: &mut Vec<Self>, input: &mut Reader<'_>) {
        let mut items = input.items();
        list.truncate(items.len());
        items.patch(list, Self::read);
        list.extend((list.len()..items.len()).map(|index| items.get(index, Self::read)));
    }
}

/// The depth of a derived type's fields. It ends the recursion of a type that contains itself.
#[doc(hidden)]
pub fn deeper(depth: u32) -> Result<u32, SchemaError> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(SchemaError::new(too_deep())) }
}

#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this attribute needs floats, and `{Self}` holds none",
    label = "not `f32` or `f64`, nor a vector, array, option or list of them",
    note = "for an integer write `#[wire(range = 0..=100)]`; for a struct, put the attribute on its own fields"
)]
pub trait HoldsFloats {}

#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`range` needs numbers, and `{Self}` holds none",
    label = "not a number, nor a vector, array, option or list of numbers",
    note = "for a struct, put the attribute on its own fields"
)]
pub trait HoldsNumbers {}

#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`rotation` needs a quaternion, and `{Self}` is none",
    label = "write `[f32; 4]`, or a quaternion from glam or mint",
    note = "for a single angle write `#[wire(angle)]`"
)]
pub trait HoldsRotations {}

#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`position` needs a vector, and `{Self}` is none",
    label = "write `[f32; 2]`, `[f32; 3]`, or a vector from glam or mint"
)]
pub trait IsPosition {}

macro_rules! leaf {
    ($rust:ty, $ty:expr, |$value:ident, $out:ident| $write:expr, |$input:ident| $read:expr $(, $more:item)*) => {
        impl Wire for $rust {
            fn describe(_: u32) -> Result<Type, SchemaError> {
                Ok($ty)
            }

            #[inline]
            fn write(&self, $out: &mut Writer<'_, '_>) {
                let $value = self;
                $write;
            }

            #[inline]
            fn read($input: &mut Reader<'_>) -> Self {
                $read
            }

            $($more)*
        }
    };
}

macro_rules! integers {
    ($($rust:ty: $kind:ident),*) => {$(
        leaf!($rust, Type::$kind(<$rust>::BITS as u8), |value, out| out.int((*value).into()), |input| input.int() as Self,
            fn write_list(list: &[Self], out: &mut Writer<'_, '_>) {
                out.ints(list);
            });
        impl HoldsNumbers for $rust {}
    )*};
}

integers!(u16: unsigned, u32: unsigned, u64: unsigned);
integers!(i8: signed, i16: signed, i32: signed, i64: signed, i128: signed);
leaf!(u128, Type::unsigned(128), |value, out| out.uint(*value), |input| input.int() as Self);
leaf!(
    u8,
    Type::unsigned(8),
    |value, out| out.int((*value).into()),
    |input| input.int() as Self,
    fn write_list(list: &[Self], out: &mut Writer<'_, '_>) {
        out.bytes(list);
    },
    fn read_list(input: &mut Reader<'_>) -> Vec<Self> {
        input.bytes().to_vec()
    },
    fn patch_list(list: &mut Vec<Self>, input: &mut Reader<'_>) {
        input.bytes().clone_into(list);
    }
);
leaf!(bool, Type::Bool, |value, out| out.bool(*value), |input| input.bool());
leaf!(f32, Type::F32, |value, out| out.float((*value).into()), |input| input.float() as Self);
leaf!(f64, Type::F64, |value, out| out.float(*value), |input| input.float());
leaf!(String, Type::String, |value, out| out.bytes(value.as_bytes()), |input| input.string());
leaf!(Name, Type::Name, |value, out| out.name(value), |input| input.name());
leaf!(Entity, Type::Entity, |value, out| out.entity(*value), |input| input.entity());

impl HoldsNumbers for u8 {}
impl HoldsNumbers for u128 {}
impl HoldsNumbers for f32 {}
impl HoldsNumbers for f64 {}
impl HoldsFloats for f32 {}
impl HoldsFloats for f64 {}
impl HoldsRotations for [f32; 4] {}
impl HoldsRotations for [f64; 4] {}
impl<T: HoldsRotations, const N: usize> HoldsRotations for [T; N] {}
impl<T: HoldsNumbers, const N: usize> HoldsNumbers for [T; N] {}
impl<T: HoldsFloats, const N: usize> HoldsFloats for [T; N] {}
impl<T: HoldsNumbers> IsPosition for [T; 2] {}
impl<T: HoldsNumbers> IsPosition for [T; 3] {}

/// A container takes the attributes of what it holds, and keeps them for its values.
macro_rules! container {
    ($rust:ty, [$($generics:tt)*], [$($bounds:tt)*], |$depth:ident| $ty:expr, |$value:ident, $out:ident| $write:expr, |$input:ident| $read:expr $(, $key:ident)? $(; $more:item)?) => {
        impl<T: HoldsFloats, $($generics)*> HoldsFloats for $rust {}
        impl<T: HoldsNumbers, $($generics)*> HoldsNumbers for $rust {}
        impl<T: HoldsRotations, $($generics)*> HoldsRotations for $rust {}

        impl<T: Wire, $($generics)*> Wire for $rust where $($bounds)* {
            const IS_PRIVATE: bool = T::IS_PRIVATE $(|| $key::IS_PRIVATE)?;

            fn describe($depth: u32) -> Result<Type, SchemaError> {
                Ok($ty)
            }

            fn write(&self, $out: &mut Writer<'_, '_>) {
                let $value = self;
                $write;
            }

            fn read($input: &mut Reader<'_>) -> Self {
                $read
            }

            $($more)?
        }
    };
}

container!(
    Box<T>,
    [],
    [],
    |depth| T::describe(depth)?,
    |value, out| T::write(value, out),
    |input| Box::new(T::read(input));
    fn patch(&mut self, input: &mut Reader<'_>) {
        T::patch(self, input);
    }
);
container!(
    Vec<T>,
    [],
    [],
    |depth| Type::list(T::describe(depth)?),
    |list, out| T::write_list(list, out),
    |input| T::read_list(input);
    fn patch(&mut self, input: &mut Reader<'_>) {
        T::patch_list(self, input);
    }
);
container!(
    VecDeque<T>,
    [],
    [],
    |depth| Type::List(T::describe(depth)?.into()),
    |list, out| out.items(list, T::write),
    |input| input.items().collect(T::read)
);
container!(
    Option<T>,
    [],
    [],
    |depth| Type::option(T::describe(depth)?),
    |option, out| out
        .variant(option.is_some().into(), |out| option.iter().for_each(|value| value.write(out))),
    |input| input.variant(|index, input| (index == 1).then(|| T::read(input)))
);
container!(
    BTreeMap<K, T>, [K], [K: Wire + Ord], |depth| Type::map(K::describe(depth)?, T::describe(depth)?),
    |map, out| out.entries(map, write_entry),
    |input| input.items().collect(<(K, T)>::read),
    K
);
container!(
    HashMap<K, T, S>, [K, S], [K: Wire + Eq + Hash, S: BuildHasher + Default + 'static],
    |depth| Type::map(K::describe(depth)?, T::describe(depth)?),
    |map, out| out.entries(map, write_entry),
    |input| input.items().collect(<(K, T)>::read),
    K
);

fn write_entry<K: Wire, T: Wire>((key, value): (&K, &T), out: &mut Writer<'_, '_>) {
    key.write(out);
    value.write(out);
}

/// A set is a map whose values are empty.
macro_rules! set {
    ($rust:ty, $($generics:tt)*) => {
        impl<$($generics)*> Wire for $rust {
            const IS_PRIVATE: bool = K::IS_PRIVATE;

            fn describe(depth: u32) -> Result<Type, SchemaError> {
                Ok(Type::map(K::describe(depth)?, <()>::describe(depth)?))
            }

            fn write(&self, out: &mut Writer<'_, '_>) {
                out.entries(self, K::write);
            }

            fn read(input: &mut Reader<'_>) -> Self {
                input.items().collect(K::read)
            }
        }
    };
}

set!(BTreeSet<K>, K: Wire + Ord);
set!(HashSet<K, S>, K: Wire + Eq + Hash, S: BuildHasher + Default + 'static);

impl<T: Wire, const N: usize> Wire for [T; N] {
    const IS_PRIVATE: bool = T::IS_PRIVATE;

    fn describe(depth: u32) -> Result<Type, SchemaError> {
        Ok(Type::array(T::describe(depth)?, N))
    }

    #[inline]
    fn write(&self, out: &mut Writer<'_, '_>) {
        out.items(self, T::write);
    }

    #[inline]
    fn read(input: &mut Reader<'_>) -> Self {
        let mut items = input.items();
        std::array::from_fn(|index| items.get(index, T::read))
    }

    fn patch(&mut self, input: &mut Reader<'_>) {
        input.items().patch(self, T::read);
    }
}

leaf!((), Type::structure("", []), |_value, _out| {}, |_input| {});

macro_rules! tuple {
    ($($name:ident $index:tt),*) => {
        impl<$($name: Wire),*> Wire for ($($name,)*) {
            fn describe(depth: u32) -> Result<Type, SchemaError> {
                Ok(Type::structure("", [$(Field::new(stringify!($index), $name::describe(depth)?).private_if($name::IS_PRIVATE)),*]))
            }

            fn write(&self, out: &mut Writer<'_, '_>) {
                $(self.$index.write(out);)*
            }

            fn read(input: &mut Reader<'_>) -> Self {
                ($($name::read(input),)*)
            }
        }
    };
}

tuple!(A 0);
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
