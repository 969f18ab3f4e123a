//! `#[derive(Wire)]`. Use it through the `tickwire` crate.

mod attributes;
mod expand;

use proc_macro::TokenStream;

/// Lets a struct or an enum travel, and be a component or a resource.
///
/// | On a field | Meaning |
/// |---|---|
/// | `step = 0.01` | Floats travel as the nearest multiple of the step. Without it they are exact. |
/// | `range = 0..=100` | A number outside is sent as the nearest bound, and reported. |
/// | `angle`, `angle = "degrees"` | A float that wraps; radians unless stated. |
/// | `rotation` | A quaternion, or `[f32; 4]` as x, y, z, w. |
/// | `bits = 10` | The precision of an `angle` (per turn) or a `rotation` (per part). Default 12. |
/// | `position` | This vector is where the entity is, for view distances and priority. |
/// | `smooth` | Its floats are continuous, so a client's view blends them. A `position` is smooth too. |
/// | `press` | In an input: it happens once, neither lost when late nor repeated. |
/// | `owner_only` | Only the owner and those whom the game allows get it. |
/// | `name = "x"`, `was = "old"` | The name by which builds match the field, and a former one. |
/// | `default = 100` | What it is when it comes from a build that lacks it. Otherwise that is zero or empty. |
/// | `skip` | It stays local. A client gets its `Default`. |
///
/// `step`, `range`, `angle` and `rotation` reach through arrays, vectors, options, lists and the
/// values of maps. The type itself takes `name`, `was` and `owner_only`.
///
/// A variant takes `name` and `was`. With `fallback` it stands for any variant that one build has and
/// the other lacks, and with `or_else = "Sword"` it becomes that variant in a build that lacks it.
#[proc_macro_derive(Wire, attributes(wire))]
pub fn derive_wire(input: TokenStream) -> TokenStream {
    let input = syn::parse_macro_input!(input as syn::DeriveInput);
    expand::derive(&input).unwrap_or_else(syn::Error::into_compile_error).into()
}
