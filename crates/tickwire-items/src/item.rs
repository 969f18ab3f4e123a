//! What a slot holds.

use tickwire::{Name, Wire};

/// What a game keeps in an instance, such as its wear. Any such type that derives `Wire` is one.
pub trait Fields: Wire + Clone + PartialEq + Send + Sync {}

impl<T: Wire + Clone + PartialEq + Send + Sync> Fields for T {}

/// A stack of things that are all alike, or one instance with a seed and fields of its own.
#[derive(Wire, Debug, Clone, PartialEq, Eq)]
pub struct Item<F = ()> {
    name: Name,
    count: u32,
    instance: Option<Instance<F>>,
}

#[derive(Wire, Debug, Clone, PartialEq, Eq)]
struct Instance<F> {
    seed: u128,
    fields: F,
}

impl<F: Fields> Item<F> {
    /// So many of the item with this name.
    pub fn stack(name: impl Into<Name>, count: u32) -> Self {
        Self { name: name.into(), count, instance: None }
    }

    /// One of a kind. Work out from `seed` whatever never changes, and it need not travel.
    pub fn instance(name: impl Into<Name>, seed: u128, fields: F) -> Self {
        Self { name: name.into(), count: 1, instance: Some(Instance { seed, fields }) }
    }

    /// Its name in a [`Catalogue`](crate::Catalogue).
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// How many there are: 1 for an instance.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// An instance's seed.
    pub fn seed(&self) -> Option<u128> {
        self.instance.as_ref().map(|instance| instance.seed)
    }

    /// An instance's fields.
    pub fn fields(&self) -> Option<&F> {
        self.instance.as_ref().map(|instance| &instance.fields)
    }

    pub(crate) fn fields_mut(&mut self) -> Option<&mut F> {
        self.instance.as_mut().map(|instance| &mut instance.fields)
    }

    pub(crate) fn with_count(&self, count: u32) -> Self {
        Self { count, ..self.clone() }
    }

    pub(crate) fn stacks_with(&self, other: &Self) -> bool {
        self.instance.is_none() && other.instance.is_none() && self.name == other.name
    }

    /// Whether `part` could be taken from this.
    pub(crate) fn includes(&self, part: &Self) -> bool {
        self.name == part.name && self.instance == part.instance && self.count >= part.count
    }
}
