//! A simulated socket whose traffic a test can see and disturb.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tickwire::sim::Socket;
use tickwire::transport::{Carrier, Route};

#[derive(Default)]
pub struct Log {
    pub sent: Vec<Vec<u8>>,
    pub received: Vec<Vec<u8>>,
    /// What is sent is only recorded.
    pub swallows: bool,
}

#[derive(Clone, Default)]
pub struct Tap(Arc<Mutex<Log>>);

impl Tap {
    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap()
    }
}

pub struct Tapped(pub Socket, pub Tap);

impl Carrier for Tapped {
    fn local_addr(&self) -> SocketAddr {
        self.0.local_addr()
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        let mut log = self.1.log();
        log.sent.push(datagram.to_vec());
        if !log.swallows {
            self.0.send(to, datagram);
        }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        let received = self.0.receive(buffer)?;
        self.1.log().received.extend(received.map(|(len, _)| buffer[..len].to_vec()));
        Ok(received)
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.0.wait(timeout)
    }
}
