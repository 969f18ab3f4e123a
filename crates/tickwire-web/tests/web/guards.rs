//! Origins, limits and files.

use std::fs;
use std::net::UdpSocket;
use std::time::Duration;

use tickwire::transport::{Carrier, Route};
use tickwire_web::Web;
use tickwire_web::limits::{MAX_LINKS_PER_SOURCE, MAX_QUEUE_TIME, MAX_QUEUED_DATAGRAMS};

use crate::peers::{SessionPeer, SocketPeer, get, until};

const ANY_PORT: &str = "127.0.0.1:0";

fn next(web: &mut Web) -> (Vec<u8>, Route) {
    let (mut buffer, mut received) = ([0; 1200], None);
    until(|| {
        received = web.receive(&mut buffer).unwrap();
        received.is_some()
    });
    received.map(|(len, from)| (buffer[..len].to_vec(), from)).unwrap()
}

#[test]
fn only_the_named_origins_connect() {
    let web = Web::builder().allow_origin("HTTPS://Example.com:443/").listen(ANY_PORT).unwrap();
    for (origin, is_allowed) in [
        ("https://example.com", true),
        ("http://example.com", false),
        ("https://example.com.evil.test", false),
        ("null", false),
    ] {
        assert_eq!(
            SocketPeer::open(web.local_addr(), &[("origin", origin)]).err(),
            (!is_allowed).then_some(403)
        );
        assert_eq!(SessionPeer::open(web.local_addr(), origin).is_some(), is_allowed, "{origin}");
    }
    assert_eq!(SocketPeer::open(web.local_addr(), &[]).err(), Some(403));
    for wrong in ["example.com", "https://example.com/game", "https://*.example.com", ""] {
        let error = Web::builder().allow_origin(wrong).listen(ANY_PORT).unwrap_err();
        assert!(error.to_string().contains("is not an origin"), "{error}");
    }
}

#[test]
fn the_games_own_port_is_refused_with_the_cause() {
    let taken = UdpSocket::bind(ANY_PORT).unwrap();
    let error = Web::listen(taken.local_addr().unwrap()).unwrap_err();
    assert!(error.to_string().contains("a TCP and a UDP port of its own"), "{error}");
}

#[test]
fn one_address_has_a_limit_and_cannot_keep_others_out() {
    let web = Web::builder()
        .trust_proxy([127, 0, 0, 1].into())
        .max_links(MAX_LINKS_PER_SOURCE + 1)
        .listen(ANY_PORT)
        .unwrap();
    let open = |ip: &str| SocketPeer::open(web.local_addr(), &[("x-forwarded-for", ip)]);
    let mut crowd = Vec::from_iter(
        (0..MAX_LINKS_PER_SOURCE).map(|host| open(&format!("2001:db8::{host:x}")).unwrap()),
    );
    assert_eq!(open("2001:db8::ffff").err(), Some(503));
    let mut others = ["192.0.2.1", "192.0.2.2"].map(|ip| open(ip).unwrap());
    until(|| crowd.last_mut().unwrap().is_closed());
    assert!(
        !others.iter_mut().chain(&mut crowd[..MAX_LINKS_PER_SOURCE - 1]).any(SocketPeer::is_closed)
    );
}

#[test]
fn a_flood_is_bounded_and_delays_only_itself() {
    let mut web = Web::listen(ANY_PORT).unwrap();
    let [mut flood, mut honest] =
        [(); 2].map(|()| SocketPeer::open(web.local_addr(), &[]).unwrap());
    (0..20 * MAX_QUEUED_DATAGRAMS).for_each(|_| flood.send(Route::peer(0), b"flood"));
    honest.send(Route::peer(0), b"honest");
    // A message that is too large ends a link, which shows that all before it has been read.
    for peer in [&mut flood, &mut honest] {
        peer.send(Route::peer(0), &[0; 1025]);
        until(|| peer.is_closed());
    }
    assert!([next(&mut web).0, next(&mut web).0].contains(&b"honest".to_vec()));
    assert_eq!(
        std::iter::from_fn(|| web.receive(&mut [0; 1200]).unwrap()).count(),
        MAX_QUEUED_DATAGRAMS - 1
    );
}

#[test]
#[cfg(target_os = "linux")]
fn what_has_waited_behind_a_stalled_socket_is_dropped() {
    let mut web = Web::listen(ANY_PORT).unwrap();
    let mut peer = SocketPeer::open(web.local_addr(), &[]).unwrap();
    peer.send(Route::peer(0), b"hello");
    let to = next(&mut web).1;
    for _ in 0..100 {
        (0..10).for_each(|_| web.send(to, &[0; 1000]));
        web.flush();
        std::thread::sleep(Duration::from_millis(2));
    }
    std::thread::sleep(2 * MAX_QUEUE_TIME);
    let mut stale = 0;
    until(|| {
        web.send(to, b"fresh");
        web.flush();
        let len = peer.receive(&mut [0; 1200]).unwrap().map(|it| it.0);
        stale += usize::from(len == Some(1000));
        len == Some(5)
    });
    assert!((1..150).contains(&stale), "{stale} of 1000");
}

#[test]
fn only_the_pages_own_files_are_served() {
    let outer = tempfile::tempdir().unwrap();
    let page = outer.path().join("page");
    for (path, text) in [
        ("secret", "secret"),
        ("page/.env", "secret"),
        ("page/.git/config", "secret"),
        ("page/index.html", "index"),
        ("page/a b/ü.wasm", "wasm"),
    ] {
        fs::create_dir_all(outer.path().join(path).parent().unwrap()).unwrap();
        fs::write(outer.path().join(path), text).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(outer.path().join("secret"), page.join("link")).unwrap();
    let web = Web::builder().files(&page).listen(ANY_PORT).unwrap();
    assert!(get(web.local_addr(), "/?name=Ada").ends_with("index"));
    assert!(get(web.local_addr(), "/a%20b/%C3%BC.wasm").contains("content-type: application/wasm"));
    for path in ["/../secret", "/%2e%2e/secret", "/.env", "/.git/config", "/link"] {
        assert!(get(web.local_addr(), path).starts_with("HTTP/1.1 404"), "{path}");
    }
    let error = Web::builder().files(page.join("missing")).listen(ANY_PORT).unwrap_err();
    assert!(error.to_string().contains("missing"), "{error}");
}
