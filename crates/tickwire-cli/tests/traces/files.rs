//! What the commands do with the files that they write.

use std::process::Command;
use std::time::Duration;

use tickwire::snapshot::{Budget, Standing};
use tickwire::{Protocol, Server, ServerBuilder, Wire};

use crate::samples::{self, json_lines};
use crate::support::{fails, succeeds, tickwire};
use crate::{cost, file, play};

#[test]
fn no_command_overwrites_a_file_unless_it_is_forced_to() {
    let (trace, precious) = (file(samples::race(5)), file("precious"));
    for command in ["watch", "record", "schema", "cost"] {
        let server = play(trace.path(), "1");
        let mut run = tickwire(&[command]);
        match command {
            "cost" => run.arg(trace.path()),
            _ => run.arg(server.listening_on().to_string()),
        };
        std::fs::write(&precious, "precious").unwrap();
        fails(run.arg("--out").arg(precious.path()), "exists already");
        assert_eq!(std::fs::read(&precious).unwrap(), b"precious");
        succeeds(run.arg("--force"));
        assert!(!std::fs::read(&precious).unwrap().starts_with(b"precious"), "{command}");
    }
}

#[test]
fn a_trace_may_have_any_id() {
    let trace = concat!(
        r#"{"trace":1,"kinds":{"door":[{"name":"open","type":"bool"}]}}"#,
        "\n",
        r#"{"t":0,"new":{"3221225472":"door","3758096384":"door","4294967295":"door"}}"#,
    );
    let trace_file = file(trace);
    let server = play(trace_file.path(), "1");
    let watched = succeeds(&mut tickwire(&["watch", &server.listening_on().to_string()]));
    assert_eq!(json_lines(&watched), json_lines(trace));
    assert_eq!(cost(trace)["exact"], true);
}

#[derive(Wire)]
struct Noise(Vec<u8>);

/// Serves `watch` for 90 ticks, in each of which every entity changes by so many bytes.
fn watch(
    configure: fn(ServerBuilder) -> ServerBuilder,
    entities: usize,
    bytes: usize,
    run: impl FnOnce(&mut Command) -> String,
) -> String {
    let protocol = Protocol::builder("noise").component::<Noise>().build().unwrap();
    let mut server = configure(Server::builder(protocol)).listen("127.0.0.1:0").unwrap();
    let address = server.local_addr().to_string();
    (0..entities).for_each(|_| _ = server.world_mut().spawn(Noise(Vec::new())));
    let serving = std::thread::spawn(move || {
        let (mut ticks, mut state) = (0, 1_u32);
        while ticks < 90 {
            server.wait().unwrap();
            while server.poll_event().is_some() {}
            let is_served = |client| server.standing(client) != Some(Standing::Loading);
            let is_watched = ticks > 0 || server.clients().any(is_served);
            while let Some(mut tick) = server.next_tick() {
                for (_, mut noise) in tick.query_mut::<&mut Noise>() {
                    let mut byte = || {
                        state = state.wrapping_mul(1_664_525).wrapping_add(1);
                        (state >> 24) as u8
                    };
                    noise.0 = (0..bytes).map(|_| byte()).collect();
                }
                ticks += usize::from(is_watched);
            }
        }
        server.shutdown(Duration::from_secs(1)).unwrap();
    });
    let output = run(&mut tickwire(&["watch", &address]));
    serving.join().unwrap();
    output
}

#[test]
fn an_entity_that_changes_by_more_than_a_datagram_in_each_tick_is_watched() {
    let trace = watch(|server| server, 1, 1500, succeeds);
    assert!(trace.lines().count() > 2, "{trace}");
}

#[test]
fn watching_fails_if_no_tick_was_ever_whole() {
    let starved = |server: ServerBuilder| server.budget(Budget::AtMost(5000));
    watch(starved, 100, 50, |watch| fails(watch, "no tick arrived whole"));
}

#[test]
fn watching_fails_if_the_server_has_no_state() {
    let protocol = Protocol::builder("chat").build().unwrap();
    let mut server = Server::builder(protocol).listen("127.0.0.1:0").unwrap();
    let address = server.local_addr().to_string();
    let serving = std::thread::spawn(move || {
        while server.client_count() == 0 {
            server.wait_for_event(Duration::from_millis(10)).unwrap();
            while server.poll_event().is_some() {}
        }
        server.shutdown(Duration::from_secs(1)).unwrap();
    });
    fails(&mut tickwire(&["watch", &address]), "sent no state");
    serving.join().unwrap();
}
