//! The demo, as `cargo run` starts it.

use std::process::Command;

#[test]
fn a_match_ends_in_agreement() {
    let output =
        Command::new(env!("CARGO_BIN_EXE_arena")).args(["--seconds", "3"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(text.lines().filter(|line| line.contains('%')).count(), 8, "{text}");
    assert!(text.contains("Every client agrees"), "{text}");
}

#[test]
fn a_bot_gathers_gems_alone() {
    let output =
        Command::new(env!("CARGO_BIN_EXE_gather")).args(["--bot", "180"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.starts_with("tick 180: scores [") && !text.contains("[0]"), "{text}{output:?}");
}
