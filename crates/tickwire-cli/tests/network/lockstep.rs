//! `tickwire relay` and `tickwire record`, with `play` and `cost` on what that writes.

use std::fs::File;
use std::time::{Duration, Instant};

use tickwire::lockstep::{Replay, Session};
use tickwire::{Protocol, Server, Wire};

use crate::support::{PATIENCE, Running, fails, succeeds, tickwire};

#[cfg(unix)]
#[test]
fn a_relay_and_a_recorder_keep_a_match_and_stop_cleanly() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let mut relay = Running::start(&mut tickwire(&[
        "relay",
        "--listen",
        "127.0.0.1:0",
        "--record",
        &path("all"),
    ]));
    let (address, start) = (relay.listening_on().to_string(), Instant::now());
    let mut session = Session::<u8, u64>::builder("sums")
        .open_room("../r")
        .start_with(1)
        .connect(&address)
        .unwrap();
    let mut total = 0;
    let mut play_until = |done: &dyn Fn(&Session<u8, u64>) -> bool| {
        while !done(&session) {
            assert!(start.elapsed() < PATIENCE);
            session.wait().unwrap();
            session.set_input(&(session.tick().get() as u8)).unwrap();
            while let Some(turn) = session.next_tick(&mut total) {
                total += u64::from(*turn.players()[0].input());
            }
            while session.poll_event().is_some() {}
        }
    };
    play_until(&|session| session.tick().get() > 20);
    fails(&mut tickwire(&["record", &address, "--out", &path("none")]), "there is no room");
    let mut recorder = Running::start(&mut tickwire(&[
        "record",
        &address,
        "--room",
        "../r",
        "--out",
        &path("own"),
    ]));
    play_until(&|_| std::fs::exists(path("own")).unwrap());
    succeeds(std::process::Command::new("kill").arg(relay.child.id().to_string()));
    play_until(&|session| session.reason().is_some() && session.stats().behind_ticks == 0);
    assert!(relay.child.wait().unwrap().success() && recorder.child.wait().unwrap().success());

    let relays = std::fs::read_dir(path("all")).unwrap().next().unwrap().unwrap().path();
    for file in [relays, path("own").into()] {
        let (mut replay, mut replayed) =
            (Replay::<u8, u64>::open(File::open(file).unwrap()).unwrap(), 0);
        while let Some(turn) = replay.next_tick(&mut replayed).unwrap() {
            replayed += u64::from(*turn.players()[0].input());
        }
        assert!(replay.is_finished() && replayed == total && total > 0);
    }
    fails(&mut tickwire(&["cost", &path("own")]), "lockstep match");
    fails(&mut tickwire(&["record", &address, "--out", &path("own")]), "exists already");
}

#[test]
fn a_snapshot_game_is_recorded_measured_and_played() {
    #[derive(Wire)]
    struct Count {
        ticks: u32,
        #[wire(owner_only)]
        secret: u8,
    }
    let folder = tempfile::tempdir().unwrap();
    let [theirs, own] =
        ["theirs", "own"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let protocol = Protocol::builder("count").component::<Count>().build().unwrap();
    let mut server = Server::builder(protocol).listen("127.0.0.1:0").unwrap();
    server.record(File::create(&own).unwrap());
    let mut recorder = Running::start(&mut tickwire(&[
        "record",
        &server.local_addr().to_string(),
        "--out",
        &theirs,
    ]));
    let (counter, start) = (server.world_mut().spawn(()), Instant::now());
    let mut ticks = 0;
    while ticks < 40 {
        assert!(start.elapsed() < PATIENCE);
        server.wait().unwrap();
        while let Some(mut tick) = server.next_tick() {
            ticks += u32::from(std::fs::exists(&theirs).unwrap() && ticks < 40);
            tick.insert(counter, Count { ticks, secret: 5 }).unwrap();
        }
    }
    while server
        .clients()
        .any(|it| server.standing(it) != Some(tickwire::snapshot::Standing::Current))
    {
        server.wait_for_event(Duration::from_millis(5)).unwrap();
    }
    server.shutdown(Duration::from_secs(5)).unwrap();
    server.stop_recording().unwrap();
    assert!(recorder.child.wait().unwrap().success());

    for file in [theirs, own] {
        let cost: serde_json::Value =
            serde_json::from_str(&succeeds(&mut tickwire(&["cost", &file, "--json"]))).unwrap();
        assert!(cost["exact"] == true && cost["snapshots"].as_u64() > Some(2), "{cost}");
        let player = Running::start(&mut tickwire(&[
            "play",
            &file,
            "--listen",
            "127.0.0.1:0",
            "--speed",
            "20",
        ]));
        let trace = succeeds(&mut tickwire(&["watch", &player.listening_on().to_string()]));
        assert!(trace.contains(r#""ticks":40"#) && !trace.contains(r#""secret":5"#), "{trace}");
    }
}
