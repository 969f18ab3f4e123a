//! Connections whose packet numbers cross the ends of their forms on the wire, and a change of key.

use super::{End, ms, pair};
use crate::Channel;
use crate::sim::{Link, Network};
use crate::transport::ack::Received;
use crate::transport::connection::acks::AckSender;
use crate::transport::sent::SentPackets;
use crate::transport::{Carrier, ConnectionEvent, MessageBytes, PayloadKind};

/// One frame of each end. Returns the numbers in the messages that each has received.
fn frame(network: &Network, ends: &mut [End; 2]) -> [Vec<u32>; 2] {
    ends.each_mut().map(|end| {
        end.receive();
        end.transmit();
        network.advance(ms(8));
        while end.connection.next_delivery_status().is_some() {}
        while end.connection.next_arrival().is_some() {}
        let numbers = std::iter::from_fn(|| end.connection.next_event()).map(|event| match event {
            ConnectionEvent::Message(message) => {
                u32::from_le_bytes(message[..].try_into().unwrap())
            }
            other => panic!("{other:?}"),
        });
        numbers.collect()
    })
}

#[test]
fn messages_cross_every_wrap_of_the_packet_number_in_both_of_its_forms() {
    let link = Link::new().delay(ms(30)).loss(0.1).duplicates(0.05).reorder(0.05, ms(40));
    for bits in [12, 23, 28, 32, 48] {
        // With this many unacknowledged in an outage, numbers take their wide form.
        for burst in [0, 3000] {
            let (network, server, client) = pair(bits, link);
            let (mut ends, first) = ([server, client], (1 << bits) - burst - 150);
            for End { connection, .. } in &mut ends {
                *connection.recovery.sent_packets() = SentPackets::starting_at(first);
                connection.acks = AckSender::new(Received::starting_at(first));
                connection.session.as_mut().unwrap().skip_to(first);
            }
            let mut arrived = [Vec::new(), Vec::new()];
            for number in 0..600_u32 {
                let is_outage = burst > 0 && (100..200).contains(&number);
                let link = if is_outage { Link::dead() } else { link };
                network.set_link(ends[1].socket.local_addr(), link);
                for End { connection, .. } in ends.iter_mut().filter(|_| number < 400) {
                    let message = MessageBytes::Borrowed(&number.to_le_bytes());
                    connection.send(Channel::ORDERED, message, false).unwrap();
                    for _ in 0..if is_outage { burst / 100 } else { 0 } {
                        connection.send_payload(PayloadKind::Snapshot, 0, &[0; 1000]);
                    }
                }
                let news = frame(&network, &mut ends);
                arrived.iter_mut().zip(news).for_each(|(all, new)| all.extend(new));
            }
            for (end, arrived) in ends.iter_mut().zip(arrived) {
                assert!(arrived.into_iter().eq(0..400), "2^{bits}, a burst of {burst}");
                assert!(end.connection.recovery.sent_packets().acked_end() > 1 << bits);
            }
        }
    }
}
