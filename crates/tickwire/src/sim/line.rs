//! Datagrams in flight.

use std::collections::VecDeque;
use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::link::{Link, Shaper, Trip};
use crate::Time;
use crate::limits::MAX_SIMULATED_IN_FLIGHT;

/// Spare memory is freed after this long unused, so that a burst does not cost memory for good.
const SPARE_LIFE: Duration = Duration::from_secs(10);

/// Datagrams in their order of arrival, each with a label.
#[derive(Debug)]
pub(super) struct InFlight<T> {
    datagrams: VecDeque<(Time, T, Vec<u8>)>,
    /// Memory of those that have arrived, for the next, with the time of its last use.
    spare: VecDeque<(Time, Vec<u8>)>,
}

impl<T: Clone> InFlight<T> {
    pub fn new() -> Self {
        Self { datagrams: VecDeque::new(), spare: VecDeque::new() }
    }

    /// Returns false if there is no room.
    pub fn push(&mut self, trip: Trip, label: T, datagram: &[u8]) -> bool {
        if self.datagrams.len() >= MAX_SIMULATED_IN_FLIGHT {
            return false;
        }
        let arrival = trip.arrival();
        for _ in 0..trip.copies {
            let (_, mut bytes) = self.spare.pop_back().unwrap_or_default();
            datagram.clone_into(&mut bytes);
            trip.damage(&mut bytes);
            let index = match self.datagrams.back() {
                Some(last) if last.0 > arrival => {
                    self.datagrams.partition_point(|it| it.0 <= arrival)
                }
                _ => self.datagrams.len(),
            };
            self.datagrams.insert(index, (arrival, label.clone(), bytes));
        }
        true
    }

    pub fn next_arrival(&self) -> Option<Time> {
        self.datagrams.front().map(|&(arrival, ..)| arrival)
    }

    pub fn pop(&mut self, now: Time) -> Option<(T, &[u8])> {
        let (_, label, bytes) = self.datagrams.pop_front_if(|(arrival, ..)| *arrival <= now)?;
        self.spare.pop_front_if(|(used, _)| *used + SPARE_LIFE < now);
        self.spare.push_back((now, bytes));
        Some((label, &self.spare.back()?.1))
    }
}

/// One direction of a [`Link`] by itself, on the caller's clock, to put between real programs.
///
/// Each datagram travels with a label of type `T`, such as its destination.
#[derive(Debug)]
pub struct Line<T> {
    shaper: Shaper,
    in_flight: InFlight<T>,
}

impl<T: Clone> Line<T> {
    /// A line whose luck follows from `seed`.
    pub fn new(link: Link, seed: u64) -> Self {
        Self::with_seeds(link, seed, seed)
    }

    /// The two directions of one link, which [stall](Link::stalls) together.
    pub fn pair(link: Link, seed: u64) -> [Self; 2] {
        [seed, seed ^ 1].map(|own| Self::with_seeds(link, own, seed))
    }

    fn with_seeds(link: Link, seed: u64, stall_seed: u64) -> Self {
        let shaper = Shaper::new(link, ChaCha8Rng::seed_from_u64(seed), stall_seed);
        Self { shaper, in_flight: InFlight::new() }
    }

    /// Puts a datagram on the line. Returns false if it will never arrive.
    pub fn send(&mut self, now: Time, label: T, datagram: &[u8]) -> bool {
        let trip = self.shaper.cross(Trip::new(now), datagram.len());
        trip.is_some_and(|trip| self.in_flight.push(trip, label, datagram))
    }

    /// How many datagrams are on the line.
    pub fn in_flight(&self) -> usize {
        self.in_flight.datagrams.len()
    }

    /// When the next datagram arrives.
    pub fn next_arrival(&self) -> Option<Time> {
        self.in_flight.next_arrival()
    }

    /// Takes a datagram that has arrived by `now`.
    pub fn receive(&mut self, now: Time) -> Option<(T, &[u8])> {
        self.in_flight.pop(now)
    }
}
