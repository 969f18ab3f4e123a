//! What stands in for `metrics.rs` while that feature is off.

use std::sync::Arc;
use std::time::Duration;

use super::{Levels, ServerEndpointEvent};
use crate::endpoint::carriers::Traffic;
use crate::{ClientId, Stats, Time};

pub(super) struct Metrics;

impl Metrics {
    pub fn new(_: Arc<str>, _: u16) -> Self {
        Self
    }

    pub fn count_event(&mut self, _: &ServerEndpointEvent) {}

    pub fn count_tick(&self, _: Duration) {}

    pub fn on_left(&mut self, _: ClientId, _: u64) {}

    pub fn publish(
        &mut self,
        _: Levels,
        _: impl Iterator<Item = (ClientId, Stats)>,
        _: Traffic,
        _: Time,
    ) {
    }
}
