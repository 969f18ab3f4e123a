//! Clients in the server's own process: a host who plays, or a solo game.
//!
//! They are clients like any other, so a game has one code path. Their datagrams just stay in memory.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Condvar, MutexGuard};
use std::time::Duration;

use crate::Time;
use crate::exclusive::Exclusive;
use crate::transport::{Carrier, Io, KeepAlive, Platform, Route};

/// No datagram from a network has this source. The server has port 0 on it.
const HERE: Ipv4Addr = Ipv4Addr::UNSPECIFIED;
pub(crate) const SERVER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(HERE), 0);
/// The datagrams that wait for one end.
const MAX_WAITING: usize = 4096;

/// By port, the datagrams for it with the ports that they came from.
type Trays = HashMap<u16, VecDeque<(u16, Vec<u8>)>>;

#[derive(Clone)]
pub(crate) struct Switchboard {
    trays: Arc<(Exclusive<Trays>, Condvar)>,
    platform: SharedPlatform,
}

/// The server's clocks and entropy, so that its local clients run on the simulated network too.
#[derive(Clone)]
pub(crate) struct SharedPlatform {
    inner: Arc<Exclusive<Box<dyn Platform>>>,
    /// What one client has waited while a simulated clock stood still. Without it no wait would end.
    lead: Arc<Exclusive<Duration>>,
}

impl Platform for SharedPlatform {
    fn now(&self) -> Time {
        self.inner.lock().now() + *self.lead.lock()
    }

    fn unix_time(&self) -> Duration {
        self.inner.lock().unix_time()
    }

    fn fill_random(&mut self, bytes: &mut [u8]) {
        self.inner.lock().fill_random(bytes);
    }
}

/// One end at a switchboard, and for the server its way to all other clients.
pub(crate) struct Extension {
    board: Switchboard,
    port: u16,
    outside: Option<Box<dyn Carrier>>,
}

impl Switchboard {
    pub fn new(platform: Box<dyn Platform>) -> Self {
        let platform =
            SharedPlatform { inner: Arc::new(Exclusive::new(platform)), lead: Arc::default() };
        Self { trays: Arc::default(), platform }
    }

    /// Puts a switchboard between a running server and its carrier and platform.
    pub fn install(io: &mut Io) -> Self {
        let board = Self::new(io.swap_platform(Box::new(super::System::new())));
        io.swap_platform(Box::new(board.platform.clone()));
        let outside = io.swap_carrier(Box::new(board.extension(u16::MAX, None)));
        io.swap_carrier(Box::new(board.server(Some(outside)).0));
        board
    }

    fn trays(&self) -> MutexGuard<'_, Trays> {
        self.trays.0.lock()
    }

    fn extension(&self, port: u16, outside: Option<Box<dyn Carrier>>) -> Extension {
        Extension { board: self.clone(), port, outside }
    }

    pub fn server(&self, outside: Option<Box<dyn Carrier>>) -> (Extension, SharedPlatform) {
        self.trays().insert(0, VecDeque::new());
        (self.extension(0, outside), self.platform.clone())
    }

    pub fn client(&self) -> Option<(Extension, SharedPlatform)> {
        let mut trays = self.trays();
        let port = (1..=u16::MAX).find(|port| !trays.contains_key(port))?;
        trays.insert(port, VecDeque::new());
        let mut extension = self.extension(port, None);
        extension.board.platform.lead = Arc::default();
        let platform = extension.board.platform.clone();
        Some((extension, platform))
    }
}

impl Carrier for Extension {
    fn local_addr(&self) -> SocketAddr {
        self.outside.as_ref().map_or((HERE, self.port).into(), |outside| outside.local_addr())
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        if to.remote().ip() != HERE {
            return self.outside.iter_mut().for_each(|outside| outside.send(to, datagram));
        }
        if let Some(tray) = self.board.trays().get_mut(&to.remote().port()) {
            // The newest may be an end's last word, which is not repeated.
            if tray.len() == MAX_WAITING {
                tray.pop_front();
            }
            tray.push_back((self.port, datagram.to_vec()));
            self.board.trays.1.notify_all();
        }
    }

    fn flush(&mut self) {
        self.outside.iter_mut().for_each(|outside| outside.flush());
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        if let Some((from, datagram)) =
            self.board.trays().get_mut(&self.port).and_then(VecDeque::pop_front)
        {
            let len = datagram.len().min(buffer.len());
            buffer[..len].copy_from_slice(&datagram[..len]);
            return Ok(Some((len, Route::in_process((HERE, from).into()))));
        }
        let received = self.outside.as_mut().map_or(Ok(None), |outside| outside.receive(buffer))?;
        Ok(received.map(|(len, from)| (if from.remote().ip() == HERE { 0 } else { len }, from)))
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        let trays = self.board.trays();
        match &mut self.outside {
            _ if trays.get(&self.port).is_some_and(|tray| !tray.is_empty()) => Ok(()),
            // A socket can't be woken from here, so it is never waited on for long.
            Some(outside) => {
                drop(trays);
                outside.wait(timeout.min(Duration::from_millis(2)))
            }
            None => {
                let (clock, before) = (&self.board.platform, self.board.platform.now());
                let woken = self.board.trays.1.wait_timeout(trays, timeout);
                if woken.is_ok_and(|(_, wait)| wait.timed_out()) && clock.now() == before {
                    *clock.lead.lock() += timeout;
                }
                Ok(())
            }
        }
    }

    fn keep_alive(&mut self, keep_alive: KeepAlive) {
        self.outside.iter_mut().for_each(|outside| outside.keep_alive(keep_alive.clone()));
    }
}

impl Drop for Extension {
    fn drop(&mut self) {
        self.board.trays().remove(&self.port);
    }
}
