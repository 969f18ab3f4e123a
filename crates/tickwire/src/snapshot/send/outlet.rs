//! Where snapshots go: to a server's connections, or to a meter that only counts them.

use std::time::Duration;

use crate::endpoint::ServerEndpoint;
use crate::limits::MAX_PAYLOAD_BYTES;
use crate::transport::PayloadKind;
use crate::{ClientId, Reason};

pub(crate) trait Outlet {
    fn payload(&mut self, client: ClientId, tag: u64, bytes: &[u8]);
    /// Reliable and ordered.
    fn message(&mut self, client: ClientId, tag: Option<u64>, bytes: &[u8]);
}

/// An outlet that knows its clients' links.
pub(crate) trait Capacity: Outlet {
    /// The size of the client's largest payload. It never changes.
    fn max_payload_bytes(&mut self, _client: ClientId) -> usize {
        MAX_PAYLOAD_BYTES
    }
    /// Whether a snapshot would only wait behind earlier ones, whatever the budget.
    fn is_stalled(&self, _client: ClientId) -> bool {
        false
    }
    /// The bytes of payloads that the client's link can take now.
    fn budget(&mut self, client: ClientId, interval: Duration) -> usize;
}

/// What one thread has made, until the calling thread passes it on.
#[derive(Debug, Default)]
pub(super) struct Outbox {
    bytes: Vec<u8>,
    /// Each with where its bytes end.
    items: Vec<(ClientId, Item, usize)>,
}

#[derive(Debug, Clone, Copy)]
enum Item {
    Payload(u64),
    Message(Option<u64>),
}

impl Outbox {
    fn push(&mut self, client: ClientId, item: Item, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.items.push((client, item, self.bytes.len()));
    }

    pub fn pass_on(&mut self, outlet: &mut impl Outlet) {
        let mut start = 0;
        for (client, item, end) in self.items.drain(..) {
            let bytes = &self.bytes[std::mem::replace(&mut start, end)..end];
            match item {
                Item::Payload(tag) => outlet.payload(client, tag, bytes),
                Item::Message(tag) => outlet.message(client, tag, bytes),
            }
        }
        self.bytes.clear();
        // A large message or a crowd of joins must not leave its memory behind.
        if self.bytes.capacity() > 8 * start + (1 << 20) {
            self.bytes = Vec::new();
        }
    }
}

impl Outlet for Outbox {
    fn payload(&mut self, client: ClientId, tag: u64, bytes: &[u8]) {
        self.push(client, Item::Payload(tag), bytes);
    }

    fn message(&mut self, client: ClientId, tag: Option<u64>, bytes: &[u8]) {
        self.push(client, Item::Message(tag), bytes);
    }
}

impl Capacity for ServerEndpoint {
    fn max_payload_bytes(&mut self, client: ClientId) -> usize {
        self.connection_mut(client).map_or(MAX_PAYLOAD_BYTES, |it| it.max_payload_bytes())
    }

    fn is_stalled(&self, client: ClientId) -> bool {
        self.connection(client).is_some_and(|it| it.is_reliable() && it.is_stalled(self.now()))
    }

    fn budget(&mut self, client: ClientId, interval: Duration) -> usize {
        let now = self.now();
        self.connection_mut(client).map_or(0, |connection| connection.payload_budget(now, interval))
    }
}

impl Outlet for ServerEndpoint {
    fn payload(&mut self, client: ClientId, tag: u64, bytes: &[u8]) {
        if let Some(connection) = self.connection_mut(client) {
            connection.send_payload(PayloadKind::Snapshot, tag, bytes);
        }
    }

    fn message(&mut self, client: ClientId, tag: Option<u64>, bytes: &[u8]) {
        if let Some(connection) = self.connection_mut(client)
            && connection.reason().is_none()
            && let Err(error) = connection.send_state(bytes, tag)
        {
            connection
                .abort(Reason::ProtocolViolation(format!("the client takes no state: {error}")));
        }
    }
}
