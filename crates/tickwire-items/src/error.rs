//! Why something was not done.

use tickwire::{Name, Wire};

/// Why a change to items was refused. No item has moved.
#[derive(Wire, Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ItemError {
    /// The catalogue lacks this item.
    #[error("the catalogue has no item {0:?}")]
    UnknownItem(Name),
    /// The entity has no inventory, or the game does not allow this player that. A player is not told
    /// which.
    #[error("there is no such inventory, or that is not allowed with it")]
    NotAllowed,
    /// The inventory has fewer slots.
    #[error("there is no slot {0}")]
    NoSuchSlot(u32),
    /// The slot holds nothing.
    #[error("slot {0} is empty")]
    EmptySlot(u32),
    /// The slot must be empty for this.
    #[error("slot {0} is taken")]
    SlotTaken(u32),
    /// The slot was named twice.
    #[error("slot {0} is named twice")]
    SameSlot(u32),
    /// The count is zero, or more than there are.
    #[error("the count must be from 1 to {0}")]
    BadCount(u32),
    /// Only stacks of the same item merge.
    #[error("these items do not stack")]
    NotStackable,
    /// Not all of it fits.
    #[error("there is no room")]
    NoRoom,
    /// The trade has ended, or the inventory is not in it.
    #[error("there is no such trade")]
    NoSuchTrade,
    /// The trade is no longer what the player agreed to.
    #[error("the offer has changed")]
    OfferChanged,
    /// The inventory has opened a trade that has not ended, or trades with that one already.
    #[error("a trade is open already")]
    AlreadyTrading,
    /// It is above one of the crate's limits, which is this.
    #[error("that is more than the limit of {0}")]
    TooMany(u32),
    /// The server's build lacks the request, or this build lacks the reason.
    #[wire(fallback)]
    #[error("the server's build refused that")]
    Other,
}
