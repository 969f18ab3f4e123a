//! Giving a client its turn to work, asking how it stands, and ending it.

use std::net::SocketAddr;
use std::time::Duration;

use super::{Client, ClientState, ServerInfo};
use crate::transport::{ChannelStats, Connection, RejoinTicket};
use crate::{Channel, ClientId, Error, Reason, Stats, Time};

impl Client {
    /// Takes in what has arrived and sends what is due. It never blocks, and does a bounded amount
    /// of work whatever arrives. Call it every frame.
    ///
    /// An error is the carrier's. All the rest has been done, and the next call tries again.
    pub fn update(&mut self) -> Result<(), Error> {
        let received = self.receive();
        if !self.dialer.io.leave_sending_to_flush() {
            self.transmit();
        }
        received
    }

    /// Sends what is queued now, and not in the next update. Call it after a frame's last `send`.
    pub fn flush(&mut self) {
        self.dialer.io.note_flush();
        self.transmit();
    }

    /// Serves the connection until there is an event, for `timeout` at most. For a client that has
    /// no frames of its own.
    pub fn wait_for_event(&mut self, timeout: Duration) -> Result<(), Error> {
        self.serve_until((self.now() + timeout).min(self.next_call_time()), Self::has_event)
    }

    /// Leaves once the queued reliable messages and calls have arrived, or none of them has for
    /// [`CLOSE_LINGER`](crate::limits::CLOSE_LINGER). Go on updating until the last event comes.
    /// Before the server has admitted us, it cancels.
    pub fn disconnect(&mut self) {
        self.flush_calls();
        self.dialer.quit();
        self.dispatch();
    }

    /// Does [`disconnect`](Self::disconnect) and blocks until it has finished.
    pub fn shutdown(&mut self) -> Result<(), Error> {
        self.disconnect();
        self.serve_until(Time::NEVER, |client| client.state() == ClientState::Disconnected)
    }

    /// Where the client is in its life.
    pub fn state(&self) -> ClientState {
        self.dialer.state()
    }

    /// Whether it has joined, and is not leaving.
    pub fn is_connected(&self) -> bool {
        self.state() == ClientState::Connected
    }

    /// Why the connection is ending or has ended.
    pub fn reason(&self) -> Option<&Reason> {
        self.dialer.connection.reason()
    }

    /// What the server calls this connection, once it has admitted it.
    pub fn id(&self) -> Option<ClientId> {
        Some(self.dialer.admission.as_ref()?.id)
    }

    /// The server, once it has admitted us.
    pub fn server_info(&self) -> Option<&ServerInfo> {
        Some(&self.dialer.admission.as_ref()?.server)
    }

    /// What [`rejoin`](crate::ClientBuilder::rejoin) takes, should this connection be dropped. Until the server
    /// has admitted us it is the ticket that we came with, so a failed attempt can be repeated.
    pub fn rejoin_ticket(&self) -> Option<RejoinTicket> {
        self.dialer.ticket().cloned()
    }

    /// The address of this end's socket.
    pub fn local_addr(&self) -> SocketAddr {
        self.dialer.io.local_addr()
    }

    /// Measurements of the connection.
    pub fn stats(&self) -> Stats {
        self.dialer.connection.stats(self.now())
    }

    /// Measurements of one channel.
    pub fn channel_stats(&self, channel: Channel) -> ChannelStats {
        self.dialer.connection.channel_stats(channel, self.now())
    }

    pub(crate) fn now(&self) -> Time {
        self.dialer.io.now()
    }

    pub(crate) fn connection(&mut self) -> &mut Connection {
        &mut self.dialer.connection
    }

    pub(crate) fn awaits_schema(&self) -> bool {
        self.dialer.awaits_schema()
    }

    pub(crate) fn sleep_until(&mut self, deadline: Time) -> Result<(), Error> {
        self.dialer.sleep_until(deadline)
    }

    /// Serves the connection until `deadline`, or until `done`. It reads at least once, and leaves
    /// the last acknowledgement to ride with what the game sends next.
    pub(crate) fn serve_until(
        &mut self,
        deadline: Time,
        done: impl Fn(&mut Self) -> bool,
    ) -> Result<(), Error> {
        loop {
            self.transmit();
            let slept = if done(self) { Ok(()) } else { self.dialer.sleep_until(deadline) };
            self.receive().and(slept)?;
            if done(self) || self.now() >= deadline {
                return Ok(());
            }
        }
    }

    pub(crate) fn receive(&mut self) -> Result<(), Error> {
        self.end_tick();
        let result = self.dialer.receive();
        self.dispatch();
        result
    }

    pub(crate) fn transmit(&mut self) {
        if self.recording.is_on() {
            self.recording.flush_if_due(&self.state.world, self.dialer.io.now());
        }
        self.send_leftovers();
        self.flush_calls();
        self.dialer.transmit();
        self.dispatch();
    }
}
