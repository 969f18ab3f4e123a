//! What goes to `tracing`.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex};

use tickwire::transport::TokenKey;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::game::*;

/// Keeps every event of every level, one to a line.
struct Logbook(Arc<Mutex<String>>);

impl Subscriber for Logbook {
    fn event(&self, event: &Event<'_>) {
        let mut log = self.0.lock().unwrap();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            write!(log, "{field}={value:?} ").unwrap();
        });
        log.push('\n');
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn logs_tell_who_came_and_went_and_hold_no_secret_or_control_character() {
    let log = Arc::new(Mutex::new(String::new()));
    // With one subscriber alone, tracing lets another test's thread switch a log line off for all.
    let _second = tracing::Dispatch::new(Logbook(Arc::default()));
    tracing::subscriber::with_default(Logbook(Arc::clone(&log)), || {
        let key = TokenKey::from_bytes([2; 32]);
        let mut game = Game::new(1, server().password("sesame").require_tokens(key.clone()));
        let (backend, server) = (&mut game.network.machine(), game.server.public_key());
        let token = key.issue_on(backend, server, 7, b"sesame", secs(30)).unwrap();
        let builder = client().name("Zoë").payload("sesame").token(token);
        game.refusal(builder.clone().password("sesame?"));
        let player = game.join(builder.password("sesame"), distant());
        game.server.kick(game.id(player), "\x1b[2J\nforged line");
        game.run(secs(1));
    });
    let log = log.lock().unwrap();
    for told in ["listening", "WrongPassword", "a client joined", "Zoë", "a client left"] {
        assert!(log.contains(told), "{told} is not in {log}");
    }
    for hidden in ["sesame", "115, 101, 115", "2, 2, 2", "-v1:", "\x1b", "\nforged"] {
        assert!(!log.contains(hidden), "{hidden} is in {log}");
    }
}
