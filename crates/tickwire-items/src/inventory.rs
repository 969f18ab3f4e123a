//! Slots, and the changes to them. Each change happens whole or not at all.

use tickwire::Wire;

use crate::{Catalogue, Fields, Item, ItemError, MAX_SLOTS};

/// A component with numbered slots. The entity's owner gets it, and so does whoever
/// [inspects](crate::Request::Inspect) it.
///
/// Give it an entity of its own: an entity travels as one, so a large inventory on a player would hold
/// up that player's position.
#[derive(Wire, Debug, Clone, PartialEq, Eq)]
#[wire(owner_only)]
pub struct Inventory<F = ()> {
    slots: Vec<Option<Item<F>>>,
    revision: u64,
}

impl<F: Fields> Inventory<F> {
    /// So many empty slots, up to [`MAX_SLOTS`].
    pub fn new(slots: u32) -> Result<Self, ItemError> {
        let mut inventory = Self { slots: Vec::new(), revision: 0 };
        inventory.resize(slots).map(|()| inventory)
    }

    /// What each slot holds.
    pub fn slots(&self) -> &[Option<Item<F>>] {
        &self.slots
    }

    /// The slots that hold something, by number.
    pub fn items(&self) -> impl Iterator<Item = (u32, &Item<F>)> {
        (0..).zip(&self.slots).filter_map(|(slot, item)| Some((slot, item.as_ref()?)))
    }

    /// What one slot holds.
    pub fn get(&self, slot: u32) -> Option<&Item<F>> {
        self.slots.get(slot as usize)?.as_ref()
    }

    /// How many of an item there are, in all slots.
    pub fn count(&self, name: &str) -> u64 {
        self.items().filter(|(_, it)| *it.name() == name).map(|(_, it)| u64::from(it.count())).sum()
    }

    /// A number that grows with every change. Redraw when it differs from the last.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Fills up stacks of the item first, and then the first empty slots.
    pub fn add<T>(&mut self, item: &Item<F>, catalogue: &Catalogue<T>) -> Result<(), ItemError> {
        let most = catalogue.max_stack(item.name())?;
        let stacks = self.items().filter(|(_, held)| held.stacks_with(item));
        let stacks = stacks.map(|(slot, held)| (slot, held.count()));
        let empty = (0..).zip(&self.slots).filter(|(_, it)| it.is_none()).map(|it| (it.0, 0));
        let (mut left, mut plan) = (item.count(), Vec::new());
        for (slot, held) in stacks.chain(empty).filter(|&(_, held)| held < most) {
            if left == 0 {
                break;
            }
            let part = left.min(most - held);
            plan.push((slot, held + part));
            left -= part;
        }
        if left > 0 {
            return Err(ItemError::NoRoom);
        }
        plan.into_iter().for_each(|(slot, count)| self.set(slot, Some(item.with_count(count))));
        Ok(())
    }

    /// Puts an item in an empty slot.
    pub fn put<T>(
        &mut self,
        slot: u32,
        item: &Item<F>,
        catalogue: &Catalogue<T>,
    ) -> Result<(), ItemError> {
        check_count(item.count(), catalogue.max_stack(item.name())?)?;
        if self.slot(slot)?.is_some() {
            return Err(ItemError::SlotTaken(slot));
        }
        self.set(slot, Some(item.clone()));
        Ok(())
    }

    /// Takes so many out of a slot.
    pub fn take(&mut self, slot: u32, count: u32) -> Result<Item<F>, ItemError> {
        let (taken, rest) = self.divide(slot, count)?;
        self.set(slot, rest);
        Ok(taken)
    }

    /// The fields of the instance in a slot, to change them.
    pub fn fields_mut(&mut self, slot: u32) -> Option<&mut F> {
        let fields = self.slots.get_mut(slot as usize)?.as_mut()?.fields_mut()?;
        self.revision = self.revision.wrapping_add(1);
        Some(fields)
    }

    /// Adds empty slots at the end, or takes them away.
    pub fn resize(&mut self, slots: u32) -> Result<(), ItemError> {
        if slots > MAX_SLOTS {
            return Err(ItemError::TooMany(MAX_SLOTS));
        }
        if let Some((slot, _)) = self.items().find(|&(slot, _)| slot >= slots) {
            return Err(ItemError::SlotTaken(slot));
        }
        self.slots.resize(slots as usize, None);
        self.revision = self.revision.wrapping_add(1);
        Ok(())
    }

    /// Takes the slots of another, such as one that was loaded. Unlike `=`, it keeps the revision growing.
    pub fn assign(&mut self, other: Self) {
        *self = Self { slots: other.slots, revision: self.revision.wrapping_add(1) };
    }

    pub(crate) fn slot(&self, slot: u32) -> Result<Option<&Item<F>>, ItemError> {
        self.slots.get(slot as usize).map(Option::as_ref).ok_or(ItemError::NoSuchSlot(slot))
    }

    pub(crate) fn held(&self, slot: u32) -> Result<&Item<F>, ItemError> {
        self.slot(slot)?.ok_or(ItemError::EmptySlot(slot))
    }

    /// So many from a slot, and what that would leave in it.
    pub(crate) fn divide(
        &self,
        slot: u32,
        count: u32,
    ) -> Result<(Item<F>, Option<Item<F>>), ItemError> {
        let held = self.held(slot)?;
        check_count(count, held.count())?;
        let rest = held.count() - count;
        Ok((held.with_count(count), (rest > 0).then(|| held.with_count(rest))))
    }

    /// The slot must exist.
    pub(crate) fn set(&mut self, slot: u32, item: Option<Item<F>>) {
        self.slots[slot as usize] = item;
        self.revision = self.revision.wrapping_add(1);
    }
}

fn check_count(count: u32, most: u32) -> Result<(), ItemError> {
    (1..=most).contains(&count).then_some(()).ok_or(ItemError::BadCount(most))
}
