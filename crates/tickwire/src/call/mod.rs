//! Remote procedure calls: things that one side has the other do, exactly once, in order, and after the state that they name.
//!
//! `docs/calls.md` is the guide. Both directions speak in the server's schema.

mod args;
mod client;
pub(crate) mod draft;
mod error;
#[cfg(test)]
mod hostile_tests;
mod inbox;
mod outbox;
pub(crate) mod rate;
pub(crate) mod record;
mod request;
mod routes;
mod server;
mod shape;
mod to;

use std::fmt;

pub use self::args::{ArgError, Args};
pub(crate) use self::client::{CallClient, ClientCallEvent, ClientContext};
pub use self::draft::{Callable, Operator};
pub use self::error::CallError;
pub use self::request::{Reply, ReplyError, RequestId, ReturnAddress};
pub(crate) use self::server::{CallServer, Flush, ServerCallEvent};
pub use self::to::To;
use crate::ClientId;
use crate::schema::flat::Flat;
use crate::schema::signal::Signal;
pub use crate::schema::{Arg, Caller};
use crate::schema::{Entity, Value, Wire};
use crate::world::Warnings;

/// A call that has arrived. Read it as a struct with [`get`](Self::get), or one argument at a time
/// with [`handle`](Self::handle), however it was written.
#[derive(Clone)]
#[doc(alias("RPC", "remote procedure call"))]
pub struct Call(pub(crate) Box<Arrived>);

#[derive(Clone)]
pub(crate) struct Arrived {
    pub signal: Signal,
    pub record: Flat,
    /// Ascending.
    pub absent: Vec<Entity>,
    pub sender: Option<ClientId>,
    /// For a request: its id, and its place among the server's calls.
    pub request: Option<(u64, usize)>,
    pub warnings: Warnings,
}

impl Call {
    /// The name of its type or operator in this build.
    pub fn name(&self) -> &str {
        self.0.signal.description.name()
    }

    /// The call, if it is a `T`.
    pub fn get<T: Wire>(&self) -> Option<T> {
        self.0.signal.get(&self.0.record)
    }

    /// Runs `handler` on the arguments if the call has this name, and returns whether it has.
    ///
    /// A handler that fails, or reads the wrong type, too much or too little, raises one
    /// [`Warning`](crate::world::Warning). No other call is affected.
    pub fn handle(
        &self,
        name: &str,
        handler: impl FnOnce(&mut Args<'_>) -> Result<(), Box<dyn std::error::Error>>,
    ) -> bool {
        if self.name() == name {
            let mut args = self.args();
            handler(&mut args).unwrap_or_else(|error| args.fail(error));
        }
        self.name() == name
    }

    /// The arguments, for a caller without closures. They raise their warning when they are dropped.
    pub fn args(&self) -> Args<'_> {
        Args::new(self, shape::flatten(self.0.signal.description.as_ref(), self.value()))
    }

    /// The whole call, for callers without Rust types.
    pub fn value(&self) -> Value {
        self.0.signal.value(self.0.record.all())
    }

    /// On the server: the client that made it.
    pub fn sender(&self) -> Option<ClientId> {
        self.0.sender
    }

    /// Whether its sender waits for a reply.
    pub fn is_request(&self) -> bool {
        self.0.request.is_some()
    }

    /// Whether an entity that the call names has gone, or is hidden from this side. Its handle can
    /// still be compared. All the others are in the world.
    pub fn is_absent(&self, entity: Entity) -> bool {
        entity.id().is_none() || self.0.absent.binary_search(&entity).is_ok()
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Call");
        out.field("name", &self.name()).field("sender", &self.sender()).finish_non_exhaustive()
    }
}
