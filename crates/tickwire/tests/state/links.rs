//! Snapshots on a link that changes, or that carries a download too.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::sim::{Link, Network};
use tickwire::{Channel, Client, ClientEvent, Entity, Protocol, Server, Wire};

#[derive(Wire)]
struct Place(#[wire(step = 0.01)] [f32; 2]);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// It keeps datagrams in order when its delay falls.
fn link(delay_ms: u64) -> Link {
    Link::new().rate(10_000_000).delay(ms(delay_ms)).jitter(Duration::from_micros(1))
}

/// Entities that all move at random, run a millisecond at a time.
struct Herd {
    network: Network,
    server: Server,
    client: Client,
    entities: Vec<Entity>,
    random: ChaCha8Rng,
}

impl Herd {
    fn new(seed: u64, count: usize) -> Self {
        let network = Network::new(seed);
        let protocol = Protocol::builder("test").component::<Place>().build().unwrap();
        let mut server = network.listen(Server::builder(protocol.clone())).unwrap();
        let client = network.connect(Client::builder(protocol), server.local_addr()).unwrap();
        let entities = (0..count).map(|_| server.world_mut().spawn(Place([0.0; 2]))).collect();
        Self { network, server, client, entities, random: ChaCha8Rng::seed_from_u64(seed) }
    }

    /// Returns whether the client has had a frame.
    fn step(&mut self, up: Link, down: Link) -> bool {
        self.network.set_links(self.client.local_addr(), up, down);
        self.network.advance(ms(1));
        self.server.update().unwrap();
        while let Some(mut tick) = self.server.next_tick() {
            for (_, mut place) in tick.query_mut::<&mut Place>() {
                place.0 = place.0.map(|it| it + self.random.random_range(-0.5..0.5));
            }
        }
        let is_frame = (self.network.now().as_micros() / 1000).is_multiple_of(16);
        if is_frame {
            self.client.update().unwrap();
        }
        is_frame
    }

    fn median_age(&self) -> Duration {
        let ticks = self.entities.iter().map(|&it| self.client.confirmed_tick(it).unwrap().get());
        let mut ticks = Vec::from_iter(ticks);
        ticks.sort_unstable();
        ms((self.server.tick().get() - ticks[ticks.len() / 2]) * 1000 / 60)
    }

    /// Checks every frame of four seconds, from half a second on.
    #[track_caller]
    fn assert_fresh(&mut self, up: Link, down: Link, down_delay_ms: u64) {
        for time in 0..4000 {
            if self.step(up, down) && time >= 500 {
                let age = self.median_age();
                assert!(age < ms(down_delay_ms + 250), "{age:?} old after {time} ms");
            }
        }
    }
}

#[test]
fn state_is_fresh_soon_after_a_rise_in_delay() {
    for (seed, (up, down)) in (0..).zip([(230, 230), (230, 30), (30, 230), (130, 130), (380, 380)])
    {
        let mut herd = Herd::new(seed, 300);
        (0..4000 + 311 * seed).for_each(|_| _ = herd.step(link(30), link(30)));
        herd.assert_fresh(link(up), link(down), down);
    }
}

#[test]
fn state_is_fresh_soon_after_a_stall() {
    let mobile = |delay_ms| link(delay_ms).jitter(ms(8)).queue(ms(2000));
    for (seed, stall_ms) in (0..).zip([200, 1000, 1000, 2500, 420, 460, 500, 940, 970, 1480]) {
        let mut herd = Herd::new(seed, 300);
        (0..4000 + 311 * seed).for_each(|_| _ = herd.step(mobile(30), mobile(30)));
        for left in (0..stall_ms).rev() {
            herd.step(mobile(30 + left), mobile(30 + left));
        }
        herd.assert_fresh(mobile(30), mobile(30), 30);
    }
}

#[test]
fn a_download_beside_snapshots_gets_the_rest_of_the_link() {
    let mut herd = Herd::new(1, 20);
    (0..1000).for_each(|_| _ = herd.step(link(30), link(30)));
    // Four seconds of the link. Beside live state, the rate takes three more to climb to that.
    herd.server.send(herd.client.id().unwrap(), Channel::ORDERED, vec![0; 5_000_000]).unwrap();
    let has_arrived = (0..7500).any(|_| {
        herd.step(link(30), link(30));
        assert!(herd.median_age() < ms(200));
        matches!(herd.client.poll_event(), Some(ClientEvent::Message(_)))
    });
    assert!(has_arrived);
}
