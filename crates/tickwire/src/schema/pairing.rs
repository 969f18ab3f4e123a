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

/// How many renames in a row are followed, of which each takes the name that the last has left.
const MAX_SHIFTS: usize = 8;

/// For each of `these`, which of `those` it is. None of those is given twice.
///
/// A rename goes first, so the old name is free to be used for something new.
pub(crate) fn pair<T: Named>(these: &[T], those: &[T]) -> Vec<Option<usize>> {
    let sides = [these, those];
    let by_name: [BTreeMap<_, _>; 2] =
        sides.map(|items| items.iter().map(|it| it.names().0).zip(0..).collect());
    let mut partners = sides.map(|items| vec![None; items.len()]);
    // A rename whose old name has not been reused is the surer, whichever build made it.
    for pass in 0..=MAX_SHIFTS {
        for (own, other) in [(0, 1), (1, 0)] {
            for (index, (name, former)) in sides[own].iter().map(T::names).enumerate() {
                let is_free = |&at: &usize| partners[other][at].is_none();
                let former = former
                    .iter()
                    .filter(|was| pass > 0 || !by_name[own].contains_key(was.as_str()));
                let old = former
                    .filter_map(|was| by_name[other].get(was.as_str()).copied())
                    .find(is_free);
                if let Some(old) = old.filter(|_| {
                    partners[own][index].is_none() && !by_name[other].get(name).is_some_and(is_free)
                }) {
                    (partners[own][index], partners[other][old]) = (Some(old), Some(index));
                }
            }
        }
    }
    let same =
        |item: &T| by_name[1].get(item.names().0).copied().filter(|&at| partners[1][at].is_none());
    these.iter().zip(&partners[0]).map(|(item, partner)| partner.or_else(|| same(item))).collect()
}
