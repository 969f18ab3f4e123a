//! `tickwire load`.

use std::collections::HashSet;
use std::time::Instant;

use serde_json::{Value as Json, json};
use tickwire::transport::TokenKey;
use tickwire::{Protocol, Server, ServerBuilder, ServerEvent, Wire};

use crate::support::{PATIENCE, Running, fails, interrupt, tickwire};

#[derive(Wire, Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Controls {
    #[wire(range = 10..=13)]
    gear: u8,
    #[wire(press)]
    horn: bool,
}

#[derive(Wire)]
struct Car;

fn server() -> ServerBuilder {
    let protocol = Protocol::builder("race").version(4).lowest_version(4).input::<Controls>();
    Server::builder(protocol.component::<Car>().build().unwrap())
}

/// Serves a load test, and interrupts it once it has seen `enough`. Returns its success and its report.
fn serve(
    server: &mut Server,
    flags: &[&str],
    enough: impl Fn(&Server, &HashSet<Controls>) -> bool,
) -> (bool, Json) {
    let address = server.local_addr().to_string();
    let mut load = Running::start(tickwire(&["load", &address, "--json"]).args(flags));
    let (start, mut seen, mut is_interrupted) = (Instant::now(), HashSet::new(), false);
    while load.child.try_wait().unwrap().is_none() {
        assert!(start.elapsed() < PATIENCE);
        server.wait().unwrap();
        while let Some(event) = server.poll_event() {
            if let ServerEvent::Joined { client, info } = event
                && info.game_version() == Some(4)
            {
                let car = server.world_mut().spawn(Car);
                server.world_mut().control(car, client);
            }
        }
        while let Some(tick) = server.next_tick() {
            seen.extend(tick.query::<&Controls>().map(|(_, controls)| *controls));
        }
        if !is_interrupted && enough(server, &seen) {
            interrupt(&load);
            is_interrupted = true;
        }
    }
    (load.child.wait().unwrap().success(), serde_json::from_str(&load.next_line()).unwrap())
}

/// So many clients have had inputs run.
fn play(clients: usize) -> impl Fn(&Server, &HashSet<Controls>) -> bool {
    move |server, _| {
        let stats = server.clients().filter_map(|client| server.input_stats(client));
        stats.filter(|stats| stats.on_time > 70).count() == clients
    }
}

#[cfg(unix)]
#[test]
fn its_clients_are_players_whose_inputs_cover_the_schema() {
    let mut server = server().password("pw").listen("127.0.0.1:0").unwrap();
    let flags = ["--clients", "8", "--duration", "1h", "--password", "pw"];
    let (is_ok, report) =
        serve(&mut server, &flags, |server, seen| play(8)(server, seen) && seen.len() == 8);
    assert!(is_ok && report["joined"] == 8 && report["dropped"] == 0, "{report}");
    for figure in [
        &report["round_trip_ms"]["max"],
        &report["sent_bytes"],
        &report["snapshots_per_client_second"],
    ] {
        assert!(figure.as_f64() > Some(0.0), "{report}");
    }
}

#[cfg(unix)]
#[test]
fn it_gets_in_with_one_token_or_issues_many() {
    let folder = tempfile::tempdir().unwrap();
    let [key_file, token] = ["key", "token"].map(|it| folder.path().join(it).display().to_string());
    let key = TokenKey::generate();
    key.save(&key_file).unwrap();
    let mut server = server().require_tokens(key.clone()).listen("127.0.0.1:0").unwrap();
    key.issue(server.public_key(), 7, b"", PATIENCE).unwrap().save(&token).unwrap();
    fails(
        &mut tickwire(&["load", "127.0.0.1:1", "--clients", "2", "--token", &token]),
        "--token-key",
    );
    for (clients, flag, file) in [(1, "--token", token), (5, "--token-key", key_file)] {
        let flags = ["--clients", &clients.to_string(), "--duration", "1h", flag, &file];
        let (is_ok, report) = serve(&mut server, &flags, play(clients));
        assert!(is_ok && report["joined"] == clients, "{report}");
    }
}

#[test]
fn it_ends_by_itself_and_fails_if_some_were_refused() {
    let builder = Server::builder(Protocol::builder("no-inputs").build().unwrap());
    let mut server = builder.max_clients(3).listen("127.0.0.1:0").unwrap();
    let (is_ok, report) = serve(&mut server, &["--clients", "5", "--duration", "3"], |_, _| false);
    assert!(!is_ok && report["joined"] == 3, "{report}");
    assert_eq!(report["refused_by_reason"], json!({"server_full": 2}));
}

#[test]
fn it_names_what_it_cannot_load() {
    let relay = Running::start(&mut tickwire(&["relay", "--listen", "127.0.0.1:0"]));
    let address = relay.listening_on().to_string();
    fails(&mut tickwire(&["load", &address, "--clients", "1"]), "lockstep relay");
    fails(&mut tickwire(&["load", &address, "--clients", "10001"]), "10000");
}
