//! A host and its guests on loopback.

use std::time::{Duration, Instant};

use tickwire::transport::StatusQuery;

use crate::harness::*;

#[test]
fn a_host_and_two_guests_end_at_the_same_tick() {
    let host = builder()
        .name("Ann")
        .password("secret")
        .max_players(3)
        .start_with(3)
        .host("127.0.0.1:0")
        .unwrap();
    let address = host.local_addr();
    let guest =
        |rollback| builder().password("secret").rollback(rollback).connect(address).unwrap();
    let mut machines =
        [host, guest(0), guest(4), builder().connect(address).unwrap()].map(Machine::new);
    let start = Instant::now();
    let run_until = |machines: &mut [Machine], done: fn(&Machine) -> bool| {
        while !machines.iter().take(3).all(done) {
            assert!(start.elapsed() < Duration::from_secs(90));
            machines.iter_mut().for_each(Machine::run_frame);
            std::thread::sleep(ms(4));
        }
    };
    run_until(&mut machines, |it| it.session.confirmed_tick().get() > 60);
    let status = StatusQuery::to(address).unwrap().wait(Duration::from_secs(60)).unwrap();
    assert_eq!(
        (&*status.game, &*status.name, status.players, status.max_players, status.is_relay),
        ("test", "Ann", 3, 3, true)
    );
    assert!(!machines[0].session.lobby().players()[1].name.starts_with("Player"));

    machines[0].session.disconnect();
    run_until(&mut machines, |it| it.session.reason().is_some() && it.idle_run.0 > 3);
    assert_eq!(machines[3].ending(), "wrong password");
    for machine in &machines[..3] {
        assert_eq!(
            (machine.ending(), &machine.field),
            ("the server closed".into(), &machines[0].field)
        );
    }
    machines[0].session.shutdown().unwrap();
}
