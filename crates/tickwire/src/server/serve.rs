//! Giving a server its turn to work, and ending it.

use std::net::SocketAddr;
use std::time::Duration;

use super::Server;
use super::backlog::Backlog;
use super::calls::Flush;
use crate::transport::PublicKey;
use crate::{Error, Reason, Time};

impl Server {
    /// Takes in what has arrived and sends what is due. It never blocks, and does a bounded amount
    /// of work whatever arrives. Call it every frame.
    ///
    /// An error is the carrier's. All the rest has been done, and the next call tries again.
    pub fn update(&mut self) -> Result<(), Error> {
        let received = self.receive();
        if !self.host.io.leave_sending_to_flush() {
            self.transmit();
        }
        received
    }

    /// Sends what is queued now, and not in the next update. Call it after a frame's last `send`.
    pub fn flush(&mut self) {
        self.host.io.note_flush();
        self.transmit();
    }

    /// Serves the clients until there is an event, for `timeout` at most. For a server that has no
    /// frames of its own.
    pub fn wait_for_event(&mut self, timeout: Duration) -> Result<(), Error> {
        self.serve_until((self.now() + timeout).min(self.next_call_time()), |server| {
            !server.events.is_empty() || server.next_call_time() <= server.now()
        })
    }

    /// Admits no more clients, and closes each connection once its queued messages have arrived, or
    /// after `linger` at the latest. Go on updating until [`is_closed`](Self::is_closed).
    pub fn begin_shutdown(&mut self, linger: Duration) {
        self.flush_calls(None, Flush::Final);
        self.host.shut_down(linger);
        self.dispatch();
    }

    /// Whether a shutdown has finished.
    pub fn is_closed(&self) -> bool {
        self.host.is_closed()
    }

    /// Does [`begin_shutdown`](Self::begin_shutdown) and blocks until it has finished. A client
    /// that does not answer adds about a second to `linger`.
    pub fn shutdown(&mut self, linger: Duration) -> Result<(), Error> {
        self.begin_shutdown(linger);
        self.serve_until(Time::NEVER, Self::is_closed)
    }

    /// The address that the server listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.host.io.local_addr()
    }

    /// The key that clients can pin, and that connect tokens name.
    pub fn public_key(&self) -> PublicKey {
        self.host.public_key
    }

    pub(crate) fn now(&self) -> Time {
        self.host.io.now()
    }

    /// Serves the clients until `deadline`. It reads at least once.
    pub(crate) fn wait_until(&mut self, deadline: Time) -> Result<(), Error> {
        self.serve_until(deadline, |_| false)
    }

    /// Serves the clients until `deadline`, or until `done`. It reads at least once, and leaves the
    /// last acknowledgements to ride with what the game sends next.
    pub(crate) fn serve_until(
        &mut self,
        deadline: Time,
        done: impl Fn(&Self) -> bool,
    ) -> Result<(), Error> {
        self.end_tick();
        loop {
            self.transmit();
            let slept = if done(self) { Ok(()) } else { self.host.sleep_until(deadline) };
            self.receive().and(slept)?;
            if done(self) || self.now() >= deadline {
                return Ok(());
            }
        }
    }

    pub(crate) fn receive(&mut self) -> Result<(), Error> {
        self.end_tick();
        let result = self.host.receive();
        #[cfg(feature = "metrics")]
        self.publish_metrics();
        self.dispatch();
        result
    }

    pub(crate) fn transmit(&mut self) {
        if self.recording.is_on() {
            self.recording.flush_if_due(&self.world, self.host.io.now());
        }
        self.send_leftovers();
        self.remove_stalled_readers();
        self.host.transmit();
        self.dispatch();
    }

    fn remove_stalled_readers(&mut self) {
        if !self.backlogs.is_under_pressure() || !self.backlogs.is_due(self.now()) {
            return;
        }
        let backlogs = Vec::from_iter(self.host.clients()).into_iter().filter_map(|client| {
            let connection = self.host.connection(client)?;
            Some(Backlog {
                client,
                bytes: connection.backlog_bytes() + self.calls.backlog_bytes(client),
                delivered_bytes: connection.delivered_bytes(),
                was_crowded_out: connection.take_crowded_out(),
            })
        });
        let backlogs = backlogs.collect();
        for client in self.backlogs.sweep(backlogs, self.now()) {
            let why = "it takes too long to read what the server sends, which has no room left";
            self.host.close(client, Reason::Kicked(why.into()), Time::ZERO);
        }
    }
}
