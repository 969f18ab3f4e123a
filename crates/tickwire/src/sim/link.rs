//! What a link does to datagrams.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Time;
use crate::transport::packet::IP_OVERHEAD;

/// The faults of one direction of a link. Chances run from 0 to 1, and others are clamped.
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
#[doc(alias("link conditioner", "network emulation", "NetworkSimulator"))]
pub struct Link {
    delay: Duration,
    jitter: Duration,
    loss: f64,
    burst_chance: f64,
    burst_length: Duration,
    stall_spacing: Duration,
    stall_length: Duration,
    duplicates: f64,
    reorder_chance: f64,
    reorder_delay: Duration,
    corruption: f64,
    bits_per_sec: Option<u64>,
    queue: Duration,
    mtu: usize,
}

impl Default for Link {
    fn default() -> Self {
        Self::new()
    }
}

/// Its delay, loss, rate and stalls.
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ± {:?}, {:.1}% loss, ", self.delay, self.jitter, self.loss * 100.0)?;
        match self.bits_per_sec {
            Some(rate) => write!(f, "{} kbit/s", rate / 1000)?,
            None => f.write_str("no rate limit")?,
        }
        if !self.stall_spacing.is_zero() {
            write!(
                f,
                ", a stall of up to {:?} about every {:?}",
                self.stall_length, self.stall_spacing
            )?;
        }
        Ok(())
    }
}

impl Link {
    /// A perfect link: no delay, no loss and no limit.
    pub const fn new() -> Self {
        Self {
            delay: Duration::ZERO,
            jitter: Duration::ZERO,
            loss: 0.0,
            burst_chance: 0.0,
            burst_length: Duration::ZERO,
            stall_spacing: Duration::ZERO,
            stall_length: Duration::ZERO,
            duplicates: 0.0,
            reorder_chance: 0.0,
            reorder_delay: Duration::ZERO,
            corruption: 0.0,
            bits_per_sec: None,
            queue: Duration::from_millis(250),
            mtu: usize::MAX,
        }
    }

    /// A link that carries nothing.
    pub const fn dead() -> Self {
        Self::new().loss(1.0)
    }

    /// Home Wi-Fi and a nearby server: 15 ms each way, 0.5% loss, and a spike of up to 150 ms about
    /// every 5 s, as when the radio scans.
    pub const fn wifi() -> Self {
        let ms = Duration::from_millis;
        Self::new()
            .delay(ms(15))
            .jitter(ms(4))
            .loss(0.005)
            .stalls(ms(5000), ms(150))
            .rate(30_000_000)
    }

    /// A phone on the move: 40 ms each way, 0.1% loss, 5 Mbit/s behind a queue of 2 s, and a stall of up
    /// to 1.2 s about every 20 s, as at a change of cell.
    pub const fn lte() -> Self {
        let ms = Duration::from_millis;
        let link =
            Self::new().delay(ms(40)).jitter(ms(12)).loss(0.001).stalls(ms(20_000), ms(1200));
        link.rate(5_000_000).queue(ms(2000))
    }

    /// A geostationary satellite: 300 ms each way, 1% loss, and 10 Mbit/s behind a queue of 600 ms.
    pub const fn satellite() -> Self {
        let ms = Duration::from_millis;
        Self::new().delay(ms(300)).jitter(ms(15)).loss(0.01).rate(10_000_000).queue(ms(600))
    }

    /// The time one way.
    pub const fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Each delay is up to this much longer or shorter. Jitter alone keeps datagrams in order.
    pub const fn jitter(mut self, jitter: Duration) -> Self {
        self.jitter = jitter;
        self
    }

    /// The chance that a datagram is lost, each by itself.
    pub const fn loss(mut self, chance: f64) -> Self {
        self.loss = chance;
        self
    }

    /// The chance that a datagram starts an outage, in which all are lost for `length`.
    pub const fn bursts(mut self, chance: f64, length: Duration) -> Self {
        (self.burst_chance, self.burst_length) = (chance, length);
        self
    }

    /// About once in every `spacing` nothing moves, for a third of `longest` or up to all of it. Nothing is
    /// lost, unless a [queue](Self::queue) overflows. Both directions of a machine's link stall together.
    pub const fn stalls(mut self, spacing: Duration, longest: Duration) -> Self {
        (self.stall_spacing, self.stall_length) = (spacing, longest);
        self
    }

    /// The chance that a datagram arrives twice.
    pub const fn duplicates(mut self, chance: f64) -> Self {
        self.duplicates = chance;
        self
    }

    /// The chance that a datagram is held back for up to `extra`, while later ones pass it.
    pub const fn reorder(mut self, chance: f64, extra: Duration) -> Self {
        (self.reorder_chance, self.reorder_delay) = (chance, extra);
        self
    }

    /// The chance that one bit of a datagram is flipped.
    pub const fn corruption(mut self, chance: f64) -> Self {
        self.corruption = chance;
        self
    }

    /// Limits the rate, in bits a second with 28 bytes of IP and UDP headers on each datagram.
    pub const fn rate(mut self, bits_per_sec: u64) -> Self {
        self.bits_per_sec = Some(bits_per_sec);
        self
    }

    /// A datagram that would wait longer than this for the rate is dropped. The default is 250 ms.
    pub const fn queue(mut self, longest_wait: Duration) -> Self {
        self.queue = longest_wait;
        self
    }

    /// Drops a datagram that is larger than this with 48 bytes of IPv6 and UDP headers.
    pub const fn mtu(mut self, bytes: usize) -> Self {
        self.mtu = bytes;
        self
    }
}

/// A datagram on its way.
#[derive(Debug, Clone, Copy)]
pub(super) struct Trip {
    /// When it leaves the last queue.
    departure: Time,
    /// How long it flies after that.
    flight: Duration,
    pub copies: u8,
    flipped_bit: Option<usize>,
}

impl Trip {
    pub fn new(now: Time) -> Self {
        Self { departure: now, flight: Duration::ZERO, copies: 1, flipped_bit: None }
    }

    pub fn arrival(&self) -> Time {
        self.departure + self.flight
    }

    pub fn damage(&self, datagram: &mut [u8]) {
        if let Some(bit) = self.flipped_bit {
            datagram[bit / 8] ^= 1 << (bit % 8);
        }
    }
}

/// One direction of a link, with its queue and its luck.
#[derive(Debug)]
pub(super) struct Shaper {
    pub link: Link,
    /// Datagrams that found the queue full.
    pub overflows: u64,
    rng: ChaCha8Rng,
    /// Stalls follow from this and the time alone, so two directions can share them.
    stall_seed: u64,
    /// The latest span of `stall_spacing` that was asked about, and when it stalls.
    stall: Option<(Link, u64, Range<Time>)>,
    busy_until_nanos: u128,
    outage_until: Time,
    /// When the last datagram that kept its place was through.
    last_through: Time,
}

impl Shaper {
    pub fn new(link: Link, rng: ChaCha8Rng, stall_seed: u64) -> Self {
        Self {
            link,
            overflows: 0,
            rng,
            stall_seed,
            stall: None,
            busy_until_nanos: 0,
            outage_until: Time::ZERO,
            last_through: Time::ZERO,
        }
    }

    fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.random::<f64>() < chance
    }

    fn part_of(&mut self, span: Duration) -> Duration {
        Time::ZERO.after_secs(span.as_secs_f64() * self.rng.random::<f64>()) - Time::ZERO
    }

    /// The first moment from `time` on at which the link moves.
    fn after_stall(&mut self, time: Time) -> Time {
        let (link, spacing) = (self.link, self.link.stall_spacing);
        let Some(span) = u128::from(time.as_micros()).checked_div(spacing.as_micros()) else {
            return time;
        };
        self.stall.take_if(|stall| (stall.0, stall.1) != (link, span as u64));
        let (.., stall) = self.stall.get_or_insert_with(|| {
            let mut rng = ChaCha8Rng::seed_from_u64(self.stall_seed);
            rng.set_stream(span as u64);
            let length =
                link.stall_length.min(spacing).as_secs_f64() * rng.random_range(1.0 / 3.0..1.0);
            let start = (spacing.as_secs_f64() - length) * rng.random::<f64>();
            let start = Time::from_micros((span * spacing.as_micros()) as u64).after_secs(start);
            (link, span as u64, start..start.after_secs(length))
        });
        if stall.contains(&time) { stall.end } else { time }
    }

    /// Takes a datagram of `len` bytes across, unless it is lost. What is lost by chance has used
    /// the rate all the same.
    pub fn cross(&mut self, mut trip: Trip, len: usize) -> Option<Trip> {
        let link = self.link;
        if len + 48 > link.mtu {
            return None;
        }
        let entry_nanos = u128::from(trip.departure.as_micros()) * 1000;
        trip.departure = self.after_stall(trip.departure);
        if let Some(bits_per_sec) = link.bits_per_sec {
            let start_nanos =
                self.busy_until_nanos.max(u128::from(trip.departure.as_micros()) * 1000);
            if start_nanos - entry_nanos > link.queue.as_nanos() {
                self.overflows += 1;
                return None;
            }
            let bits = (len + IP_OVERHEAD) as u128 * 8;
            let nanos = (bits * 1_000_000_000).checked_div(bits_per_sec.into())?;
            self.busy_until_nanos = start_nanos + nanos;
            trip.departure = Time::from_micros((self.busy_until_nanos / 1000) as u64);
        }
        if trip.departure >= self.outage_until && self.happens(link.burst_chance) {
            self.outage_until = trip.departure + link.burst_length;
        }
        if trip.departure < self.outage_until || self.happens(link.loss) {
            return None;
        }
        let mut delay = link.delay;
        if !link.jitter.is_zero() {
            let swing = self.part_of(link.jitter.saturating_mul(2));
            delay = delay.saturating_add(swing).saturating_sub(link.jitter);
            self.last_through = self.last_through.max(trip.departure + delay);
            delay = self.last_through - trip.departure;
        }
        if self.happens(link.reorder_chance) {
            delay = delay.saturating_add(self.part_of(link.reorder_delay));
        }
        trip.flight = trip.flight.saturating_add(delay);
        trip.copies += u8::from(self.happens(link.duplicates));
        if len > 0 && self.happens(link.corruption) {
            trip.flipped_bit = Some(self.rng.random_range(0..len as u64 * 8) as usize);
        }
        Some(trip)
    }
}
