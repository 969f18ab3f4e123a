//! A bad trace gets an error with its line and its field.

use crate::support::{fails, tickwire};
use crate::{file, play};

const START: &str = concat!(
    r#"{"trace":1,"kinds":{"ship":[{"name":"hull","type":"u7"},{"name":"x","type":"f32"}]}}"#,
    "\n\n",
    r#"{"t":5,"new":{"1":"ship"}}"#,
    "\n",
);

fn refuse(trace: impl AsRef<[u8]>, cause: &str) {
    let error = fails(tickwire(&["cost"]).arg(file(trace).path()), cause);
    assert!(!error.trim_end().contains(char::is_control), "{error:?}");
}

#[test]
fn a_bad_line_is_named_with_its_field() {
    for (line, cause) in [
        (
            r#"{"t":6,"set":{"1":{"hull":128}}}"#,
            "`set`, entity 1: field `hull`: expected a whole number from 0 to 127, found 128",
        ),
        (
            r#"{"t":6,"set":{"1":{"x":1e60}}}"#,
            "`set`, entity 1: field `x`: expected a number that fits an f32",
        ),
        (
            r#"{"t":6,"set":{"1":{"\u001b[2J":1}}}"#,
            "`set`, entity 1: there is no field `\\u{1b}[2J`",
        ),
        (r#"{"t":6,"set":{"2":{}}}"#, "`set`, entity 2: there is no such entity"),
        (r#"{"t":6,"new":{"1":"ship"}}"#, "`new`, entity 1: it exists already"),
        (r#"{"t":6,"new":{"2":"boat"}}"#, "`new`, entity 2: there is no kind `boat`"),
        (r#"{"t":6,"new":{"4294967296":"ship"}}"#, "`new`: expected an id"),
        (r#"{"t":6,"del":[9]}"#, "`del`: there is no entity 9"),
        (r#"{"t":4}"#, "`t` falls from 5 to 4"),
        (r#"{"base":1}"#, "`t` is missing"),
        (r#"{"t":6,"base":-1}"#, "`base`: expected a whole number"),
        (r#"{"t":6,"set":"#, "column 13"),
    ] {
        refuse(format!("{START}{line}\n"), &format!("line 4: {cause}"));
    }
}

#[test]
fn a_file_that_is_no_trace_is_refused() {
    refuse("", "is empty");
    refuse("x,y\n1,2\n", "this is no trace");
    refuse(START.replace(":1,\"kinds", ":2,\"kinds"), "the trace has version 2");
    refuse(START.replace("u7", "int"), "line 1: kind `ship`: field `hull`: `int` is no type");
    refuse(b"\xff\xfe{\0", "UTF-16");
    let compressed = zstd::encode_all(crate::samples::race(200).as_bytes(), 0).unwrap();
    refuse(&compressed[..compressed.len() - 9], "damaged or cut short");
    fails(&mut tickwire(&["cost", "no-such-file"]), "cannot read no-such-file");
}

#[test]
fn a_trace_that_breaks_off_fails_both_play_and_watch() {
    let trace = file(format!("{START}{{\"t\":9}}\nrubbish\n"));
    let mut player = play(trace.path(), "1");
    fails(
        &mut tickwire(&["watch", &player.listening_on().to_string()]),
        "was not played to its end",
    );
    assert!(!player.child.wait().unwrap().success());
}
