//! Reads `#[wire(...)]`. Every mistake is an error at that spot which says what to write.

use proc_macro2::Span;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, Expr, ExprLit, ExprRange, ExprUnary, Lit, LitInt, LitStr, RangeLimits,
    Result, Token, UnOp,
};

const DEFAULT_BITS: u8 = 12;

/// The attributes of a type or a variant.
#[derive(Default)]
pub struct ItemOptions {
    pub name: Option<LitStr>,
    pub former_names: Vec<LitStr>,
    pub owner_only: bool,
    pub fallback: bool,
    pub or_else: Option<LitStr>,
}

pub enum Circular {
    Radians,
    Degrees,
    Rotation,
}

#[derive(Default)]
pub struct FieldOptions {
    pub name: Option<LitStr>,
    pub former_names: Vec<LitStr>,
    pub default: Option<Expr>,
    pub step: Option<Expr>,
    pub range: Option<(Expr, Expr)>,
    pub circular: Option<Circular>,
    bits: Option<LitInt>,
    pub position: bool,
    pub smooth: bool,
    pub press: bool,
    pub fade: bool,
    pub tolerance: Option<Expr>,
    pub owner_only: bool,
    pub skip: bool,
}

/// Calls `read` for each key, and returns the keys with their places.
fn for_each_key(
    attributes: &[Attribute],
    mut read: impl FnMut(&str, &ParseNestedMeta) -> Result<()>,
) -> Result<Vec<(String, Span)>> {
    let mut seen: Vec<(String, Span)> = Vec::new();
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("wire")) {
        attribute.parse_nested_meta(|meta| {
            let key = meta.path.get_ident().map(ToString::to_string).unwrap_or_default();
            if key != "was" && seen.iter().any(|(earlier, _)| *earlier == key) {
                return Err(meta.error(format!("`{key}` is given twice; remove one")));
            }
            read(&key, &meta)?;
            if !meta.input.is_empty() && !meta.input.peek(Token![,]) {
                return Err(
                    meta.error(format!("expected a comma after `{key}`, which takes nothing more"))
                );
            }
            seen.push((key, meta.path.span()));
            Ok(())
        })?;
    }
    Ok(seen)
}

fn value<T: syn::parse::Parse>(meta: &ParseNestedMeta, example: &str) -> Result<T> {
    meta.value()
        .and_then(|input| input.parse())
        .map_err(|_| meta.error(format!("write `{example}`")))
}

impl ItemOptions {
    pub fn parse(attributes: &[Attribute], is_variant: bool) -> Result<Self> {
        let mut options = Self::default();
        for_each_key(attributes, |key, meta| {
            match key {
                "name" => options.name = Some(value(meta, "name = \"Ship\"")?),
                "was" => options.former_names.push(value(meta, "was = \"OldName\"")?),
                "fallback" if is_variant => options.fallback = true,
                "or_else" if is_variant => {
                    options.or_else = Some(value(meta, "or_else = \"Sword\"")?)
                }
                "owner_only" if !is_variant => options.owner_only = true,
                _ if is_variant => {
                    return Err(meta.error("a variant takes only `name`, `was`, `fallback` and `or_else`; put this on its fields"));
                }
                _ => {
                    return Err(meta.error(
                        "a type takes only `name`, `was` and `owner_only`; put this on its fields",
                    ));
                }
            }
            Ok(())
        })?;
        Ok(options)
    }
}

impl FieldOptions {
    pub fn parse(attributes: &[Attribute]) -> Result<Self> {
        let mut options = Self::default();
        let keys = for_each_key(attributes, |key, meta| options.read(key, meta))?;
        for (index, (key, span)) in keys.iter().enumerate() {
            if let Some((earlier, _)) =
                keys[..index].iter().find(|(earlier, _)| clash(earlier, key))
            {
                return Err(Error::new(
                    *span,
                    format!("`{key}` does not go with `{earlier}`; remove one"),
                ));
            }
        }
        options.bits()?;
        Ok(options)
    }

    fn read(&mut self, key: &str, meta: &ParseNestedMeta) -> Result<()> {
        match key {
            "name" => self.name = Some(value(meta, "name = \"health\"")?),
            "was" => self.former_names.push(value(meta, "was = \"old_name\"")?),
            "default" => self.default = Some(value(meta, "default = 100")?),
            "step" => self.step = Some(step(meta)?),
            "range" => self.range = Some(range(meta)?),
            "bits" => self.bits = Some(value(meta, "bits = 10")?),
            "angle" => self.circular = Some(angle(meta)?),
            "rotation" => self.circular = Some(Circular::Rotation),
            "position" => self.position = true,
            "press" => self.press = true,
            "fade" => self.fade = true,
            "tolerance" => self.tolerance = Some(tolerance(meta)?),
            "smooth" => self.smooth = true,
            "owner_only" => self.owner_only = true,
            "skip" => self.skip = true,
            _ => {
                return Err(meta.error(
                    "unknown attribute; a field takes `step`, `range`, `angle`, `rotation`, `bits`, \
                     `position`, `smooth`, `press`, `fade`, `tolerance`, `owner_only`, `name`, `was`, \
                     `default` and `skip`",
                ));
            }
        }
        Ok(())
    }

    pub fn bits(&self) -> Result<u8> {
        let Some(literal) = &self.bits else { return Ok(DEFAULT_BITS) };
        let (least, most) = match self.circular {
            Some(Circular::Rotation) => (4, 24),
            Some(_) => (2, 32),
            None => {
                return Err(Error::new(
                    literal.span(),
                    "`bits` goes with `angle` or `rotation`; for other numbers write `range = 0..=100` or `step = 0.01`",
                ));
            }
        };
        let bits = literal.base10_parse().ok().filter(|bits| (least..=most).contains(bits));
        bits.ok_or_else(|| {
            Error::new(literal.span(), format!("write a number from {least} to {most}"))
        })
    }
}

fn clash(first: &str, second: &str) -> bool {
    let excludes = |key: &str, other: &str| {
        key == "skip"
            || matches!(key, "angle" | "rotation")
                && matches!(other, "step" | "range" | "angle" | "rotation" | "position")
    };
    excludes(first, second) || excludes(second, first)
}

/// The value of a number that is written out; `None` for a constant or a calculation.
fn literal_number(expression: &Expr) -> Option<f64> {
    match expression {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok(),
        Expr::Lit(ExprLit { lit: Lit::Float(number), .. }) => number.base10_parse().ok(),
        Expr::Lit(_) => Some(f64::NAN),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => {
            literal_number(expr).map(|number| -number)
        }
        _ => None,
    }
}

fn step(meta: &ParseNestedMeta) -> Result<Expr> {
    let step: Expr = value(meta, "step = 0.01")?;
    match literal_number(&step) {
        Some(number) if number.is_nan() || number <= 0.0 => {
            Err(Error::new_spanned(step, "write a number above zero, as in `step = 0.01`"))
        }
        _ => Ok(step),
    }
}

fn tolerance(meta: &ParseNestedMeta) -> Result<Expr> {
    let tolerance: Expr = value(meta, "tolerance = 0.05")?;
    match literal_number(&tolerance) {
        Some(number) if number.is_nan() || number < 0.0 => Err(Error::new_spanned(
            tolerance,
            "write a number from zero up, as in `tolerance = 0.05`",
        )),
        _ => Ok(tolerance),
    }
}

fn range(meta: &ParseNestedMeta) -> Result<(Expr, Expr)> {
    let range: Expr = value(meta, "range = 0..=100")?;
    let Expr::Range(ExprRange {
        start: Some(min),
        end: Some(max),
        limits: RangeLimits::Closed(_),
        ..
    }) = &range
    else {
        return Err(Error::new_spanned(
            range,
            "write both bounds with `..=`, as in `range = 0..=100`",
        ));
    };
    match (literal_number(min), literal_number(max)) {
        (Some(min), Some(max)) if min.is_nan() || max.is_nan() || min > max => {
            Err(Error::new_spanned(range, "write two numbers, the smaller first"))
        }
        _ => Ok((*min.clone(), *max.clone())),
    }
}

fn angle(meta: &ParseNestedMeta) -> Result<Circular> {
    if !meta.input.peek(Token![=]) {
        return Ok(Circular::Radians);
    }
    let unit: LitStr = value(meta, "angle = \"degrees\"")?;
    match unit.value().as_str() {
        "radians" => Ok(Circular::Radians),
        "degrees" => Ok(Circular::Degrees),
        _ => Err(Error::new(unit.span(), "write \"radians\" or \"degrees\"")),
    }
}
