//! Entities, their components, and who may see them.
//!
//! The server's [`World`] is the truth. It notes what is written, so sending it costs what changed
//! and not what exists. Each client has a `World` too, which holds the part that it may see.

mod bundle;
pub(crate) mod column;
mod dynamic;
mod error;
mod players;
mod query;
pub(crate) mod sharing;
mod store;
pub(crate) mod viewer;

pub use bundle::{Bundle, Component};
pub use column::Mut;
pub(crate) use error::Warnings;
pub use error::{Warning, WorldError};
pub use query::{Query, QueryIter, ReadOnlyQuery};
pub use sharing::{Group, Room, Visibility};
pub use store::World;

/// Warnings that wait to be polled. Later ones are only logged.
const MAX_PENDING_WARNINGS: usize = 256;
