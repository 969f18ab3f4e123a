//! Once a connection is warm, its packets allocate nothing.

use tickwire::sim::Link;
use tickwire::{Channel, Client, ClientEvent, Server, ServerEvent};

use crate::game::*;

/// The heap memory that dropping a value gives back.
pub fn held_by<T>(value: T) -> usize {
    (-allocation_counter::measure(|| drop(value)).bytes_current) as usize
}

const CHANNELS: [Channel; 4] =
    [Channel::UNRELIABLE, Channel::SEQUENCED, Channel::UNORDERED, Channel::ORDERED];
const FRAMES: usize = 1000;

/// A message on each kind of channel, both ways. Returns how many messages came in.
fn frame(server: &mut Server, client: &mut Client) -> usize {
    server.update().unwrap();
    client.update().unwrap();
    let up = std::iter::from_fn(|| server.poll_event());
    let up = up.filter(|event| matches!(event, ServerEvent::Message { .. })).count();
    let down = std::iter::from_fn(|| client.poll_event());
    let down = down.filter(|event| matches!(event, ClientEvent::Message(_))).count();
    for channel in CHANNELS {
        server.broadcast(channel, [1; 200]).unwrap();
        client.send(channel, [2; 24]).unwrap();
    }
    server.flush();
    client.flush();
    up + down
}

/// The allocations in `FRAMES` frames, after a warm-up. `pause` passes the time between two.
fn allocations(server: &mut Server, client: &mut Client, pause: impl Fn()) -> u64 {
    let mut play = || (0..FRAMES).map(|_| (frame(server, client), pause()).0).sum::<usize>();
    // Long enough for the smallest messages to fill a block of the receiver's memory twice.
    play();
    let mut messages = 0;
    let counted = allocation_counter::measure(|| messages = play());
    assert!(messages > 7 * FRAMES, "only {messages} messages came in");
    counted.count_total
}

#[test]
fn packets_on_a_clean_link_allocate_nothing() {
    let mut game = Game::pair(1, distant());
    let (server, client) = (&mut game.server, &mut game.players[0].client);
    assert_eq!(allocations(server, client, || game.network.advance(FRAME)), 0);
}

/// A reliable message that waits for a lost one is copied, and the queues grow now and then.
#[test]
fn packets_on_a_lossy_link_seldom_allocate() {
    let mut game = Game::pair(1, distant().loss(0.05));
    let (server, client) = (&mut game.server, &mut game.players[0].client);
    let count = allocations(server, client, || game.network.advance(FRAME));
    assert!(count < FRAMES as u64 / 10, "{count} allocations for {} packets", 2 * FRAMES);
}

#[test]
fn a_download_allocates_far_less_often_than_it_sends() {
    let mut game = Game::pair(1, Link::new().delay(ms(10)).rate(20_000_000));
    let download = |game: &mut Game| {
        game.server.send(game.id(0), LOW, vec![0; 10 << 20]).unwrap();
        game.run(secs(8));
    };
    download(&mut game);
    let count = allocation_counter::measure(|| download(&mut game)).count_total;
    assert_eq!(game.players[0].messages(LOW).len(), 2);
    assert!(count < 200, "{count} allocations for 9,000 packets");
}

/// Real time is uneven, so a queue may still meet its longest.
#[cfg(feature = "net")]
#[test]
fn real_sockets_allocate_nothing_per_packet() {
    let mut server = server().listen("127.0.0.1:0").unwrap();
    let mut client = client().connect(server.local_addr()).unwrap();
    crate::sockets::serve(&mut server, &mut client, |_, client| client.is_connected());
    let count = allocations(&mut server, &mut client, || std::thread::sleep(ms(1)));
    assert!(count < 30, "{count} allocations for {} packets", 2 * FRAMES);
}
