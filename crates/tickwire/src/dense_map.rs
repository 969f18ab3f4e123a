//! A map whose values lie in one array, so that a walk is quick and a caller can remember a value's place.

use crate::prefetch::prefetch_item;
use std::hash::Hash;

use foldhash::HashMap;

/// Its order follows from the insertions and removals alone, so it is the same in every run.
#[derive(Debug)]
pub(crate) struct DenseMap<K, V> {
    places: HashMap<K, u32>,
    entries: Vec<(K, V)>,
}

impl<K, V> Default for DenseMap<K, V> {
    fn default() -> Self {
        Self { places: HashMap::default(), entries: Vec::new() }
    }
}

impl<K: Copy + Eq + Hash, V> DenseMap<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn get(&self, key: K) -> Option<&V> {
        Some(&self.entries[*self.places.get(&key)? as usize].1)
    }

    #[inline]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        Some(&mut self.entries[*self.places.get(&key)? as usize].1)
    }

    #[inline]
    pub fn prefetch(&self, hint: u32) {
        prefetch_item(&self.entries, hint as usize);
    }

    /// The value at a hint, whichever key it has.
    #[inline]
    pub fn at(&self, hint: u32) -> Option<&V> {
        self.entries.get(hint as usize).map(|entry| &entry.1)
    }

    #[inline]
    fn is_at(&self, key: K, hint: u32) -> bool {
        self.entries.get(hint as usize).is_some_and(|entry| entry.0 == key)
    }

    /// It needs no look-up if the value is still at `hint`. Otherwise that is corrected.
    #[inline]
    pub fn get_near(&mut self, key: K, hint: &mut u32) -> Option<&mut V> {
        if !self.is_at(key, *hint) {
            *hint = *self.places.get(&key)?;
        }
        Some(&mut self.entries[*hint as usize].1)
    }

    #[inline]
    pub fn find_near(&self, key: K, hint: &mut u32) -> Option<&V> {
        if !self.is_at(key, *hint) {
            *hint = *self.places.get(&key)?;
        }
        Some(&self.entries[*hint as usize].1)
    }

    /// The same, but a missing value is made.
    #[inline]
    pub fn get_near_or(&mut self, key: K, hint: &mut u32, make: impl FnOnce() -> V) -> &mut V {
        if !self.is_at(key, *hint) {
            *hint = *self.places.entry(key).or_insert_with(|| {
                self.entries.push((key, make()));
                self.entries.len() as u32 - 1
            });
        }
        &mut self.entries[*hint as usize].1
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        let place = self.places.remove(&key)?;
        let (_, value) = self.entries.swap_remove(place as usize);
        if let Some(&(moved, _)) = self.entries.get(place as usize) {
            self.places.insert(moved, place);
        }
        Some(value)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(K, &mut V) -> bool) {
        let mut place = 0;
        while let Some((key, value)) = self.entries.get_mut(place) {
            let key = *key;
            if keep(key, value) {
                place += 1;
            } else {
                self.remove(key);
            }
        }
    }

    pub fn entries(&self) -> &[(K, V)] {
        &self.entries
    }

    /// The keys must stay as they are.
    pub fn entries_mut(&mut self) -> &mut [(K, V)] {
        &mut self.entries
    }

    pub fn keys(&self) -> impl Iterator<Item = K> + '_ {
        self.entries.iter().map(|entry| entry.0)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.entries.iter().map(|entry| &entry.1)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.iter_mut().map(|entry| &mut entry.1)
    }

    pub fn sort_by_key<T: Ord>(&mut self, order: impl Fn(K, &V) -> T) {
        self.entries.sort_unstable_by_key(|(key, value)| order(*key, value));
        self.places.extend(self.entries.iter().map(|entry| entry.0).zip(0..));
    }
}
