//! The game's test of a client's write.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::schema::Type;
use crate::schema::flat::Flat;
use crate::schema::reader::Reader;
use crate::{ClientId, Entity, World};

/// A client's write of a component, for the [check](crate::ProtocolBuilder::client_writes) of that.
#[derive(Debug)]
#[non_exhaustive]
pub struct ClientWrite<'a, T> {
    /// Whose component it is.
    pub entity: Entity,
    /// Who wrote it.
    pub client: ClientId,
    /// The last value that was accepted, or else the server's.
    pub old: T,
    /// What the client wants.
    pub new: T,
    /// What `new` counts from, if it has a position. When that changes, `old` is made to count from it too, and
    /// `elapsed` has up to half a second more, since the client has seen the parent at another time.
    pub parent: Option<Entity>,
    /// The time between the two on the client, as far as the server's own clock bears that out.
    pub elapsed: Duration,
    /// The server's world.
    pub world: &'a World,
}

type CheckFn = dyn Fn(ClientWrite<'_, &Flat>, u16) -> bool + Send + Sync;

#[derive(Clone)]
pub(crate) struct Check(Arc<CheckFn>);

impl Check {
    pub fn new<T: 'static>(
        read: fn(&Type, &mut Reader<'_>) -> T,
        check: impl Fn(&ClientWrite<'_, T>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(
            move |ClientWrite { entity, client, old, new, parent, elapsed, world }, component| {
                let (ty, layout) =
                    (world.schema().at(component).ty(), world.schema().layout(component));
                let [old, new] =
                    [old, new].map(|record| read(ty, &mut Reader::new(layout, record.all())));
                check(&ClientWrite { entity, client, old, new, parent, elapsed, world })
            },
        ))
    }

    pub(super) fn accepts(&self, write: ClientWrite<'_, &Flat>, component: u16) -> bool {
        self.0(write, component)
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Check")
    }
}
