//! What can be put on an entity.

use super::World;

/// A type that can be stored in a [`World`], on an entity or as a resource.
///
/// `#[derive(Wire)]` implements it. For state that never travels, write
/// `impl Component for Brain {}`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a component",
    note = "add `#[derive(Wire)]` to it, or `impl Component for {Self} {{}}` if it never travels"
)]
pub trait Component: Send + Sync + 'static {
    #[doc(hidden)]
    const DERIVED: bool = false;
    #[doc(hidden)]
    const OWNER_ONLY: bool = false;
}

/// One component, or a tuple of up to twelve.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a component or a tuple of components",
    note = "add `#[derive(Wire)]` to each, or `impl Component for ... {{}}` if it never travels"
)]
pub trait Bundle {
    #[doc(hidden)]
    fn insert_at(self, world: &mut World, row: Row);
}

/// A live entity's place in the world. Only this crate can make one.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Row(pub(super) u32);

impl<T: Component> Bundle for T {
    fn insert_at(self, world: &mut World, row: Row) {
        world.insert_component(row.0, self);
    }
}

impl Bundle for () {
    fn insert_at(self, _: &mut World, _: Row) {}
}

macro_rules! tuple {
    () => {};
    ($first:ident $value:ident $(, $rest:ident $values:ident)*) => {
        impl<$first: Bundle, $($rest: Bundle),*> Bundle for ($first, $($rest,)*) {
            fn insert_at(self, world: &mut World, row: Row) {
                let ($value, $($values,)*) = self;
                $value.insert_at(world, row);
                $($values.insert_at(world, row);)*
            }
        }
        tuple!($($rest $values),*);
    };
}

tuple!(A a, B b, C c, D d, E e, F f, G g, H h, I i, J j, K k, L l);
