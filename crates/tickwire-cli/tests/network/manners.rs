//! What every command shares: help, completions, closed pipes and signals.

use std::process::Stdio;
use std::time::{Duration, Instant};

use tickwire::Reason;
use tickwire::lockstep::Session;

use crate::support::{PATIENCE, Running, interrupt, succeeds, tickwire};

#[test]
fn every_command_has_an_example_and_is_completed() {
    let help = succeeds(&mut tickwire(&["--help"]));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = Vec::from_iter(listed.map_while(|line| line.split_whitespace().next()));
    assert!(commands.len() > 12, "{help}");
    let script = succeeds(&mut tickwire(&["completions", "fish"]));
    for command in commands.into_iter().filter(|&it| it != "help") {
        assert!(succeeds(&mut tickwire(&[command, "--help"])).contains("\nExample"), "{command}");
        assert!(script.contains(&format!("-a \"{command}\"")), "{command}");
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_no_panic() {
    let closed = || std::io::pipe().unwrap().1;
    let output =
        tickwire(&["completions", "zsh"]).stdout(closed()).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    assert_eq!(tickwire(&["cost", "missing"]).stderr(closed()).status().unwrap().code(), Some(1));
}

#[cfg(unix)]
#[test]
fn an_interrupted_watch_leaves_a_whole_file_and_play_ends_too() {
    let folder = tempfile::tempdir().unwrap();
    let [trace, out] = ["in", "out.zst"].map(|name| folder.path().join(name));
    std::fs::write(&trace, "{\"trace\":1,\"kinds\":{}}\n{\"t\":0}\n{\"t\":9000000}").unwrap();
    let mut player = Running::start(tickwire(&["play", "--listen", "127.0.0.1:0"]).arg(trace));
    let address = player.listening_on().to_string();
    let (mut watcher, start) =
        (Running::start(tickwire(&["watch", &address, "--out"]).arg(&out)), Instant::now());
    while !out.exists() {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(10));
    }
    for process in [&mut watcher, &mut player] {
        interrupt(process);
        assert!(process.child.wait().unwrap().success());
    }
    assert!(
        zstd::decode_all(&std::fs::read(out).unwrap()[..]).unwrap().starts_with(b"{\"trace\":1")
    );
}

#[cfg(unix)]
#[test]
fn a_draining_relay_fills_its_rooms_opens_none_and_stops_with_the_last() {
    let mut relay =
        Running::start(&mut tickwire(&["relay", "--listen", "127.0.0.1:0", "--drain", "1h"]));
    let (address, start) = (relay.listening_on(), Instant::now());
    let enter = |room: &str| {
        let mut session = Session::<u8>::builder("game").open_room(room).connect(address).unwrap();
        while session.lobby().players().is_empty() && session.reason().is_none() {
            assert!(start.elapsed() < PATIENCE);
            session.wait().unwrap();
        }
        session
    };
    let first = enter("old");
    interrupt(&relay);
    relay.wait_for_note("draining");
    assert_eq!(enter("new").reason(), Some(&Reason::Draining));
    assert_eq!(enter("old").reason(), None);
    drop(first);
    assert!(relay.child.wait().unwrap().success());
}
