//! A host and its guests on loopback.

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use tickwire::ClientState;
use tickwire::lockstep::SessionEvent;
use tickwire::transport::StatusQuery;

use crate::game::*;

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
    run_until(&mut machines, |it| {
        it.session.state() == ClientState::Disconnected && it.idle_run.0 > 3
    });
    assert_eq!(machines[3].ending(), "wrong password");
    for machine in &machines[..3] {
        assert_eq!(
            (machine.ending(), &machine.field),
            ("the server closed".into(), &machines[0].field)
        );
    }
    machines[0].session.shutdown().unwrap();
}

/// Stands between a host and one guest, and can lose all that the host sends.
struct Gate {
    socket: UdpSocket,
    host: SocketAddr,
    guest: Option<SocketAddr>,
}

impl Gate {
    fn to(host: SocketAddr) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        Self { socket, host, guest: None }
    }

    fn pass(&mut self, is_open: bool) {
        let mut datagram = [0; 2_048];
        while let Ok((len, from)) = self.socket.recv_from(&mut datagram) {
            let to = if from == self.host {
                self.guest.filter(|_| is_open)
            } else {
                self.guest = Some(from);
                Some(self.host)
            };
            to.into_iter().for_each(|to| _ = self.socket.send_to(&datagram[..len], to));
        }
    }
}

#[test]
fn a_host_has_not_ended_until_its_guests_have_the_last_ticks() {
    let mut host = Machine::new(builder().start_with(2).host("127.0.0.1:0").unwrap());
    let mut gate = Gate::to(host.session.local_addr());
    let mut guest = Machine::new(builder().connect(gate.socket.local_addr().unwrap()).unwrap());
    let start = Instant::now();
    let mut run = |machines: &mut [&mut Machine], is_open| {
        assert!(start.elapsed() < Duration::from_secs(90));
        machines.iter_mut().for_each(|it| it.run_frame());
        gate.pass(is_open);
        std::thread::sleep(ms(2));
    };
    let has_ended = |it: &Machine| {
        it.session.state() == ClientState::Disconnected
            || matches!(it.events.last(), Some(SessionEvent::Disconnected(_)))
    };
    while guest.session.tick().get() < 10 {
        run(&mut [&mut host, &mut guest], true);
    }
    while host.session.tick().get() < guest.session.tick().get() + 8 {
        run(&mut [&mut host, &mut guest], false);
    }
    host.session.disconnect();
    let mut frames = 0;
    while !has_ended(&host) {
        frames += u32::from(host.session.reason().is_some());
        run(&mut [&mut host, &mut guest], frames > 10);
    }
    assert_eq!(
        (host.ending(), host.session.state()),
        ("the server closed".into(), ClientState::Disconnected)
    );
    let last = (host.session.tick(), host.field.clone());
    drop(host);
    while !has_ended(&guest) {
        run(&mut [&mut guest], true);
    }
    assert_eq!((guest.session.tick(), guest.field), last);
}

#[test]
fn a_host_whose_game_stalls_beyond_the_timeout_keeps_its_match() {
    let impatient = || builder().start_with(2).timeout(ms(2_000));
    let mut host = Machine::new(impatient().host("127.0.0.1:0").unwrap());
    let mut guest = Machine::new(impatient().connect(host.session.local_addr()).unwrap());
    let start = Instant::now();
    let mut run_to = |tick, host_runs| {
        while guest.session.tick().get() < tick || host_runs && host.session.tick().get() < tick {
            assert!(start.elapsed() < Duration::from_secs(90));
            assert_eq!([host.session.reason(), guest.session.reason()], [None; 2]);
            if host_runs {
                host.run_frame();
            }
            guest.run_frame();
            std::thread::sleep(ms(4));
        }
    };
    run_to(30, true);
    run_to(240, false);
    run_to(300, true);
    assert_eq!(guest.field.units.len(), 2);
}
