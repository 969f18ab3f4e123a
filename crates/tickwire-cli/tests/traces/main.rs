//! `play`, `watch` and `cost`, as real processes.

mod files;
mod limits;
mod mistakes;
mod page;
mod samples;
#[allow(dead_code)]
#[path = "../network/support.rs"]
mod support;

use std::io::Write;
use std::path::Path;

use serde_json::Value as Json;
use tempfile::NamedTempFile;

use self::samples::json_lines;
use self::support::{Running, succeeds, tickwire};

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

fn cost(trace: impl AsRef<[u8]>) -> Json {
    let report = succeeds(tickwire(&["cost", "--json"]).arg(file(trace).path()));
    serde_json::from_str(&report).unwrap()
}

fn play(trace: &Path, speed: &str) -> Running {
    Running::start(tickwire(&["play", "--listen", "127.0.0.1:0", "--speed", speed]).arg(trace))
}

/// The samples say nothing twice, so what `watch` writes is the same JSON.
#[test]
fn a_trace_comes_out_of_play_and_watch_as_it_went_in() {
    for trace in [samples::EVERY_TYPE.to_owned(), samples::race(400)] {
        let trace_file = file(&trace);
        let mut player = play(trace_file.path(), "50");
        let watched = succeeds(&mut tickwire(&["watch", &player.listening_on().to_string()]));
        assert!(player.child.wait().unwrap().success());
        assert_eq!(json_lines(&watched), json_lines(&trace));
        assert_eq!(cost(&trace)["exact"], true);
    }
}

#[test]
fn through_a_bad_network_lines_may_be_missing_but_never_the_last() {
    let (trace, folder) = (samples::race(300), tempfile::tempdir().unwrap());
    let (trace_file, out) = (file(&trace), folder.path().join("watched.jsonl.zst"));
    let mut player = play(trace_file.path(), "10");
    let to = player.listening_on().to_string();
    let proxy = Running::start(&mut tickwire(&[
        "proxy",
        "--listen",
        "127.0.0.1:0",
        "--to",
        &to,
        "--loss",
        "20%",
    ]));
    succeeds(tickwire(&["watch", &proxy.listening_on().to_string(), "--out"]).arg(&out));
    assert!(player.child.wait().unwrap().success());

    let watched = zstd::decode_all(std::fs::File::open(out).unwrap()).unwrap();
    let [sent, got] =
        [trace.as_bytes(), &watched].map(|text| samples::states(str::from_utf8(text).unwrap()));
    assert!(got.len() > 100 && got.len() < sent.len(), "{} lines", got.len());
    assert!(got.iter().all(|state| sent.contains(state)) && got.last() == sent.last());
}

#[test]
fn cost_accounts_for_every_byte_and_heeds_the_acknowledgements() {
    let race = samples::race(600);
    let with_keys = |keys: &str| cost(race.replace("{\"t\":", &format!("{{{keys},\"t\":")));
    let prompt = with_keys(r#""base":1,"q3_bits":400"#);
    let bytes = |report: &Json| report["bytes"].as_f64().unwrap();
    assert_eq!((&prompt["snapshots"], bytes(&prompt)), (&600.into(), bytes(&cost(&race))));
    assert_eq!(prompt["bytes_per_snapshot"], bytes(&prompt) / 600.0);
    assert_eq!(prompt["ratio_to_q3"], bytes(&prompt) * 8.0 / (600.0 * 400.0));
    assert_eq!(cost(&race).get("ratio_to_q3"), None);

    let [late, never] = [r#""base":8"#, r#""base":0"#].map(with_keys);
    assert!(bytes(&prompt) < bytes(&late) && 2.0 * bytes(&late) < bytes(&never));
    assert!([late, never, with_keys(r#""base":250"#)].iter().all(|report| report["exact"] == true));
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let clean = samples::race(50);
    let untidy = format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n  \n"));
    let compressed = zstd::encode_all(untidy.as_bytes(), 0).unwrap();
    let all_floats = clean
        .replace("\"trace\":1", "\"trace\":1.0")
        .replace("{\"t\":", "{\"base\":1.0,\"t\":")
        .replace("[7]", "[7.0]");
    for saved in
        [untidy.as_bytes(), all_floats.as_bytes(), &compressed, clean.trim_end().as_bytes()]
    {
        assert_eq!(cost(saved)["bytes"], cost(&clean)["bytes"]);
    }
}

#[test]
fn the_example_in_the_docs_is_a_trace() {
    let docs = include_str!("../../../../docs/traces.md");
    let example = docs.split("```json\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(cost(example)["snapshots"], 3);
}

#[test]
fn a_schema_that_the_first_release_saved_is_still_that_of_its_trace() {
    let (folder, saved) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/traces/v1"), file(""));
    let server = play(&folder.join("every-type.jsonl"), "1");
    let today = succeeds(&mut tickwire(&["schema", &server.listening_on().to_string()]));
    std::fs::write(&saved, today).unwrap();
    let mut compare = tickwire(&["schema", "--strict"]);
    let verdict = succeeds(compare.arg(folder.join("every-type.schema")).arg(saved.path()));
    assert_eq!(verdict, "The schemas are the same.");
}
