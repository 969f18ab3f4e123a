//! Draining, and statistics through the `metrics` crate.

use std::collections::BTreeMap;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tickwire::sim::Link;
use tickwire::{Channel, Reason};

use crate::harness::*;

#[test]
fn a_draining_server_takes_back_its_own_players_and_nobody_else() {
    let mut game = Game::pair(1, distant());
    game.server.set_draining(true);
    assert_eq!(game.refusal(client()), Reason::Draining);
    game.set_link(0, Link::dead());
    game.run(secs(12));
    let ticket = game.players[0].client.rejoin_ticket().unwrap();
    game.join(client().rejoin(ticket), distant());
    game.server.set_draining(false);
    game.join(client(), distant());
    assert_eq!(game.server.client_count(), 2);
}

#[test]
fn the_metrics_are_those_of_the_manual_and_agree_with_the_connections() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let mut game = Game::new(1, server().max_clients(2));
    (0..2).for_each(|_| _ = game.join(client(), distant()));
    game.refusal(client());
    game.players[1].client.disconnect();
    game.run(secs(1));
    game.set_link(0, distant().loss(0.2));
    game.server.send(game.id(0), Channel::ORDERED, pattern(1, 100_000)).unwrap();
    game.run(secs(20));
    game.set_link(0, distant());
    game.server.step();
    game.run(secs(5));

    let values = BTreeMap::from_iter(recorder.snapshotter().snapshot().into_vec().into_iter().map(
        |(key, _, _, value)| {
            let reason = key.key().labels().find(|label| label.key() == "reason");
            let number = match value {
                DebugValue::Counter(count) => count,
                DebugValue::Gauge(level) => level.0 as u64,
                DebugValue::Histogram(samples) => samples.len() as u64,
            };
            (key.key().name().to_owned(), (number, reason.map(|it| it.value().to_owned())))
        },
    ));
    let manual = include_str!("../../../../docs/deploy.md");
    let mut listed = Vec::from_iter(manual.split('`').filter(|word| word.starts_with("tickwire_")));
    listed.sort_unstable();
    assert_eq!(Vec::from_iter(values.keys()), listed);

    let stats = game.server.stats(game.id(0)).unwrap();
    let number = |name: &str| values[&format!("tickwire_{name}")].0;
    assert_eq!(["clients", "max_clients", "joins_total", "tick_seconds"].map(number), [1, 2, 2, 1]);
    assert!(stats.lost_packets > 0 && number("lost_packets_total") == stats.lost_packets);
    assert!((stats.sent_bytes..stats.sent_bytes + 3_000).contains(&number("sent_bytes_total")));
    assert_eq!(values["tickwire_refusals_total"], (1, Some("server_full".into())));
    assert_eq!(values["tickwire_leaves_total"], (1, Some("quit".into())));
}
