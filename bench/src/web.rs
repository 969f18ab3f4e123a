//! `web`: `swarm`'s herd from a real server, in Chromium. The scripts in `web/` are the other side.

use std::io::{Write, read_to_string};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tickwire::{Protocol, Server, World};
use tickwire_web::Web;

use crate::herd::{Beast, Health, Herd, Kind, Pose, Shape, TICKS_PER_SEC};
use crate::report::Report;

const ENTITIES: usize = 1000;
const SKIPPED_TICKS: u32 = 10 * TICKS_PER_SEC;
const MEASURED_TICKS: u32 = 20 * TICKS_PER_SEC;
/// The page then reads objects in place of typed arrays. After that the herd rests, so that it can be checked.
const OBJECT_TICKS: u32 = 8 * TICKS_PER_SEC;

fn herd() -> Herd {
    Herd::new(ENTITIES, Shape::Cube, 0, 1)
}

fn folder(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn npm(folder: &Path, arguments: &[&str]) -> Result<()> {
    let status =
        Command::new("npm").args(arguments).current_dir(folder).stdout(std::io::stderr()).status();
    ensure!(
        status.context("`web` needs Node.js and npm")?.success(),
        "npm has failed in {folder:?}"
    );
    Ok(())
}

pub fn run() -> Result<Report> {
    let package = folder("../bindings/js");
    for folder in
        [&package, &folder("web")].into_iter().filter(|it| !it.join("node_modules").exists())
    {
        npm(folder, &["ci"])?;
    }
    npm(&package, &["run", "build"])?;

    let (mut report, theirs) = (Report::default(), colyseus()?);
    report.add("colyseus_bytes", theirs);
    for (prefix, transport) in [("", "webtransport"), ("websocket_", "websocket")] {
        eprintln!("{transport}...");
        let figures = play(transport)?;
        let figure =
            |key: &str| figures[key].as_f64().with_context(|| format!("the page gave no {key}"));
        for key in [
            "bytes",
            "frame_ms",
            "frame_ms_p99",
            "objects_frame_ms",
            "objects_frame_ms_p99",
            "gzip_kb",
        ] {
            report.add(format!("{prefix}{key}"), figure(key)?);
        }
        report.add(format!("{prefix}bytes_vs_colyseus"), figure("bytes")? / theirs);
        report.target(&format!("{prefix}bytes_vs_colyseus"), 0.25);
        report.target(&format!("{prefix}frame_ms_p99"), 2.0);
    }
    report.target("gzip_kb", 200.0);
    Ok(report)
}

fn play(transport: &str) -> Result<Value> {
    let protocol = Protocol::builder("bench").tick_rate(TICKS_PER_SEC);
    let protocol =
        protocol.component::<Pose>().component::<Health>().component::<Kind>().build()?;
    let (mut server, web, mut herd) =
        (Server::builder(protocol).listen("127.0.0.1:0")?, Web::listen("127.0.0.1:0")?, herd());
    let spans = [SKIPPED_TICKS, MEASURED_TICKS, OBJECT_TICKS];
    let mut page = Command::new("node");
    page.arg(folder("web/page.js"))
        .args([&web.url(), transport])
        .args(spans.map(|ticks| ticks.to_string()));
    let mut page = page.stdout(Stdio::piped()).spawn()?;
    let output = page.stdout.take().context("the script has no output")?;
    let output = std::thread::spawn(|| read_to_string(output));
    server.add_carrier(web)?;

    let pose = |beast: &Beast| Pose { position: beast.position, yaw: beast.yaw };
    let spawn = |world: &mut World, beast: &Beast| {
        world.spawn((pose(beast), Health(beast.health), Kind(beast.kind)))
    };
    let entities = Vec::from_iter(herd.beasts.iter().map(|beast| spawn(server.world_mut(), beast)));
    let mut ticks_left: u32 = spans.iter().sum();
    while page.try_wait()?.is_none() {
        server.wait()?;
        while server.poll_event().is_some() {}
        let has_player = server.clients().next().is_some();
        while let Some(mut tick) = server.next_tick() {
            if has_player && ticks_left > 0 {
                ticks_left -= 1;
                herd.step();
                herd.moved
                    .iter()
                    .try_for_each(|&at| tick.insert(entities[at], pose(&herd.beasts[at])))?;
                herd.hurt.iter().try_for_each(|&at| {
                    tick.insert(entities[at], Health(herd.beasts[at].health))
                })?;
            }
        }
    }
    ensure!(page.wait()?.success(), "the page has failed");
    let figures: Value =
        serde_json::from_str(&output.join().ok().context("the reader has panicked")??)?;
    let shown: Vec<([f32; 3], f32, u8, u8)> = serde_json::from_value(figures["herd"].clone())?;
    let is_right =
        |(beast, it): (&Beast, &([f32; 3], f32, u8, u8))| beast.is(&it.0, it.1, it.2, it.3);
    ensure!(
        shown.len() == ENTITIES && herd.beasts.iter().zip(&shown).all(is_right),
        "the page shows another herd"
    );
    Ok(figures)
}

/// The bytes of a tick. The script gets a line for the start, and one for each tick with what has changed.
fn colyseus() -> Result<f64> {
    let mut script = Command::new("node")
        .arg(folder("web/colyseus.js"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut input, mut herd) = (script.stdin.take().context("the script takes no input")?, herd());
    (0..SKIPPED_TICKS).for_each(|_| herd.step());
    let mut changed = Vec::from_iter(0..ENTITIES);
    for _ in 0..=MEASURED_TICKS {
        let beasts = changed.iter().map(|&at| (at, herd.beasts[at]));
        writeln!(
            input,
            "{}",
            Value::from_iter(beasts.map(|(at, it)| json!([
                at,
                it.position,
                it.yaw,
                it.health,
                it.kind
            ])))
        )?;
        herd.step();
        changed = [&herd.moved[..], &herd.hurt].concat();
    }
    drop(input);
    let output = script.wait_with_output()?;
    ensure!(output.status.success(), "Colyseus has failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}
