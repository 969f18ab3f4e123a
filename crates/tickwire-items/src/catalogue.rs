//! What a build knows about each kind of item.

use std::collections::BTreeMap;

use tickwire::Name;

use crate::ItemError;

/// The items that a build knows, by name, each with the game's own `T`: an icon, say, or a price. It
/// never travels, so the server's and a client's may differ.
#[derive(Debug, Clone)]
pub struct Catalogue<T = ()>(BTreeMap<Name, (u32, T)>);

impl<T> Default for Catalogue<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Catalogue<T> {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an item, of which a slot holds `max_stack`, and at least one. Instances never stack.
    #[must_use]
    pub fn with(mut self, name: impl Into<Name>, max_stack: u32, data: T) -> Self {
        self.0.insert(name.into(), (max_stack.max(1), data));
        self
    }

    /// The game's data for an item.
    pub fn get(&self, name: &str) -> Result<&T, ItemError> {
        self.entry(name).map(|(_, data)| data)
    }

    /// How many of an item a slot holds.
    pub fn max_stack(&self, name: &str) -> Result<u32, ItemError> {
        self.entry(name).map(|&(max_stack, _)| max_stack)
    }

    /// All items, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &T)> {
        self.0.iter().map(|(name, (_, data))| (name, data))
    }

    pub(crate) fn without_data(&self) -> Catalogue {
        Catalogue(self.0.iter().map(|(name, &(most, _))| (name.clone(), (most, ()))).collect())
    }

    fn entry(&self, name: &str) -> Result<&(u32, T), ItemError> {
        self.0.get(name).ok_or_else(|| ItemError::UnknownItem(name.into()))
    }
}
