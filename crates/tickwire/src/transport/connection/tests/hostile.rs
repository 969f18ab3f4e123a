//! A peer that has the keys and ignores the rules.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{End, ms, pair};
use crate::limits::{DEFAULT_MAX_MESSAGE_BYTES, MAX_UNRELIABLE_BYTES};
use crate::sim::Link;
use crate::transport::channel::Lane;
use crate::transport::frame::{FrameWriter, code};
use crate::transport::number::Truncated;
use crate::transport::packet::{HAS_ACK, LONE_PAYLOAD, SEALED};
use crate::transport::{Carrier, ConnectionEvent, DatagramSize, MessageBytes, PayloadKind};
use crate::{Channel, Reason};

const FRAGMENT_BYTES: usize = DatagramSize::MAX.fragment_bytes();
const UNRELIABLE: u64 = 0;
const ORDERED: u64 = 72;

/// Seals what `fill` writes as the client's packet `number`, and sends it.
fn forge(client: &mut End, number: u64, flags: u8, fill: impl FnOnce(&mut Vec<u8>)) {
    let mut packet = Vec::new();
    Truncated::new(number, true).put(SEALED | flags, &mut packet);
    packet.extend_from_slice(&[0, 0]);
    let header_len = packet.len();
    fill(&mut packet);
    let session = client.connection.session.as_mut().unwrap();
    session.seal(number, &mut packet, header_len);
    client.socket.send(session.route(), &packet);
}

/// The violation that the server finds in these frames, each in a packet of its own.
fn violation(frames: impl IntoIterator<Item = (u8, Vec<u64>, usize)>) -> String {
    let (_network, mut server, mut client) = pair(1, Link::new());
    for (number, (code, numbers, len)) in (0..).zip(frames) {
        forge(&mut client, number, 0, |packet| {
            assert!(FrameWriter::new(packet, DatagramSize::MAX).frame(
                code,
                &numbers,
                &vec![0; len]
            ));
        });
    }
    server.receive();
    match server.connection.reason() {
        Some(Reason::ProtocolViolation(cause)) => cause.clone(),
        other => panic!("the connection's reason is {other:?}"),
    }
}

#[test]
fn each_way_to_make_a_receiver_hoard_memory_ends_the_connection() {
    let begin = |lane, number, total: usize| {
        (code::FRAGMENT, vec![lane, number, total as u64, 0], FRAGMENT_BYTES)
    };
    let largest = DEFAULT_MAX_MESSAGE_BYTES;
    assert!(violation([begin(ORDERED, 0, largest + 1)]).contains("larger than the receiver"));
    assert!(violation([begin(ORDERED, 1 << 40, 2000)]).contains("too far ahead"));
    assert!(violation([begin(ORDERED, 0, largest)]).contains("receive window"));
    assert!(violation((0..3).map(|n| begin(ORDERED, n, 256 << 10))).contains("receive window"));
    let request = |number, total: usize| (code::REQUEST, vec![ORDERED, number, 0, total as u64], 0);
    assert!(violation([request(0, largest + 1)]).contains("larger than the receiver"));
    assert!(violation([request(0, largest), begin(ORDERED, 0, largest)]).contains("without a"));
    assert!(violation([begin(UNRELIABLE, 0, MAX_UNRELIABLE_BYTES + 1)]).contains("above the"));
    assert!(violation([2000, 3000].map(|total| begin(ORDERED, 0, total))).contains("disagree"));
    let behind_a_gap = (1..9000).map(|number| (ORDERED as u8, vec![number], 1000));
    assert!(violation(behind_a_gap).contains("receive window"));
    let behind_a_gap = (1..9000).map(|number| (ORDERED as u8, vec![number], 0));
    assert!(violation(behind_a_gap).contains("too far ahead"));
}

#[test]
fn a_client_cannot_pose_as_kicked_or_join_twice() {
    assert!(violation([(code::CLOSE, vec![12], 0)]).contains("only a server"));
    assert!(violation([(Lane::CONTROL.code(), vec![1], 10)]).contains("second join"));
}

/// Mostly well-formed, so that it gets past the first check.
fn random_frame(rng: &mut ChaCha8Rng, frames: &mut FrameWriter<'_>) {
    let lane = [UNRELIABLE, 24, 48, ORDERED, ORDERED + 5, 97][rng.random_range(0..6)];
    let number = if rng.random_bool(0.99) { rng.random_range(0..12) } else { u64::MAX };
    let total = 2 * FRAGMENT_BYTES as u64 + number % 12 * 20 + 1;
    let (code, numbers, len) = match rng.random_range(0..40) {
        0..10 => (lane as u8, vec![number], rng.random_range(0..40)),
        10..22 => {
            let index = rng.random_range(0..3);
            let len = DatagramSize::MAX.piece_range(total as usize, index as usize).len();
            (code::FRAGMENT, vec![lane, number.saturating_add(12), total, index], len)
        }
        22..26 => (code::CANCEL, vec![lane.max(48), rng.random_range(0..24), total], 0),
        26..29 => (code::CREDIT, vec![lane.max(48), rng.random()], 0),
        29 => (code::REQUEST, vec![lane.max(48), number.saturating_add(24), 0, total], 0),
        30 => (code::GRANT, vec![lane.max(48), number, rng.random_range(0..3)], 0),
        31 => (code::REVOKE, vec![lane.max(48), number, rng.random_range(0..3)], 0),
        32..39 => ([code::PAYLOAD, code::CHALLENGE, code::RESPONSE][lane as usize % 3], vec![], 8),
        _ => (rng.random_range(0..128), vec![number, rng.random()], rng.random_range(0..9)),
    };
    frames.frame(code, &numbers, &vec![rng.random(); len]);
}

#[test]
fn random_frames_and_acknowledgements_never_panic() {
    let (mut taken_in, mut violations) = (0, 0);
    for seed in 0..600 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (network, mut server, mut client) = pair(seed, Link::new());
        let mut number = 0;
        while server.connection.reason().is_none() && number < 1000 {
            let message = vec![0; [10, 3000][rng.random_range(0..2)]];
            let id =
                server.connection.send(Channel::ORDERED, MessageBytes::Borrowed(&message), true);
            server.connection.send_payload(PayloadKind::Snapshot, number, &[0; 50]);
            server.transmit();
            if rng.random_bool(0.1) {
                server.connection.cancel(id.unwrap());
            }
            let sent = server.connection.recovery.sent_packets();
            let acked = sent.acked_end().saturating_sub(1)..sent.next_number();
            let flags = [0, HAS_ACK, HAS_ACK, HAS_ACK | LONE_PAYLOAD][rng.random_range(0..4)];
            number += rng.random_range(1..4);
            forge(&mut client, number, flags, |packet| {
                if flags & HAS_ACK != 0 {
                    // With a false clock, false timing and a false list.
                    Truncated::new(rng.random_range(acked), false).put(0x30, packet);
                    packet.extend([0, 0, 0, 0x80].map(|more: u8| rng.random::<u8>() | more));
                    packet.push(rng.random::<u8>() & 0x7f);
                }
                random_frame(&mut rng, &mut FrameWriter::new(packet, DatagramSize::MAX));
            });
            network.advance(ms(rng.random_range(0..40)));
            server.receive();
            while let Some(event) = server.connection.next_event() {
                if let ConnectionEvent::Message(message) = event {
                    server.connection.on_message_read(&message);
                }
            }
            while server.connection.next_arrival().is_some() {}
            let stats = server.connection.stats(network.now());
            assert!((2_000..=125_000_000).contains(&stats.allowed_bytes_per_sec), "seed {seed}");
            taken_in += 1;
        }
        violations += u32::from(server.connection.reason().is_some());
    }
    assert!(taken_in > 15_000 && violations > 300, "{taken_in} packets, {violations} violations");
}
