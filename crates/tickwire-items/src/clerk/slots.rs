//! Moving, splitting and merging.

use tickwire::{ClientId, World};

use super::{Clerk, Outcome, inventory_of};
use crate::{Fields, Inventory, ItemError, Slot};

pub(super) enum Shift {
    Move,
    Split(u32),
    Merge,
}

impl<F: Fields> Clerk<F> {
    /// Works out what both slots will hold before it writes either.
    pub(super) fn shift(
        &self,
        world: &mut World,
        actor: Option<ClientId>,
        [from, to]: [Slot; 2],
        shift: Shift,
    ) -> Outcome {
        let usable = |slot: Slot| {
            let inventory = inventory_of::<F>(world, slot.inventory)?;
            let may = actor.is_none_or(|client| (self.may_use)(world, client, slot.inventory));
            may.then_some(inventory).ok_or(ItemError::NotAllowed)
        };
        let (source, target) = (usable(from)?, usable(to)?);
        let (item, there) = (source.held(from.index)?, target.slot(to.index)?);
        let (arrived, left) = match (shift, there) {
            _ if from == to => return Err(ItemError::SameSlot(to.index)),
            (Shift::Move, _) => (item.clone(), there.cloned()),
            (Shift::Split(count), None) => source.divide(from.index, count)?,
            (Shift::Split(_), Some(_)) => return Err(ItemError::SlotTaken(to.index)),
            (Shift::Merge, None) => return Err(ItemError::EmptySlot(to.index)),
            (Shift::Merge, Some(there)) if !there.stacks_with(item) => {
                return Err(ItemError::NotStackable);
            }
            (Shift::Merge, Some(there)) => {
                let room = self.catalogue.max_stack(item.name())?.saturating_sub(there.count());
                let count = Some(room.min(item.count())).filter(|&count| count > 0);
                let count = count.ok_or(ItemError::NoRoom)?;
                (there.with_count(there.count() + count), source.divide(from.index, count)?.1)
            }
        };
        for (slot, item) in [(from, left), (to, Some(arrived))] {
            if let Some(inventory) = world.get_mut::<Inventory<F>>(slot.inventory) {
                inventory.set(slot.index, item);
            }
        }
        Ok(vec![from.inventory, to.inventory])
    }
}
