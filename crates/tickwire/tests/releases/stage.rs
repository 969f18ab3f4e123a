//! Two ends with fixed keys and clocks, and a way to put an earlier release's datagrams between them.

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::Time;
use tickwire::sim::Network;
use tickwire::transport::Platform;

use crate::tap::{Tap, Tapped};

const FRAMES: u16 = 800;
const FRAME: Duration = Duration::from_millis(50);

/// Its entropy is always the same, so a later build makes the same keys in whatever order it asks.
pub struct Fixed(Network, u8);

impl Fixed {
    pub fn new(stage: &Stage, entropy: u8) -> Self {
        Self(stage.network.clone(), entropy)
    }
}

impl Platform for Fixed {
    fn now(&self) -> Time {
        self.0.now()
    }

    fn unix_time(&self) -> Duration {
        Duration::from_secs(1_800_000_000) + (self.now() - Time::ZERO)
    }

    fn fill_random(&mut self, bytes: &mut [u8]) {
        bytes.fill(self.1);
    }
}

pub trait End {
    fn frame(&mut self, frame: u16);
}

pub const SERVER: usize = 0;
pub const CLIENT: usize = 1;

pub struct Stage {
    network: Network,
    taps: [Tap; 2],
}

fn address(side: usize) -> SocketAddr {
    ([192, 0, 2, 1 + side as u8], 7777).into()
}

impl Stage {
    pub fn new() -> Self {
        Self { network: Network::new(1), taps: Default::default() }
    }

    fn side(&self, side: usize) -> (Tapped, Fixed) {
        let socket = self.network.bind(address(side)).unwrap();
        self.taps[side].log().swallows = true;
        (Tapped(socket, self.taps[side].clone()), Fixed::new(self, 1 + side as u8))
    }

    pub fn server(&self) -> (Tapped, Fixed) {
        self.side(SERVER)
    }

    pub fn client(&self) -> (Tapped, Fixed, SocketAddr) {
        let (carrier, platform) = self.side(CLIENT);
        (carrier, platform, address(SERVER))
    }

    /// One datagram in eleven is lost.
    pub fn run(&self, server: &mut dyn End, client: &mut dyn End) {
        let mut count = 0;
        for frame in 0..FRAMES {
            for (to, from) in [(SERVER, CLIENT), (CLIENT, SERVER)] {
                for datagram in self.take_sent(from) {
                    count += 1;
                    if count % 11 != 0 {
                        self.inject(to, &datagram);
                    }
                }
            }
            server.frame(frame);
            client.frame(frame);
            self.network.advance(FRAME);
        }
    }

    pub fn inject(&self, to: usize, datagram: &[u8]) {
        self.network.inject(address(1 - to), address(to), datagram);
    }

    pub fn take_sent(&self, from: usize) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.taps[from].log().sent)
    }
}
