//! A client's frame, from top to bottom.
//!
//! 1. What has arrived is applied to the world, and the prediction is reconciled with it.
//! 2. Each tick that is due begins with its input. After a misprediction, ticks run again.
//! 3. The game's step runs.
//! 4. The tick ends, and the last one of the frame queues the inputs.
//! 5. What is queued leaves.
//! 6. The view is drawn.

use crate::call::CallClient;
use crate::clock::ClientClock;
use crate::endpoint::ClientEndpoint;
use crate::event::EventReceiver;
use crate::input::InputSender;
use crate::owner_write::WriteSender;
use crate::predict::{Prediction, View};
use crate::record::recorder::{RecordedGame, Recording};
use crate::snapshot::SnapshotClient;
use crate::snapshot::receive::{Outcome, Refusal};
use crate::transport::{Arrival, DeliveryStatus, PayloadKind, Stream};
use crate::{Reason, Tick, World};

/// The parts of a client that a tick works with.
pub(crate) struct ClientTick<'a> {
    pub endpoint: &'a mut ClientEndpoint,
    pub clock: &'a mut ClientClock,
    pub world: &'a mut World,
    pub snapshots: &'a mut SnapshotClient,
    pub inputs: &'a mut InputSender,
    pub writes: &'a mut WriteSender,
    pub events: &'a mut EventReceiver,
    pub calls: &'a mut CallClient,
    pub prediction: &'a mut Prediction,
    pub view: &'a mut View,
    pub recording: &'a mut Recording,
}

/// 1. What has arrived.
impl ClientTick<'_> {
    /// Takes what the connection holds.
    pub fn receive(&mut self) {
        while let Some(status) = self.endpoint.connection_mut().next_delivery_status() {
            match status {
                (PayloadKind::Inputs, DeliveryStatus::Delivered(tag)) => {
                    self.inputs.acknowledge(tag)
                }
                (PayloadKind::OwnerWrites, DeliveryStatus::Delivered(tag)) => {
                    self.writes.acknowledge(tag)
                }
                _ => {}
            }
        }
        while let Some(arrival) = self.endpoint.connection_mut().next_arrival() {
            let is_calls = matches!(arrival, Arrival::Stream { stream: Stream::Calls, .. });
            if is_calls || !self.snapshots.is_one_at_a_time() || self.endpoint.awaits_schema() {
                self.apply(arrival);
                continue;
            }
            self.snapshots.hold(arrival);
            while let Some(oldest) = self.snapshots.next_excess() {
                self.apply(oldest);
            }
        }
        self.reconcile();
    }

    /// For a client that takes snapshots one at a time. Returns whether a tick has become whole.
    pub fn apply_next_snapshot(&mut self) -> bool {
        let mut is_whole = false;
        while !is_whole
            && let Some(arrival) =
                self.snapshots.next_held(self.endpoint.connection().reason().is_some())
        {
            is_whole = self.apply(arrival);
        }
        self.reconcile();
        is_whole
    }

    /// Returns whether the world now holds a new tick whole.
    fn apply(&mut self, arrival: Arrival) -> bool {
        self.route(arrival).unwrap_or_else(|refusal| {
            self.snapshots.fail();
            self.endpoint.connection_mut().abort(match refusal {
                Refusal::Malformed(cause) => Reason::ProtocolViolation(cause.to_string()),
                Refusal::Incompatible(cause) => Reason::Incompatible(cause.to_string()),
            });
            false
        })
    }

    fn route(&mut self, arrival: Arrival) -> Result<bool, Refusal> {
        match arrival {
            Arrival::Stream { stream: Stream::Calls, bytes } => self.calls.receive(bytes),
            _ if self.snapshots.has_failed() => {}
            Arrival::Stream { stream: Stream::State, bytes } => {
                self.prediction.restore_confirmed(self.world);
                match self.snapshots.begin_batch().message(&bytes, self.world)? {
                    Some(Outcome::Whole) => return Ok(true),
                    Some(Outcome::Reset { epoch, map }) => self.on_reset(epoch, map),
                    None => {}
                }
                if self.endpoint.awaits_schema() {
                    self.on_server_schema()?;
                }
            }
            Arrival::Payload { packet_number, bytes } => {
                match PayloadKind::split_from_server(&bytes) {
                    (PayloadKind::Snapshot, part) => {
                        self.prediction.restore_confirmed(self.world);
                        return Ok(self.snapshots.begin_batch().payload(
                            packet_number,
                            part,
                            self.world,
                        )?);
                    }
                    (PayloadKind::Events, events) => {
                        let receiver = self.snapshots.receiver_mut();
                        let report = self.events.receive(events, |event| {
                            receiver.note_event(
                                event.tick,
                                event.kind,
                                event.entity,
                                &event.record,
                            );
                        })?;
                        if let Some(report) = report {
                            self.inputs.on_report(report, self.clock);
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(false)
    }

    /// Matches this build's types with the server's. Only then does the client count as connected.
    fn on_server_schema(&mut self) -> Result<(), Refusal> {
        let (receiver, ours) = (self.snapshots.receiver(), self.world.schema());
        let Some((theirs, rate)) = receiver.server_schema().zip(receiver.tick_rate()) else {
            return Ok(());
        };
        self.inputs.on_server_schema(theirs)?;
        self.events.on_server_schema(theirs, ours)?;
        self.writes.on_server_schema(theirs, ours)?;
        self.calls.on_server_schema(theirs, ours)?;
        self.prediction.on_server_schema(theirs, self.world);
        *self.clock = ClientClock::new(rate);
        self.endpoint.on_schema();
        Ok(())
    }

    /// The server has emptied our world, for a new map or a resync.
    fn on_reset(&mut self, epoch: u64, map: Option<String>) {
        let Some(map) = map else {
            return self.snapshots.send_ready(epoch, self.endpoint.connection_mut());
        };
        self.events.clear();
        let theirs = self.snapshots.receiver().server_schema();
        // No call comes before the map of the join.
        if epoch > 1 && theirs.is_some_and(|it| !it.call_signals().is_empty()) {
            self.calls.queue_map(epoch, map);
        } else {
            self.snapshots.announce_map(epoch, map);
        }
    }

    /// Runs after a batch of snapshots. Until the last line, the world holds nothing predicted.
    fn reconcile(&mut self) {
        if !self.snapshots.end_batch(self.world) {
            return;
        }
        let (now, receiver) = (self.endpoint.now(), self.snapshots.receiver());
        let newest = receiver.newest();
        if let Some(stamp) = newest {
            let tick = stamp.tick.get();
            if let Some(server) = self.endpoint.server_info().filter(|_| self.recording.is_on()) {
                let has = &|entity| receiver.confirmed_tick(entity).is_some();
                let game = RecordedGame { game: &server.game, tick_rate: self.clock.rate(), has };
                self.recording.capture(game, self.world, (tick, stamp.time), now);
            }
            let round_trip = self.endpoint.connection().stats(now).round_trip;
            let own_tick = self.inputs.has_started().then(|| self.prediction.newest_tick());
            self.clock.on_snapshot(now, tick, round_trip, own_tick);
        }
        // Predicted entities arrive together, and in every snapshot.
        let ticks = self.world.predicted_rows().filter_map(|(it, _)| receiver.confirmed_tick(it));
        let tick = ticks.max().or(newest.map(|stamp| stamp.tick));
        self.prediction.reconcile(self.world, tick.map(Tick::get), now);
    }
}

/// 2. A tick begins.
impl ClientTick<'_> {
    /// Returns whether one was due.
    pub fn begin(&mut self) -> bool {
        if self.clock.input().has_restarted() {
            self.follow_restart();
        }
        if !self.is_tick_due() {
            return false;
        }
        self.snapshots.receiver_mut().keep_history();
        let tick = self.prediction.tick() + 1;
        if !self.prediction.is_replaying() {
            self.inputs.stamp(tick, self.view.seen(), self.clock, self.endpoint.now());
        }
        self.inputs.apply(tick, self.clock.rate(), self.world);
        self.world.begin_predicted_tick(tick);
        true
    }

    pub fn is_tick_due(&mut self) -> bool {
        let Some((time, latest)) = self.own_time().zip(self.latest_tick()) else { return false };
        self.prediction.plan(time as u64, latest, self.clock.rate(), !self.inputs.has_started())
    }

    /// After a server's stall, goes back from the ticks that were run meanwhile. Waiting for the server
    /// to reach them would leave the player without control for as long.
    fn follow_restart(&mut self) {
        let Some(tick) = self.own_time().map(|time| time as u64) else { return };
        if self.prediction.newest_tick() > tick {
            if !self.inputs.start_over() {
                return;
            }
            self.prediction.go_back(self.world, tick.saturating_sub(1));
            self.events.bring_forward(self.prediction.tick());
        }
        self.clock.input().acknowledge_restart();
    }

    /// The time of this client's own entities, in ticks.
    fn own_time(&mut self) -> Option<f64> {
        let latest = self
            .latest_tick()
            .filter(|_| self.inputs.is_active() && self.endpoint.is_connected())?;
        let (now, loss) = (self.endpoint.now(), self.endpoint.connection().loss());
        let ticks_per_packet = self.inputs.ticks_per_packet(self.clock.rate());
        self.clock.input().read(now, latest + 1, loss, ticks_per_packet as f64)
    }

    fn latest_tick(&self) -> Option<u64> {
        Some(self.snapshots.receiver().newest()?.tick.get())
    }
}

/// 4. The tick ends.
impl ClientTick<'_> {
    pub fn finish(&mut self) {
        let (now, was_replay) = (self.endpoint.now(), self.prediction.is_replaying());
        self.prediction.set_kept_open(false);
        self.prediction.end_tick(self.world, now);
        if !was_replay
            && self.inputs.is_packet_due(self.prediction.newest_tick(), self.clock.rate())
            && !self.is_tick_due()
        {
            self.inputs.send(self.prediction.newest_tick(), self.endpoint.connection_mut(), now);
            self.flush();
        }
    }
}

/// 5. What is queued leaves. This also runs between ticks.
impl ClientTick<'_> {
    /// Transmits, and notes the flush so that the next update can skip its own transmit.
    pub fn flush(&mut self) {
        self.endpoint.io_mut().note_flush();
        self.transmit();
    }

    pub fn transmit(&mut self) {
        let (now, rate) = (self.endpoint.now(), self.clock.rate());
        self.recording.flush_if_due(self.world, now);
        if self.endpoint.is_connected() {
            let connection = self.endpoint.connection_mut();
            if self.inputs.is_resend_due(rate, now) {
                self.inputs.send(self.prediction.newest_tick(), connection, now);
            }
            self.writes.send(self.world, self.inputs.packet_interval(rate), connection, now);
        }
        self.calls.flush(self.endpoint.connection_mut());
        self.endpoint.transmit();
    }
}

/// 6. The view.
impl ClientTick<'_> {
    pub fn draw(&mut self) {
        let (now, own_time) = (self.endpoint.now(), self.own_time());
        self.view.draw_others(
            self.world,
            self.snapshots.receiver_mut(),
            self.prediction,
            self.clock,
            now,
        );
        self.view.draw_predicted(self.prediction, own_time, now);
        self.view.draw_writes(self.world, self.writes);
    }
}
