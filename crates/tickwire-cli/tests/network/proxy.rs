//! `tickwire proxy`, and the examples.

use std::io::Write;
use std::net::{SocketAddr, UdpSocket};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::{PATIENCE, Running, example, fails, succeeds, tickwire};

fn proxy(to: SocketAddr, flags: &[&str]) -> (Running, SocketAddr) {
    let mut command = tickwire(&["proxy", "--listen", "127.0.0.1:0", "--to", &to.to_string()]);
    let proxy = Running::start(command.args(flags));
    let address = proxy.listening_on();
    (proxy, address)
}

#[test]
fn the_chat_example_works_through_a_fifth_of_loss() {
    assert!(include_str!("../../../tickwire/examples/chat.rs").lines().count() < 60);
    let chat = example("chat");
    let host = Running::start(Command::new(&chat).args(["host", "127.0.0.1:0"]));
    let flags = ["--loss", "20%", "--delay", "20", "--jitter", "5ms", "--seed", "7"];
    let (_proxy, address) = proxy(host.listening_on(), &flags);
    let join =
        |name| Running::start(Command::new(&chat).args(["join", &address.to_string(), name]));

    let reader = join("reader");
    assert_eq!(reader.next_line(), "reader joined");
    let mut writer = join("writer");
    let mut keyboard = writer.child.stdin.take().unwrap();
    (0..100).for_each(|number| writeln!(keyboard, "line {number}").unwrap());
    writeln!(keyboard, "\x1b[2J").unwrap();
    drop(keyboard);

    assert_eq!(reader.next_line(), "writer joined");
    (0..100).for_each(|number| assert_eq!(reader.next_line(), format!("writer: line {number}")));
    assert_eq!(reader.next_line(), r"writer: \u{1b}[2J");
    assert_eq!(reader.next_line(), "writer left");
    assert!(writer.child.wait().unwrap().success());
}

#[test]
fn the_carrier_example_talks_through_a_socket_and_a_pipe() {
    assert_eq!(succeeds(&mut Command::new(example("carrier"))), "THROUGH A SOCKET\nTHROUGH A PIPE");
}

#[test]
fn the_tokio_example_counts_down() {
    assert_eq!(succeeds(&mut Command::new(example("tokio"))), "lift-off");
}

/// Sends 100 numbered datagrams of 222 bytes. Returns those that came through, and when the last did.
fn through(flags: &[&str]) -> (Vec<u8>, Duration) {
    let [server, client] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let (_proxy, address) = proxy(server.local_addr().unwrap(), flags);
    let (start, mut took) = (Instant::now(), Duration::ZERO);
    (0..100).for_each(|number| assert_eq!(client.send_to(&[number; 222], address).unwrap(), 222));
    server.set_read_timeout(Some(Duration::from_millis(20))).unwrap();
    let (mut arrived, mut buffer) = (Vec::new(), [0; 222]);
    // The link keeps order, so whatever comes before an end mark is all that will.
    while buffer[0] != u8::MAX {
        assert!(start.elapsed() < PATIENCE);
        match server.recv(&mut buffer) {
            Ok(222) => (took, ()) = (start.elapsed(), arrived.push(buffer[0])),
            Ok(_) => {}
            Err(_) => drop(client.send_to(&[u8::MAX], address)),
        }
    }
    (arrived, took)
}

#[test]
fn the_proxy_loses_by_its_seed_and_delays_by_its_flags() {
    let lossy = |loss, seed| through(&["--loss", loss, "--seed", seed]).0;
    let first = lossy("30%", "1");
    assert!((55..85).contains(&first.len()), "{} arrived", first.len());
    assert_eq!(lossy("0.3", "1"), first);
    assert_eq!(lossy("30", "1"), first);
    assert_ne!(lossy("30%", "2"), first);

    let (arrived, took) = through(&["--delay", "150"]);
    assert!(arrived.into_iter().eq(0..100) && took >= Duration::from_millis(150), "{took:?}");
    let (arrived, took) = through(&["--link", "satellite", "--loss", "0"]);
    assert!(arrived.len() == 100 && took >= Duration::from_millis(285), "{took:?}");
    let (arrived, took) = through(&["--rate", "500kbit", "--queue", "1s"]);
    assert!(arrived.len() == 100 && took >= Duration::from_millis(399), "{took:?}");
}

#[test]
fn the_proxy_refuses_flags_that_it_could_misread() {
    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let proxy = || tickwire(&["proxy", "--listen", &taken, "--to", &taken]);
    fails(&mut proxy(), "cannot listen on");
    for (flag, cause) in [
        ("--loss=1", "write 1% or 100%"),
        ("--loss=120%", "up to 100%"),
        ("--loss=NaN", "must start with a number"),
        ("--delay=-5", "must start with a number"),
        ("--delay=0,5s", "the unit must be"),
        ("--jitter=99999999999999999999999s", "the limit is a year"),
        ("--link=dialup", "wifi, lte, satellite"),
        ("--rate=10", "as in 500kbit"),
        ("--rate=10MB/s", "bits a second"),
    ] {
        fails(proxy().arg(flag), cause);
    }
}
