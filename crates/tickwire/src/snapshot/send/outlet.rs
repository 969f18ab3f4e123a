//! Where snapshots go: to a server's connections, or to a meter that only counts them.

use std::time::Duration;

use crate::endpoint::ServerEndpoint;
use crate::limits::MAX_PAYLOAD_BYTES;
use crate::transport::PayloadKind;
use crate::{ClientId, Reason};

pub(crate) trait Outlet {
    /// The size of the client's largest payload. It never changes.
    fn max_payload_bytes(&mut self, _client: ClientId) -> usize {
        MAX_PAYLOAD_BYTES
    }

    /// The bytes of payloads that the client's link can take now.
    fn budget(&mut self, client: ClientId, interval: Duration) -> usize;

    fn payload(&mut self, client: ClientId, tag: u64, bytes: &[u8]);

    /// Reliable and ordered.
    fn message(&mut self, client: ClientId, tag: Option<u64>, bytes: &[u8]);
}

impl Outlet for ServerEndpoint {
    fn max_payload_bytes(&mut self, client: ClientId) -> usize {
        self.connection_mut(client).map_or(MAX_PAYLOAD_BYTES, |it| it.max_payload_bytes())
    }

    fn budget(&mut self, client: ClientId, interval: Duration) -> usize {
        let now = self.now();
        self.connection_mut(client).map_or(0, |connection| connection.payload_budget(now, interval))
    }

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
