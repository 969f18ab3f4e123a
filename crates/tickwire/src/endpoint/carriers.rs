//! The carriers of one endpoint: sending on the right one, reading all, and waiting for any.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::task::Waker;
use std::time::Duration;

use super::wake::WakeFlag;
use crate::Error;
use crate::exclusive::Exclusive;
use crate::limits::{MAX_CARRIERS, MIN_DATAGRAM_BYTES};
use crate::transport::{Carrier, CarrierId, Connection, DatagramSize, KeepAlive, Route};

/// How often a carrier that takes no waker is asked, while it can't be waited on alone.
const POLL: Duration = Duration::from_millis(2);

/// Datagrams and their bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Count {
    pub datagrams: u64,
    pub bytes: u64,
}

impl Count {
    fn add(&mut self, bytes: usize) {
        self.datagrams += 1;
        self.bytes += bytes as u64;
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Traffic {
    pub received: Count,
    pub sent: Count,
}

struct Entry {
    id: CarrierId,
    carrier: Exclusive<Box<dyn Carrier>>,
    size: DatagramSize,
    keep_alive: KeepAlive,
    /// `None` until it has been offered a waker.
    takes_waker: Option<bool>,
}

pub(super) struct Carriers {
    entries: Vec<Entry>,
    max_stall: Duration,
    beacons: Arc<AtomicU64>,
    /// There from the first wait that one carrier can't do alone.
    wake: Option<Arc<WakeFlag>>,
    traffic: Traffic,
}

impl Carriers {
    pub fn new(max_stall: Duration) -> Self {
        let (entries, beacons, wake, traffic) = Default::default();
        Self { entries, max_stall, beacons, wake, traffic }
    }

    /// Gives the carrier the next number.
    pub fn add(&mut self, carrier: impl Carrier) -> Result<CarrierId, Error> {
        let count = self.ids().filter(|&id| id != CarrierId::LOCAL).count();
        Error::check_size("the number of carriers", count + 1, MAX_CARRIERS)?;
        let id = CarrierId(count as u8);
        self.add_as(id, Box::new(carrier)).map(|()| id)
    }

    pub fn add_as(&mut self, id: CarrierId, mut carrier: Box<dyn Carrier>) -> Result<(), Error> {
        let bytes = carrier.max_datagram_bytes();
        let size = DatagramSize::new(bytes).ok_or_else(|| {
            Error::Setting(format!(
                "the carrier moves datagrams of {bytes} bytes, and must move at least {MIN_DATAGRAM_BYTES}"
            ))
        })?;
        let keep_alive = KeepAlive::new(self.max_stall, Arc::clone(&self.beacons));
        carrier.keep_alive(keep_alive.clone());
        let carrier = Exclusive::new(carrier);
        // The local one stays last, so that the first has the address that the game knows.
        let place = self.entries.partition_point(|entry| entry.id < id);
        self.entries.insert(place, Entry { id, carrier, size, keep_alive, takes_waker: None });
        Ok(())
    }

    fn ids(&self) -> impl Iterator<Item = CarrierId> {
        self.entries.iter().map(|entry| entry.id)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The first carrier's.
    pub fn local_addr(&self) -> SocketAddr {
        self.entries[0].carrier.lock().local_addr()
    }

    pub fn datagram_size(&self, id: CarrierId) -> DatagramSize {
        self.entries.iter().find(|entry| entry.id == id).map_or(DatagramSize::MAX, |it| it.size)
    }

    /// The next datagram of the carrier at `index`.
    pub fn receive(
        &mut self,
        index: usize,
        buffer: &mut [u8],
    ) -> Result<Option<(usize, Route)>, Error> {
        let entry = &mut self.entries[index];
        let received = entry.carrier.get_mut().receive(buffer);
        let Some((len, from)) = received.map_err(|cause| Error::io("receive", cause))? else {
            return Ok(None);
        };
        self.traffic.received.add(len);
        Ok(Some((len.min(buffer.len()), from.on(entry.id))))
    }

    pub fn send(&mut self, to: Route, datagram: &[u8]) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.id == to.carrier()) {
            // It gets the route back just as it made it.
            entry.carrier.get_mut().send(to.on(CarrierId::FIRST), datagram);
            self.traffic.sent.add(datagram.len());
        }
    }

    pub fn flush(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.carrier.get_mut().flush());
    }

    pub fn take_traffic(&mut self) -> Traffic {
        std::mem::take(&mut self.traffic)
    }

    /// Has the carrier of the connection's route send beacons while the game makes no call.
    pub fn keep_alive(&self, connection: &Connection) {
        let Some((route, (slot, secret))) = connection.route().zip(connection.beacon_key()) else {
            return;
        };
        self.stop_keeping_alive(slot);
        if let Some(entry) = self.entries.iter().find(|entry| entry.id == route.carrier()) {
            entry.keep_alive.insert(slot, route.on(CarrierId::FIRST), secret);
        }
    }

    pub fn stop_keeping_alive(&self, slot: u16) {
        self.entries.iter().for_each(|entry| entry.keep_alive.remove(slot));
    }

    pub fn end_keep_alives(&self) {
        self.entries.iter().for_each(|entry| entry.keep_alive.finish());
    }

    pub fn note_call(&self) {
        self.entries.iter().for_each(|entry| entry.keep_alive.note_call());
    }

    /// Says whether datagrams may be waiting that no carrier will announce again.
    pub fn set_unread(&self, has_unread: bool) {
        match &self.wake {
            Some(wake) if has_unread => wake.set(),
            Some(wake) => wake.clear(),
            None => {}
        }
    }

    /// Offers a waker to each carrier that has had none.
    fn offer_wakers(&mut self) -> Arc<WakeFlag> {
        let wake = self.wake.get_or_insert_default();
        for entry in self.entries.iter_mut().filter(|entry| entry.takes_waker.is_none()) {
            let waker = Waker::from(Arc::clone(wake));
            entry.takes_waker = Some(entry.carrier.get_mut().set_waker(waker));
            // It may have a datagram from before.
            wake.set();
        }
        Arc::clone(wake)
    }

    /// Blocks until a datagram may be waiting. Returns whether all of `timeout` has passed on the
    /// system's clock, with no carrier involved.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool, Error> {
        if let [only] = &mut self.entries[..]
            && only.try_wait(timeout)?
        {
            return Ok(false);
        }
        let wake = self.offer_wakers();
        match self.entries.iter_mut().find(|entry| entry.takes_waker == Some(false)) {
            None => Ok(wake.wait(timeout)),
            Some(_) if wake.is_set() => Ok(false),
            Some(polled) => {
                Ok(!polled.try_wait(timeout.min(POLL))? && wake.wait(timeout.min(POLL)))
            }
        }
    }

    /// Has `task` woken when a datagram may be waiting. Returns how long it may sleep.
    #[cfg(net)]
    pub fn register_task(&mut self, task: &Waker, timeout: Duration) -> Duration {
        if self.offer_wakers().register(task) {
            return Duration::ZERO;
        }
        let must_poll = self.entries.iter().any(|entry| entry.takes_waker == Some(false));
        if must_poll { timeout.min(POLL) } else { timeout }
    }
}

impl Entry {
    /// Returns whether the carrier is able to wait.
    fn try_wait(&mut self, timeout: Duration) -> Result<bool, Error> {
        match self.carrier.get_mut().wait(timeout) {
            Ok(()) => Ok(true),
            Err(cause) if cause.kind() == ErrorKind::Unsupported => Ok(false),
            Err(cause) => Err(Error::io("wait for datagrams", cause)),
        }
    }
}

impl Drop for Carriers {
    fn drop(&mut self) {
        self.end_keep_alives();
    }
}
