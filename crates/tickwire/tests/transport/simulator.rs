//! The simulated network does what its links say, and the same each time.

use tickwire::sim::{Line, Link};
use tickwire::{Channel, Time};

use crate::game::*;

/// Sends 10,000 datagrams of 97 bytes, one a millisecond. Returns the number, the delay in µs and
/// the intactness of each that arrives.
fn survey(link: Link) -> Vec<(u64, u64, bool)> {
    let mut line = Line::new(link, 1);
    for number in 0..10_000 {
        line.send(Time::from_millis(number), number, &[0; 97]);
    }
    std::iter::from_fn(|| {
        let at = line.next_arrival()?;
        let (number, datagram) = line.receive(at)?;
        Some((number, at.as_micros() - number * 1000, datagram == [0; 97]))
    })
    .collect()
}

#[test]
fn each_fault_comes_as_often_as_it_was_set() {
    assert!(survey(distant()).into_iter().eq((0..10_000).map(|number| (number, 50_000, true))));
    assert!((7800..8200).contains(&survey(Link::new().loss(0.2)).len()));
    assert!((10_900..11_100).contains(&survey(Link::new().duplicates(0.1)).len()));
    let damaged = survey(Link::new().corruption(0.1)).iter().filter(|it| !it.2).count();
    assert!((900..1100).contains(&damaged));
    assert_eq!([144, 145].map(|mtu| survey(Link::new().mtu(mtu)).len()), [0, 10_000]);

    let jittered = survey(distant().jitter(ms(10)));
    assert!(jittered.is_sorted() && jittered.iter().all(|it| (40_000..=60_000).contains(&it.1)));
    assert!(jittered.iter().any(|it| it.1 < 50_000) && jittered.iter().any(|it| it.1 > 59_000));
    let reordered = survey(Link::new().reorder(0.1, ms(50)));
    assert!((800..1100).contains(&reordered.windows(2).filter(|it| it[0].0 > it[1].0).count()));

    let bursty = survey(Link::new().bursts(0.002, ms(100)));
    let gaps: Vec<_> =
        bursty.windows(2).map(|it| it[1].0 - it[0].0 - 1).filter(|&gap| gap > 0).collect();
    assert!((8..30).contains(&gaps.len()) && gaps.iter().all(|gap| gap % 100 == 0), "{gaps:?}");

    // With headers each datagram is 1,000 bits, so half of them fit.
    let limited = survey(Link::new().rate(500_000).queue(ms(100)));
    assert_eq!((limited.len(), limited.iter().map(|it| it.1).max()), (5050, Some(102_000)));
}

#[test]
fn a_seed_replays_a_run() {
    let run = |seed| {
        let mut game = Game::pair(seed, awful(0.2));
        game.server.broadcast(Channel::ORDERED, [0; 100_000]).unwrap();
        game.run(secs(3));
        (game.server.public_key(), game.network.traffic(game.address()))
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1).1, run(2).1);
}

#[test]
fn nonsense_in_a_link_does_not_panic() {
    let forever = std::time::Duration::MAX;
    assert!(survey(Link::new().rate(0)).is_empty() && survey(Link::new().loss(7.0)).is_empty());
    assert_eq!(survey(Link::new().loss(f64::NAN).duplicates(-1.0)).len(), 10_000);
    let endless = Link::new().delay(forever).jitter(forever).reorder(1.0, forever).queue(forever);
    assert_eq!(survey(endless.rate(1)).len(), 10_000);
}

#[test]
fn both_directions_of_a_link_stall_together_and_lose_nothing() {
    let span = std::time::Duration::from_millis;
    let link = Link::new().delay(span(10)).stalls(span(2000), span(600));
    let [up, down] = tickwire::sim::Line::pair(link, 5).map(|mut line| {
        let mut delays = Vec::new();
        for now in (0..21_000).map(|millis| tickwire::Time::ZERO + span(millis)) {
            if now.as_micros() < 20_000_000 {
                line.send(now, now, &[0]);
            }
            delays.extend(std::iter::from_fn(|| line.receive(now).map(|(sent, _)| now - sent)));
        }
        delays
    });
    assert_eq!((up.len(), &up), (20_000, &down));
    let stalls = Vec::from_iter(up.windows(2).filter(|it| it[1] > it[0]).map(|it| it[1]));
    assert_eq!(stalls.len(), 10);
    assert!(stalls.iter().all(|it| (span(205)..span(612)).contains(it)), "{stalls:?}");
}
