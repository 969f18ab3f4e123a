//! What a lockstep room and its sessions can hold.

use tickwire::lockstep::{Button, Input, Pad, Relay, SessionError, SessionEvent};
use tickwire::sim::Link;
use tickwire::{Warning, Wire};

use crate::game::*;
use crate::table::*;

#[test]
fn a_room_has_16_players_and_16_spectators_by_default() {
    let mut table: Table = Table::new(Relay::builder());
    assert_refused(table.try_join(session().local_players(17)), "is 17, and the limit is 16");
    table.join(session().local_players(16));
    (0..16).for_each(|_| table.join(session().spectator()));
    assert_refused(table.try_join(session()), "full");
    assert_refused(table.try_join(session().spectator()), "full");
}

#[test]
fn a_room_has_255_players_at_most() {
    let (mut table, name): (Table, _) = (Table::new(Relay::builder()), "n".repeat(64));
    for players in [16; 15].into_iter().chain([15]) {
        table.join(session().max_players(255).start_with(255).local_players(players).name(&name));
    }
    assert_refused(table.try_join(session()), "full");
    table.machines[15].session.set_input_of(14, &7).unwrap();
    table.run(secs(2));
    let players = table.machines[0].turns.last().unwrap().players();
    assert_eq!((players.len(), *players[254].input()), (255, 7));
}

#[test]
fn a_rooms_code_and_a_builds_id_hold_64_bytes() {
    let mut table: Table = Table::new(Relay::builder());
    let (longest, over) = ("X".repeat(64), "X".repeat(65));
    table.join(session().open_room(&longest).build_id(&longest));
    assert_eq!(table.session().lobby().room(), longest);
    assert_refused(table.try_join(session().open_room(&over)), "65 bytes, and the limit is 64");
    assert_refused(table.try_join(session().build_id(&over)), "65 bytes, and the limit is 64");
}

#[test]
fn an_input_packs_to_512_bytes_and_its_lists_hold_32_kib() {
    fn try_input<I: tickwire::Wire + PartialEq>(largest: I, over: I, words: &str) {
        let mut table = Table::<I>::new(Relay::builder());
        table.join(session().start_with(1));
        table.session().set_input(&largest).unwrap();
        assert_refused(table.session().set_input(&over), words);
        table.run(secs(1));
        assert!(*table.machines[0].turns.last().unwrap().players()[0].input() == largest);
    }
    try_input(packed(512), packed(513), "513 bytes packed, and the limit is 512");
    let words = "32832 bytes of lists, and the limit is 32768";
    try_input(vec![Hollow::None; 512], vec![None; 513], words);
}

#[test]
fn a_session_runs_128_ticks_ahead_or_behind() {
    let mut table = Table::<u8, u8>::new(Relay::builder());
    let playing = || session().new_room().tick_rate(100).start_with(1);
    assert_refused(table.try_join(playing().rollback(129)), "is 129, and the limit is 128");
    assert_refused(table.try_join(playing().least_delay(129)), "is 129, and the limit is 128");
    table.join(playing().rollback(128));
    table.join(playing().least_delay(128));
    table.run(secs(5));
    table.network.set_link(table.machines[0].session.local_addr(), Link::dead());
    table.run(secs(3));
    assert_eq!(table.session().stats().predicted_ticks, 128);
    let delay = table.machines[1].session.stats().delay_ticks;
    assert!((128..=132).contains(&delay), "{delay}");
}

#[test]
fn a_session_counts_waiting_presses_and_warns_once_each_time_that_they_overflow() {
    #[derive(Wire, Default, Clone)]
    struct Order(#[wire(press)] u8);

    fn check<I: Input>(down: I, up: I) {
        let mut table = Table::<I>::new(Relay::builder());
        table.join(session().start_with(1));
        table.run(secs(1));
        for (presses, warnings) in [(2048, 0), (2049, 1), (3000, 2)] {
            for input in [&down, &up].repeat(presses) {
                table.session().set_input(input).unwrap();
            }
            assert_eq!(table.session().stats().waiting_presses, 2048);
            table.run(secs(150));
            assert_eq!(table.session().stats().waiting_presses, 0);
            let events = table.machines[0].events.iter();
            let drops =
                events.filter(|it| matches!(it, SessionEvent::Warning(Warning::PressDropped)));
            assert_eq!(drops.count(), warnings);
        }
    }
    check(Order(1), Order(0));
    check(Pad::default().with(Button::key(7), true), Pad::default());
}

#[test]
fn inputs_lead_by_two_seconds_or_by_16_ticks() {
    for (rate, lead) in [(30, 60), (9, 18), (4, 16)] {
        let mut table = Table::<u8, u8>::new(Relay::builder());
        table.join(session().tick_rate(rate).start_with(1).rollback(128));
        table.run(secs(5));
        table.network.set_link(table.machines[0].session.local_addr(), Link::dead());
        table.run(secs(8));
        assert_eq!(table.session().stats().predicted_ticks, lead, "{rate}");
    }
}

#[test]
fn a_desync_that_is_heard_of_within_ten_seconds_has_its_field() {
    #[derive(Wire, Default, Clone)]
    struct Purse {
        gold: u8,
    }

    for (silence, field) in [(8, Some("gold")), (11, None)] {
        let mut table = Table::<u8, Purse>::new(Relay::builder().timeout(secs(60)));
        (0..2).for_each(|_| table.join(session().tick_rate(10).start_with(2).timeout(secs(60))));
        table.run(secs(2));
        let odd = table.machines[1].session.local_addr();
        table.network.set_links(odd, Link::dead(), Link::new());
        table.machines[1].state.gold = 1;
        table.run(secs(silence));
        table.network.set_link(odd, Link::new());
        table.run(secs(20));
        let desync = table.machines[0].events.iter().find_map(|event| match event {
            SessionEvent::Desync(desync) => Some(desync),
            _ => None,
        });
        assert_eq!(desync.unwrap().field.as_deref(), field, "{silence} s");
    }
}

#[test]
fn a_tick_waits_a_minute_at_most_for_an_input() {
    let mut table: Table = Table::new(Relay::builder().timeout(secs(100)));
    let patient = |wait| session().tick_rate(10).start_with(2).max_wait(wait);
    assert_refused(table.try_join(patient(ms(60_001))), "60001, and the limit is 60000");
    (0..2).for_each(|_| table.join(patient(secs(60))));
    table.run(secs(2));
    table.network.set_link(table.machines[1].session.local_addr(), Link::dead());
    table.run(secs(1));
    let held_at = table.session().tick();
    table.run(ms(58_900));
    assert_eq!(table.session().tick(), held_at);
    table.run(secs(1));
    assert!(table.machines[0].turns.last().unwrap().players()[1].is_missing());
}

#[test]
fn the_settings_take_1_mib_with_the_types() {
    let mut table: Table = Table::new(Relay::builder().max_state_bytes(0));
    table.join(session());
    // The description of a `u8` as the input takes so much.
    let [largest, over] = [0, 1].map(|more| packed(MIB - 24 + more));
    assert_refused(table.session().start(&over), "is 1048577, and the limit is 1048576");
    table.session().start(&largest).unwrap();
    table.run_until(secs(20), |table| !table.machines[0].turns.is_empty());
    assert!(table.machines[0].turns[0].settings() == Ok(largest));
}

#[test]
fn a_session_sends_ten_messages_of_4_kib_a_second_and_twenty_at_once() {
    let mut table: Table = Table::new(Relay::builder());
    table.join(session());
    table.run(secs(3));
    assert_refused(table.session().send_message([1; 4097]), "is 4097, and the limit is 4096");
    for burst in [20, 10] {
        (0..burst).for_each(|_| table.session().send_message([1; 4096]).unwrap());
        assert_eq!(table.session().send_message(""), Err(SessionError::TooFast));
        table.run(secs(1));
    }
    assert_says(SessionError::TooFast, "10 messages");
    let is_whole = |it: &&SessionEvent| matches!(it, SessionEvent::Message { bytes, .. } if *bytes == [1; 4096]);
    assert_eq!(table.machines[0].events.iter().filter(is_whole).count(), 30);
}

#[test]
fn a_session_keeps_4096_unread_events_and_its_last() {
    let mut table: Table = Table::new(Relay::builder());
    table.join(session());
    table.run(secs(1));
    let mut session = table.machines.remove(0).session;
    table.frame = ms(100);
    for number in 0..4100_u32 {
        match number {
            ..4097 => session.send_message(number.to_le_bytes()).unwrap(),
            4099 => table.relay.begin_shutdown(secs(1)),
            _ => {}
        }
        session.update().unwrap();
        table.step();
    }
    session.update().unwrap();
    let events = Vec::from_iter(std::iter::from_fn(|| session.poll_event()));
    let [SessionEvent::Message { bytes, .. }, SessionEvent::Disconnected(_)] = &events[4095..]
    else {
        panic!("{:?}", &events[4095..]);
    };
    assert_eq!(*bytes, 4095_u32.to_le_bytes());
}
