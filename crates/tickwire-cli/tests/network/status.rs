//! `tickwire status`.

use std::time::Duration;

use tickwire::{Protocol, Server};

use crate::support::{Running, fails, tickwire};

#[test]
fn status_shows_a_server_and_keeps_its_text_harmless() {
    let protocol = Protocol::builder("duel").version(3).build().unwrap();
    let builder = Server::builder(protocol).name("Café").max_clients(8).password("secret");
    let mut server = builder.listen("127.0.0.1:0").unwrap();
    server.set_status_data(b"map=\x1b[2Jdocks\xff").unwrap();
    let address = server.local_addr().to_string();
    let mut ask = |flags: &[&str]| {
        let mut asker =
            Running::start(tickwire(&["status", &address, "--timeout", "60"]).args(flags));
        while asker.child.try_wait().unwrap().is_none() {
            server.wait_for_event(Duration::from_millis(5)).unwrap();
        }
        assert!(asker.child.wait().unwrap().success());
        asker.output.iter().collect::<Vec<_>>().join("\n")
    };

    let table = ask(&[]);
    for part in ["Café", "duel, version 3", "0 of 8", "by password", r"map=\u{1b}[2Jdocks\xff"] {
        assert!(table.contains(part), "{part} is not in:\n{table}");
    }
    let json: serde_json::Value = serde_json::from_str(&ask(&["--json"])).unwrap();
    assert_eq!((&json["name"], &json["max_players"]), (&"Café".into(), &8.into()));
    assert_eq!(json["public_key"], server.public_key().to_string());
    assert!(json["ping_ms"].as_f64().unwrap() > 0.0);
}

#[test]
fn status_fails_when_nothing_answers_or_the_address_is_wrong() {
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    fails(&mut tickwire(&["status", &address, "--timeout", "100ms"]), "no answer from 127.0.0.1");
    fails(&mut tickwire(&["status", "127.0.0.1:99999"]), "the port is not from 0 to 65535");
}
