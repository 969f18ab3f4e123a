//! What clients ask for, and what they are told.

use tickwire::{Entity, Wire};

use crate::ItemError;

/// One slot of one inventory.
#[derive(Wire, Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The entity that has the inventory.
    pub inventory: Entity,
    /// The slot's number.
    pub index: u32,
}

/// So many from one slot.
#[derive(Wire, Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pick {
    /// The slot's number.
    pub index: u32,
    /// How many.
    pub count: u32,
}

/// Something for the server's [`Clerk`](crate::Clerk) to do. Send it with `Client::call`, or with
/// `Client::request` to get an [`Answer`].
#[derive(Wire, Debug, Clone, PartialEq, Eq)]
#[wire(name = "ItemRequest")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text names its fields")]
pub enum Request {
    /// Moves what is in `from` to `to`. What was there takes its place.
    Move { from: Slot, to: Slot },
    /// Moves `count` from the stack in `from` to `to`, which must be empty.
    Split { from: Slot, to: Slot, count: u32 },
    /// Moves as many from the stack in `from` as fit on that in `to`.
    Merge { from: Slot, to: Slot },
    /// Has another's inventory sent to this client, and kept up to date.
    Inspect(Entity),
    /// Ends that.
    StopInspecting(Entity),
    /// Spawns a [`Trade`](crate::Trade) between the player's `inventory` and another's.
    OpenTrade { inventory: Entity, with: Entity },
    /// Replaces what `inventory` offers in a `trade`, which takes back both sides' consent.
    Offer { trade: Entity, inventory: Entity, picks: Vec<Pick> },
    /// Agrees for `inventory` to the `trade` as it was at this [`version`](crate::Trade::version).
    Accept { trade: Entity, inventory: Entity, version: u64 },
    /// Ends a `trade` in which `inventory` is, with nothing exchanged.
    Cancel { trade: Entity, inventory: Entity },
    /// What a server gets for a request that its build lacks.
    #[doc(hidden)]
    #[wire(fallback)]
    Unknown,
}

/// What came of a [`Request`]. When it arrives, the client's world shows the slots and offers that changed.
/// A trade or an inspection that has ended may go from it a little later.
#[derive(Wire, Debug, Clone, PartialEq, Eq)]
#[wire(name = "ItemAnswer")]
pub struct Answer {
    refusal: Option<ItemError>,
    /// A call waits for the entities that it names.
    touched: Vec<Entity>,
}

impl Answer {
    pub(crate) fn new(outcome: Result<Vec<Entity>, ItemError>) -> Self {
        match outcome {
            Ok(touched) => Self { refusal: None, touched },
            Err(refusal) => Self { refusal: Some(refusal), touched: Vec::new() },
        }
    }

    /// Whether it was done, or why not.
    pub fn outcome(self) -> Result<(), ItemError> {
        self.refusal.map_or(Ok(()), Err)
    }
}
