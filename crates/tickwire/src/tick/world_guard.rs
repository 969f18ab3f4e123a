//! Noticing that the game has put another world in the place of the server's.

use crate::{Protocol, Warning, World};

#[derive(Debug)]
pub(crate) struct WorldGuard {
    identity: u64,
    /// The world does not have the protocol's schema, so nothing is done with it.
    is_foreign: bool,
}

impl WorldGuard {
    pub fn new(world: &World) -> Self {
        Self { identity: world.identity(), is_foreign: false }
    }

    /// Whether it is another world than at the last call.
    pub fn notice(&mut self, world: &World, protocol: &Protocol) -> bool {
        if std::mem::replace(&mut self.identity, world.identity()) == world.identity() {
            return false;
        }
        self.is_foreign = world.schema() != protocol.schema();
        if self.is_foreign {
            world.warn(Warning::ForeignWorld);
        }
        true
    }

    pub fn is_foreign(&self) -> bool {
        self.is_foreign
    }
}
