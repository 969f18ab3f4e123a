//! `tickwire inspect`, without a browser. `bindings/js/test` tries its page in one.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use tickwire::world::Visibility;
use tickwire::{Protocol, Server, Wire};

use crate::support::{PATIENCE, Running, fails, tickwire};

#[derive(Wire)]
struct Note(String);

fn get(address: &str, path: &str, headers: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn it_shows_what_a_client_may_see_and_only_to_its_own_page() {
    let protocol = Protocol::builder("notes").component::<Note>().build().unwrap();
    let mut server = Server::builder(protocol).listen("127.0.0.1:0").unwrap();
    let [_, hidden] = ["shown", "hidden"].map(|text| server.world_mut().spawn(Note(text.into())));
    server.world_mut().set_visibility(hidden, Visibility::Hidden);
    let inspector = Running::start(&mut tickwire(&["inspect", &server.local_addr().to_string()]));
    std::thread::spawn(move || {
        while server.wait().is_ok() {
            while server.poll_event().is_some() || server.next_tick().is_some() {}
        }
    });
    let url = inspector.next_note("open http://");
    let address = url.trim_end_matches('/');
    let (own, start) = (format!("Host: {address}"), Instant::now());
    while !get(address, "/news", &own).contains(r#""Note":"shown""#) {
        assert!(start.elapsed() < PATIENCE);
    }
    assert!(!get(address, "/news", &own).contains("hidden"));
    assert!(
        get(address, "/", "Host: localhost:9")
            .contains("content-security-policy: default-src 'none'")
    );
    for headers in [
        "Host: evil.test".into(),
        "Host: 127.0.0.1.evil.test".into(),
        format!("{own}\r\nOrigin: http://127.0.0.1:1"),
        format!("{own}\r\nSec-Fetch-Site: cross-site"),
    ] {
        assert!(get(address, "/news", &headers).starts_with("HTTP/1.1 403"), "{headers}");
    }
}

#[test]
fn it_listens_only_on_loopback() {
    for address in ["0.0.0.0:0", "[::]:0", "192.0.2.1:0"] {
        fails(&mut tickwire(&["inspect", "127.0.0.1:1", "--listen", address]), "is not loopback");
    }
}
