//! What a hostile peer can put in a batch of calls, which no public call lets a test do.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::record::Head;
use crate::limits::{CALL_BURST, DEFAULT_CALL_RATE, LAST_CALLS};
use crate::sim::Network;
use crate::{Caller, Client, ClientEvent, Entity, Protocol, Reason, Server, ServerEvent, Wire};

#[derive(Wire)]
struct Order(#[wire(range = 1..=5)] u8, Vec<Option<Entity>>);

fn pair(seed: u64) -> (Network, Server, Client) {
    let protocol = Protocol::builder("test")
        .operator("any", Caller::Anyone)
        .operator("theirs", Caller::Server);
    let protocol = protocol.operator("kick", Caller::Host).request::<Order, String>(Caller::Anyone);
    let (protocol, network) = (protocol.build().unwrap(), Network::new(seed));
    let mut server = network.listen(Server::builder(protocol.clone())).unwrap();
    let mut client = network.connect(Client::builder(protocol), server.local_addr()).unwrap();
    while !client.is_connected() {
        run(&network, &mut server, &mut client, 1);
    }
    (network, server, client)
}

/// Returns the events of both, for so many hundredths of a second.
fn run(
    network: &Network,
    server: &mut Server,
    client: &mut Client,
    frames: u32,
) -> (Vec<ServerEvent>, Vec<ClientEvent>) {
    let mut events = (Vec::new(), Vec::new());
    for _ in 0..frames {
        network.advance(std::time::Duration::from_millis(10));
        server.update().unwrap();
        client.update().unwrap();
        events.0.extend(std::iter::from_fn(|| server.poll_event()));
        events.1.extend(std::iter::from_fn(|| client.poll_event()));
    }
    events
}

fn send_raw(client: &mut Client, batch: &[u8]) {
    client.endpoint().connection_mut().send_calls(batch, true).unwrap();
}

fn empty_call(call: usize) -> Vec<u8> {
    let mut batch = Vec::new();
    Head::Call(call).put(&mut batch, &[0]);
    batch
}

#[test]
fn a_client_that_ignores_its_rate_is_held_to_it() {
    let (network, mut server, mut client) = pair(1);
    (0..40).for_each(|_| send_raw(&mut client, &empty_call(0).repeat(100_000)));
    let calls = |events: Vec<ServerEvent>| {
        events.iter().filter(|it| matches!(it, ServerEvent::Call { .. })).count() as u64
    };
    let (rate, in_three_secs) =
        (u64::from(DEFAULT_CALL_RATE), calls(run(&network, &mut server, &mut client, 300).0));
    // The first batch takes a while to arrive.
    let allowed = rate * (3 + CALL_BURST.as_secs());
    assert!((allowed - rate / 2..=allowed).contains(&in_three_secs), "{in_three_secs}");
    let id = client.id().unwrap();
    assert!(server.stats(id).unwrap().received_bytes < 3 << 20);
    drop(client);
    network.advance(std::time::Duration::from_millis(1));
    server.update().unwrap();
    let last = calls(std::iter::from_fn(|| server.poll_event()).collect());
    assert_eq!(last, rate * LAST_CALLS.as_secs());
}

#[test]
fn a_client_cannot_make_the_calls_of_others() {
    let (network, mut server, mut client) = pair(1);
    send_raw(&mut client, &empty_call(2));
    let (events, _) = run(&network, &mut server, &mut client, 10);
    assert!(
        matches!(&events[..], [ServerEvent::Warning(crate::world::Warning::NotHost { call, .. })] if call == "kick")
    );
    send_raw(&mut client, &[empty_call(1), empty_call(0)].concat());
    let (events, _) = run(&network, &mut server, &mut client, 10);
    assert!(
        matches!(events[..], [ServerEvent::Left { reason: Reason::ProtocolViolation(_), .. }]),
        "{events:?}"
    );
}

#[test]
fn random_batches_end_the_connection_or_give_values_in_range() {
    let (mut random, mut calls) = (ChaCha8Rng::seed_from_u64(1), 0);
    for seed in 0..1500 {
        let (network, mut server, mut client) = pair(seed);
        let mut batch = Vec::new();
        for _ in 0..3 {
            let len = random.random_range(0..6);
            batch.extend([random.random_range(0..18), len]);
            batch
                .extend((0..len).map(|_| {
                    random.random::<u8>() & random.random::<u8>() & random.random::<u8>()
                }));
        }
        let (id, patience) = (client.id().unwrap(), std::time::Duration::from_secs(1));
        server.request(id, &Order(1, vec![]), patience).unwrap();
        client.request(&Order(1, vec![]), patience).unwrap();
        match seed % 2 {
            0 => send_raw(&mut client, &batch),
            _ => _ = server.endpoint().connection_mut(id).unwrap().send_calls(&batch, true),
        }
        let (on_server, on_client) = run(&network, &mut server, &mut client, 5);
        let from_client = on_server.iter().filter_map(|it| {
            if let ServerEvent::Call { call, .. } = it { Some(call) } else { None }
        });
        let from_server = on_client
            .iter()
            .filter_map(|it| if let ClientEvent::Call(call) = it { Some(call) } else { None });
        for call in from_client.chain(from_server) {
            assert!(call.get().is_none_or(|Order(level, _)| (1..=5).contains(&level)));
            calls += usize::from(call.args().count() != 1);
        }
    }
    assert!(calls > 10, "hardly any record was a call");
}
