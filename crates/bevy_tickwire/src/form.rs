//! What a Bevy component needs in order to travel.

use bevy_ecs::component::{Immutable, Mutable};
use bevy_ecs::prelude::*;
use tickwire::Wire;

/// A component that can be copied and compared. Every such component has this trait.
#[diagnostic::on_unimplemented(note = "derive `Component`, `Clone` and `PartialEq` for `{Self}`")]
pub trait Replicable: Component<Mutability: Overwrite<Self>> + Clone + PartialEq {}

impl<C: Component<Mutability: Overwrite<C>> + Clone + PartialEq> Replicable for C {}

/// Writes in place where Bevy allows that, so that `On<Insert>` does not fire at every move.
pub trait Overwrite<C> {
    fn overwrite(entity: &mut EntityWorldMut<'_>, value: C);

    /// Writes in place without change detection, or else not at all.
    fn overwrite_unnoticed(_: &mut EntityWorldMut<'_>, _: C) {}
}

impl<C: Component<Mutability = Self>> Overwrite<C> for Mutable {
    fn overwrite(entity: &mut EntityWorldMut<'_>, value: C) {
        match entity.get_mut::<C>() {
            Some(mut old) => *old = value,
            None => _ = entity.insert(value),
        }
    }

    fn overwrite_unnoticed(entity: &mut EntityWorldMut<'_>, value: C) {
        if let Some(mut old) = entity.get_mut::<C>() {
            *old.bypass_change_detection() = value;
        }
    }
}

impl<C: Component<Mutability = Self>> Overwrite<C> for Immutable {
    fn overwrite(entity: &mut EntityWorldMut<'_>, value: C) {
        entity.insert(value);
    }
}

/// What travels in place of a component of another crate, such as `Transform` or `ChildOf`.
/// See [`replicate_as`](crate::NetApp::replicate_as).
pub trait WireForm<C>: tickwire::Component {
    /// The part of the component that travels.
    fn from_component(component: &C) -> Self;

    /// The component again. `old` is what the entity has now, for the parts that don't travel.
    fn to_component(&self, old: Option<&C>) -> C;
}

impl<C: Wire + tickwire::Component + Clone> WireForm<C> for C {
    fn from_component(component: &C) -> Self {
        component.clone()
    }

    fn to_component(&self, _: Option<&C>) -> C {
        self.clone()
    }
}
