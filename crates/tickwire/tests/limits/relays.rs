//! What a relay takes and keeps, and the size of a saved state.

use std::error::Error;
use std::net::SocketAddr;

use tickwire::lockstep::{Relay, RelayEvent, State};
use tickwire::sim::Network;

use crate::game::*;
use crate::table::*;

/// Only its size matters.
#[derive(Default)]
struct Bulk(usize);

impl State for Bulk {
    fn save(&self) -> Option<Vec<u8>> {
        Some(vec![0; self.0])
    }

    fn load(&mut self, saved: &[u8]) -> Result<(), Box<dyn Error>> {
        self.0 = saved.len();
        Ok(())
    }

    fn checksum(&self) -> Option<u64> {
        Some(0)
    }
}

#[test]
fn one_address_opens_32_rooms_by_default() {
    let mut table: Table = Table::new(Relay::builder());
    let mut open = |port| {
        let socket = table.network.bind(SocketAddr::from(([10, 9, 9, 9], port))).unwrap();
        let (machine, relay) = (table.network.machine(), table.relay.local_addr());
        table.adopt(session().new_room().connect_on(socket, machine, relay).unwrap());
        table.outcome()
    };
    (1..=32).for_each(|port| open(port).unwrap());
    assert_refused(open(33), "this address has opened 32 rooms, which is the limit");
    table.join(session().new_room());
}

#[test]
fn a_relay_takes_as_many_machines_as_it_is_set_to() {
    let mut table: Table = Table::new(Relay::builder().max_clients(2));
    (0..2).for_each(|_| table.join(session().new_room()));
    assert_refused(table.try_join(session().new_room()), "full");
}

#[test]
#[ignore = "takes long, for 4,097 handshakes"]
fn a_relay_takes_4096_machines_by_default_and_keeps_4096_unread_events() {
    let mut table: Table = Table::new(Relay::builder().max_rooms(5000));
    for _ in 0..4096 {
        let session = session().new_room().timeout(secs(60));
        table.adopt(table.network.session(session, table.relay.local_addr()).unwrap());
    }
    table.frame = ms(30);
    table.run_until(secs(30), |table| table.relay.client_count() == 4096);
    assert_refused(table.try_join(session().new_room()), "full");
    table.machines.pop();
    table.run_until(secs(1), |table| table.relay.rooms().count() == 4095);
    let events = Vec::from_iter(std::iter::from_fn(|| table.relay.poll_event()));
    assert!(events.len() == 4096 && matches!(events[4095], RelayEvent::RoomOpened(_)));
}

#[test]
fn a_relay_can_be_set_to_1000_ticks_a_second() {
    let mut table: Table = Table::new(Relay::builder().max_tick_rate(u32::MAX));
    assert_refused(table.try_join(session().tick_rate(1001)), "must be from 1 to 1000");
    table.join(session().tick_rate(1000).start_with(1));
    table.run(secs(2));
    let before = table.session().tick().get();
    table.run(secs(2));
    assert!((table.session().tick().get() - before).abs_diff(2000) <= 20);
}

#[test]
fn a_machine_that_keeps_above_the_rate_of_inputs_is_removed() {
    // Inputs of 70 bytes that all change take 82 on the tape.
    for (rate, is_removed) in [(820, false), (700, true)] {
        let mut table = Table::<[u8; 70]>::new(Relay::builder().max_input_rate(rate));
        table.join(session().tick_rate(10).start_with(1));
        table.frame = ms(50);
        for frame in 0..2400 {
            table.session().set_input(&[frame as u8; 70]).unwrap();
            table.step();
        }
        let words = format!("kicked: the relay takes {rate} bytes of inputs a second at most");
        assert_eq!(table.session().reason().map(|it| it.to_string()), is_removed.then_some(words));
    }
}

#[test]
fn the_history_can_be_set_up_to_64_mib_and_a_state_up_to_512() {
    let (network, relay) = (Network::new(1), Relay::builder);
    network.relay(relay().max_history_bytes(64 * MIB).max_state_bytes(512 * MIB)).unwrap();
    assert_refused(network.relay(relay().max_history_bytes(64 * MIB + 1)), "limit is 67108864");
    assert_refused(network.relay(relay().max_state_bytes(512 * MIB + 1)), "limit is 536870912");
}

#[test]
fn a_newcomer_starts_from_a_state_up_to_the_limit_and_otherwise_replays() {
    for (relay, limit) in [(Relay::builder(), 16 * MIB), (Relay::builder().max_state_bytes(99), 99)]
    {
        for size in [limit, limit + 1] {
            let mut table = Table::<u8, Bulk>::new(relay.clone());
            // Names travel with a state, and must not count against it.
            let crowd = session().max_players(17).local_players(16).name("n".repeat(64));
            table.join(crowd.start_with(16));
            table.machines[0].state = Bulk(size);
            table.run(secs(6));
            table.join(session());
            table.run_until(secs(60), |table| !table.machines[1].turns.is_empty());
            let (warning, newcomer) = (table.machines[0].warnings(), &table.machines[1]);
            if size == limit {
                assert_eq!((&*warning, newcomer.state.0), ("", size));
            } else {
                assert!(newcomer.turns[0].is_first());
                assert_says(warning, &format!("{size} bytes, and the relay's limit is {limit}"));
            }
        }
    }
}

#[test]
#[ignore = "takes a gigabyte"]
fn a_recording_takes_a_saved_state_of_up_to_256_mib() {
    // The players go in the same block.
    for size in [256 * MIB - KIB, 256 * MIB] {
        let mut table = Table::<u8, Bulk>::new(Relay::builder());
        table.join(session().start_with(1));
        table.run(secs(1));
        let file = tempfile::NamedTempFile::new().unwrap();
        table.machines[0].state = Bulk(size);
        table.session().record(file.reopen().unwrap());
        table.run(secs(1));
        table.session().stop_recording().unwrap();
        if size == 256 * MIB {
            assert_says(table.machines[0].warnings(), "a saved state, is over 268435456 bytes");
        } else {
            let mut replay = tickwire::lockstep::Replay::<u8, Bulk>::open(file).unwrap();
            let mut state = Bulk(0);
            assert!(replay.next_tick(&mut state).unwrap().is_some() && state.0 == size);
        }
    }
}
