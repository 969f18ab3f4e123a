//! Capturing the datagrams between two ends, and playing one end's to the other.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use tickwire::Time;
use tickwire::sim::Network;
use tickwire::transport::Platform;

use crate::tap::{Tap, Tapped};

pub const FRAMES: u16 = 800;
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

/// The datagrams of one direction, each with its frame. In a file each is that, a length and its bytes.
#[derive(Default)]
pub struct Capture(Vec<(u16, Vec<u8>)>);

impl Capture {
    pub fn save(&self, path: &Path) {
        let record = |(frame, bytes): &(u16, Vec<u8>)| {
            [&frame.to_le_bytes()[..], &(bytes.len() as u16).to_le_bytes(), bytes].concat()
        };
        std::fs::write(path, Vec::from_iter(self.0.iter().flat_map(record))).unwrap();
    }

    pub fn load(path: &Path) -> Self {
        let (file, mut all) = (std::fs::read(path).unwrap(), Vec::new());
        let mut rest = &file[..];
        while let Some(&[a, b, c, d]) = rest.split_off(..4) {
            let bytes = rest.split_off(..usize::from(u16::from_le_bytes([c, d]))).unwrap();
            all.push((u16::from_le_bytes([a, b]), bytes.to_vec()));
        }
        Self(all)
    }
}

pub trait End {
    fn frame(&mut self, frame: u16);

    /// Sends spare packets, so that a build which needs fewer has still sent all that a capture acknowledges.
    fn pad(&mut self) {}
}

const SERVER: usize = 0;
const CLIENT: usize = 1;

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

    /// Returns what went to the server and to the client. One datagram in eleven is lost.
    pub fn run(&self, server: &mut dyn End, client: &mut dyn End) -> [Capture; 2] {
        let (mut captures, mut count) = (<[Capture; 2]>::default(), 0);
        for frame in 0..FRAMES {
            for (to, from) in [(SERVER, CLIENT), (CLIENT, SERVER)] {
                let sent = std::mem::take(&mut self.taps[from].log().sent);
                for datagram in sent {
                    count += 1;
                    if count % 11 != 0 {
                        self.network.inject(address(from), address(to), &datagram);
                        captures[to].0.push((frame, datagram));
                    }
                }
            }
            server.frame(frame);
            client.frame(frame);
            self.network.advance(FRAME);
        }
        captures
    }

    pub fn replay_to_server(&self, capture: &Capture, server: &mut dyn End) {
        self.replay(capture, SERVER, server);
    }

    pub fn replay_to_client(&self, capture: &Capture, client: &mut dyn End) {
        self.replay(capture, CLIENT, client);
    }

    fn replay(&self, capture: &Capture, side: usize, end: &mut dyn End) {
        for frame in 0..FRAMES {
            for (_, datagram) in capture.0.iter().filter(|it| it.0 == frame) {
                self.network.inject(address(1 - side), address(side), datagram);
            }
            end.frame(frame);
            end.pad();
            self.network.advance(FRAME);
        }
    }
}
