//! Which part of one build's description is which of another's.

use std::collections::BTreeMap;

use super::signal::Signal;
use super::{ComponentType, Field, Variant};

/// Something that builds match by name.
pub(crate) trait Named {
    /// Its name, and those that it has had.
    fn names(&self) -> (&str, &[String]);
}

macro_rules! named {
    ($($rust:ty),*) => {$(
        impl Named for $rust {
            fn names(&self) -> (&str, &[String]) {
                (&self.name, &self.former_names)
            }
        }
    )*};
}

named!(Field, Variant, ComponentType);

impl Named for Signal {
    fn names(&self) -> (&str, &[String]) {
        self.description.names()
    }
}

/// For each of `these`, which of `those` it is. None of those is given twice.
///
/// A rename goes first, so the old name is free to be used for something new.
pub(crate) fn pair<T: Named>(these: &[T], those: &[T]) -> Vec<Option<usize>> {
    fn by_name<T: Named>(items: &[T]) -> BTreeMap<&str, usize> {
        items.iter().enumerate().map(|(index, item)| (item.names().0, index)).collect()
    }
    fn renames<'a, T: Named>(
        new: &'a [T],
        old: &'a BTreeMap<&str, usize>,
    ) -> impl Iterator<Item = (usize, usize)> + 'a {
        let unmatched =
            new.iter().enumerate().filter(|(_, item)| !old.contains_key(item.names().0));
        unmatched.flat_map(move |(index, item)| {
            item.names().1.iter().filter_map(move |was| Some((index, *old.get(was.as_str())?)))
        })
    }

    let (this, that) = (by_name(these), by_name(those));
    let same = this.iter().filter_map(|(name, &index)| Some((index, *that.get(name)?)));
    let reverse = renames(those, &this).map(|(other, index)| (index, other));
    let (mut pairs, mut taken) = (vec![None; these.len()], vec![false; those.len()]);
    for (index, other) in renames(these, &that).chain(reverse).chain(same) {
        if pairs[index].is_none() && !std::mem::replace(&mut taken[other], true) {
            pairs[index] = Some(other);
        }
    }
    pairs
}
