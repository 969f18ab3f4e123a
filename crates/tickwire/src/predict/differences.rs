//! Warning a game that it predicts with types which are not the server's.

use std::collections::BTreeSet;

use crate::schema::{Difference, DifferenceKind, Schema};
use crate::{Entity, Warning, World};

/// The first difference in each type, until the game has been told. By component, or `None` for the input.
#[derive(Debug, Default)]
pub(super) struct BuildDifferences(Vec<(Option<u16>, Difference)>);

impl BuildDifferences {
    pub fn new(theirs: &Schema, ours: &Schema) -> Self {
        let Some((their_input, input)) = theirs.input_signal().zip(ours.input_signal()) else {
            return Self::default();
        };
        let pairs = theirs.components().zip(theirs.pair_components(ours));
        let components =
            pairs.filter_map(|((_, their), own)| Some((Some(own?), their, ours.at(own?))));
        let all = components.chain([(None, &*their_input.description, &*input.description)]);
        let matters = |it: &Difference| !matches!(it.kind, DifferenceKind::Renamed(_));

        let firsts = all.filter_map(|(id, their, own)| {
            Some((id, their.differences(own).into_iter().find(matters)?))
        });
        Self(firsts.collect())
    }

    /// Warns of a difference in the input, and in a component once a predicted entity has it.
    pub fn report(&mut self, world: &World, predicted: impl Iterator<Item = Entity>) {
        let storage = world.storage();
        let rows =
            predicted.take_while(|_| !self.0.is_empty()).filter_map(|entity| storage.row(entity));
        let components = BTreeSet::from_iter(rows.flat_map(|row| storage.replicated_at(row)));
        let is_predicted = |id| components.contains(&id);
        for (_, difference) in self.0.extract_if(.., |(id, _)| id.is_none_or(is_predicted)) {
            world.warn(Warning::PredictionDiffers(difference));
        }
    }
}
