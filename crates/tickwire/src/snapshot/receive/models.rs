//! The models that a client holds: its own, and those of the rooms whose bodies it shares.

use std::sync::Arc;

use crate::schema::Schema;
use crate::snapshot::codec::payload::ModelPlace;
use crate::snapshot::model::{Model, patch};
use crate::snapshot::{MAX_MODEL_CELLS, MAX_ROOM_MODEL_CELLS, MAX_ROOM_MODELS};
use crate::wire::bytes::Malformed;

#[derive(Debug, Clone)]
struct Slot {
    places: [Arc<Model>; 2],
    newest: usize,
}

#[derive(Debug)]
pub(super) struct Models {
    untrained: Arc<Model>,
    /// The first is for the client's own.
    slots: Vec<Slot>,
}

impl Models {
    pub fn new(schema: &Schema) -> Self {
        let untrained = Arc::new(Model::untrained(schema));
        let slot = Slot { places: [untrained.clone(), untrained.clone()], newest: 0 };
        Self { untrained, slots: vec![slot; 1 + MAX_ROOM_MODELS] }
    }

    pub fn own(&self, place: bool) -> &Model {
        self.get(Some(ModelPlace { slot: 0, place }))
    }

    /// `None` stands for the untrained one.
    pub fn get(&self, at: Option<ModelPlace>) -> &Model {
        at.map_or(&self.untrained, |at| &self.slots[at.slot].places[usize::from(at.place)])
    }

    pub fn apply(
        &mut self,
        slot: usize,
        from_untrained: bool,
        patch: &[u8],
    ) -> Result<(), Malformed> {
        let most_cells = if slot == 0 { MAX_MODEL_CELLS } else { MAX_ROOM_MODEL_CELLS };
        let Slot { places, newest } = &mut self.slots[slot];
        let old = if from_untrained { &self.untrained } else { &places[*newest] };
        let model = patch::apply(old, patch, most_cells)?;
        *newest ^= 1;
        places[*newest] = Arc::new(model);
        Ok(())
    }
}
