//! The promises that the snapshot layer builds on.

use std::collections::{BTreeMap, BTreeSet};

use super::{ms, pair};
use crate::limits::MAX_PAYLOAD_BYTES;
use crate::sim::Link;
use crate::transport::{Arrival, DeliveryStatus, PayloadKind};

fn payload(tag: u64, len: usize) -> Vec<u8> {
    let mut bytes = tag.to_le_bytes().to_vec();
    bytes.resize(len.max(8), 0);
    bytes
}

fn tag_of(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes.first_chunk().unwrap())
}

#[test]
fn each_payload_has_one_status_and_delivered_is_certain() {
    for seed in 0..16 {
        let loss = [0.0, 0.05, 0.2, 0.5][seed as usize % 4];
        let link = Link::new().delay(ms(40)).jitter(ms(10)).loss(loss);
        let (network, mut server, mut client) =
            pair(seed, link.duplicates(0.05).reorder(0.05, ms(60)));
        let (mut statuses, mut arrived, mut system) =
            (BTreeMap::new(), BTreeSet::new(), Vec::new());
        for frame in 0..1200 {
            server.receive();
            while let Some((_, status)) = server.connection.next_delivery_status() {
                let (DeliveryStatus::Delivered(tag) | DeliveryStatus::Lost(tag)) = status;
                assert_eq!(statuses.insert(tag, status), None, "seed {seed}");
                assert!(
                    status == DeliveryStatus::Lost(tag) || arrived.contains(&tag),
                    "seed {seed}"
                );
            }
            if frame < 300 {
                server.connection.send_payload(
                    PayloadKind::Snapshot,
                    3 * frame,
                    &payload(3 * frame, MAX_PAYLOAD_BYTES),
                );
                server.connection.send_payload(
                    PayloadKind::Snapshot,
                    3 * frame + 1,
                    &payload(3 * frame + 1, 40),
                );
                let (tag, message) = (3 * frame + 2, payload(3 * frame + 2, 100));
                server.connection.send_state(&message, Some(tag)).unwrap();
            }
            server.transmit();
            network.advance(ms(8));
            client.receive();
            while let Some(arrival) = client.connection.next_arrival() {
                let (Arrival::Payload { bytes, .. } | Arrival::Stream { bytes, .. }) = &arrival;
                assert!(arrived.insert(tag_of(bytes)), "seed {seed}");
                system.extend(matches!(arrival, Arrival::Stream { .. }).then(|| tag_of(bytes)));
            }
            client.transmit();
            network.advance(ms(8));
        }
        assert_eq!(statuses.len(), 900, "seed {seed}");
        assert!(system.into_iter().eq((2..900).step_by(3)), "seed {seed}");
    }
}

/// Sends what the budget allows of `wanted` bytes a tick at 30 Hz, for 30 s. Returns the bytes a
/// second that arrived after the first 5 s, and the 99th percentile of their delay in ms.
fn stream(link: Link, wanted: usize) -> (usize, u64) {
    let (network, mut server, mut client) = pair(1, link);
    let (mut bytes_arrived, mut delays) = (0, Vec::new());
    for frame in 0..1800 {
        server.receive();
        while server.connection.next_delivery_status().is_some() {}
        let now = network.now();
        let budget = if frame % 2 == 0 { server.connection.payload_budget(now, ms(33)) } else { 0 };
        let mut left = budget.min(wanted);
        while left >= 8 {
            let len = left.min(MAX_PAYLOAD_BYTES);
            server.connection.send_payload(
                PayloadKind::Snapshot,
                0,
                &payload(now.as_micros(), len),
            );
            left -= len;
        }
        server.transmit();
        network.advance(ms(8));
        client.receive();
        while let Some(Arrival::Payload { bytes, .. }) = client.connection.next_arrival() {
            if frame >= 300 {
                bytes_arrived += bytes.len();
                delays.push((network.now().as_micros() - tag_of(&bytes)) / 1000);
            }
        }
        client.transmit();
        network.advance(std::time::Duration::from_micros(8667));
    }
    delays.sort_unstable();
    (bytes_arrived / 25, delays[delays.len() * 99 / 100])
}

#[test]
fn the_budget_fills_a_slow_link_without_queueing() {
    for bits in [128_000, 500_000, 2_000_000, 10_000_000] {
        for loss in [0.0, 0.05] {
            let link = Link::new().delay(ms(50)).rate(bits).queue(ms(1000)).loss(loss);
            let (rate, delay) = stream(link, bits as usize / 80);
            println!("{bits} bit/s, loss {loss}: {rate} bytes/s, {delay} ms");
            assert!(rate * 8 > bits as usize * 65 / 100, "{rate} bytes/s of {bits} bit/s");
            assert!(delay < 50 + 100, "{delay} ms at {bits} bit/s");
        }
    }
}

#[test]
fn random_loss_and_jitter_do_not_cut_the_budget() {
    for (loss, jitter) in [(0.0, 0), (0.02, 0), (0.2, 0), (0.05, 10), (0.0, 25), (0.5, 10)] {
        let (rate, _) = stream(Link::new().delay(ms(50)).jitter(ms(jitter)).loss(loss), 10_000);
        println!("loss {loss}, jitter {jitter}: {rate} bytes/s");
        assert!(rate as f64 > 300_000.0 * (1.0 - loss) * 0.93, "{rate} at {loss}, {jitter} ms");
    }
}

#[test]
fn the_budget_is_a_trickle_once_acknowledgements_stop() {
    let (network, mut server, _client) = pair(1, Link::new());
    let mut sent_late = 0;
    for tick in 0..100 {
        let len = server.connection.payload_budget(network.now(), ms(50)).min(MAX_PAYLOAD_BYTES);
        server.connection.send_payload(PayloadKind::Snapshot, tick, &vec![0; len]);
        server.transmit();
        sent_late += if tick >= 20 { len } else { 0 };
        network.advance(ms(50));
    }
    assert!((1000..10_000).contains(&sent_late), "{sent_late} bytes in 4 s");
}
