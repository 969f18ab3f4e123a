//! A trade as its two players see it.

use tickwire::{Entity, Wire};

use crate::{Fields, Item, Pick, Request};

/// A component of an entity that only the two players see, for as long as they bargain.
#[derive(Wire, Debug, Clone, PartialEq, Eq)]
pub struct Trade<F = ()> {
    pub(crate) version: u64,
    pub(crate) sides: [TradeSide<F>; 2],
}

/// One player's part in a [`Trade`].
#[derive(Wire, Debug, Clone, PartialEq, Eq)]
pub struct TradeSide<F = ()> {
    pub(crate) inventory: Entity,
    pub(crate) offer: Vec<Lot<F>>,
    pub(crate) has_accepted: bool,
}

#[derive(Wire, Debug, Clone, PartialEq, Eq)]
pub(crate) struct Lot<F> {
    pub slot: u32,
    pub item: Item<F>,
}

/// The call that tells both players how a trade ended. Their inventories show the result by then.
#[derive(Wire, Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct TradeEnded {
    /// The entity that had the [`Trade`].
    pub trade: Entity,
    /// The inventories that were in it.
    pub inventories: [Entity; 2],
    /// Whether the items changed hands.
    pub is_done: bool,
}

impl<F: Fields> Trade<F> {
    /// A number that changes whenever either offer does.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The side that opened it, then the other.
    pub fn sides(&self) -> &[TradeSide<F>; 2] {
        &self.sides
    }

    /// The side of this inventory, then the other.
    pub fn sides_for(&self, inventory: Entity) -> Option<[&TradeSide<F>; 2]> {
        self.side_of(inventory).map(|side| [&self.sides[side], &self.sides[1 - side]])
    }

    /// The request that agrees to exactly this state of it. Make it from the state that was drawn.
    pub fn accept(&self, trade: Entity, inventory: Entity) -> Request {
        Request::Accept { trade, inventory, version: self.version }
    }

    pub(crate) fn side_of(&self, inventory: Entity) -> Option<usize> {
        self.sides.iter().position(|side| side.inventory == inventory)
    }

    pub(crate) fn inventories(&self) -> [Entity; 2] {
        self.sides.each_ref().map(|side| side.inventory)
    }
}

impl<F: Fields> TradeSide<F> {
    /// The entity that has its inventory.
    pub fn inventory(&self) -> Entity {
        self.inventory
    }

    /// What it would give.
    pub fn offer(&self) -> impl Iterator<Item = &Item<F>> {
        self.offer.iter().map(|lot| &lot.item)
    }

    /// Where that lies, in the same order.
    pub fn picks(&self) -> impl Iterator<Item = Pick> {
        self.offer.iter().map(|lot| Pick { index: lot.slot, count: lot.item.count() })
    }

    /// Whether it has agreed to both offers as they are.
    pub fn has_accepted(&self) -> bool {
        self.has_accepted
    }
}
