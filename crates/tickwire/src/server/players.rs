//! What the server does with its players' inputs and writes.

use std::time::Duration;

use super::Server;
use crate::event::outbox::Outbox;
use crate::input::log::INPUTS;
use crate::input::queue::{InputQueue, Now};
use crate::input::{Input, InputStats, InputStatus};
use crate::limits::MAX_EXTRAPOLATION;
use crate::owned::WRITES;
use crate::predict::{Glimpse, When};
use crate::schema::Schema;
use crate::schema::packed::Unpacker;
use crate::snapshot::past::Moment;
use crate::time::ticks_in;
use crate::wire::bytes::Malformed;
use crate::{ClientId, Entity};

/// What the server keeps for a client beside its snapshots.
#[derive(Debug)]
pub(super) struct Player {
    pub inputs: Option<InputQueue>,
    pub events: Outbox,
}

impl Player {
    pub fn new(schema: &Schema) -> Self {
        Self {
            inputs: schema.input_signal().map(|input| InputQueue::new(&input.layout)),
            events: Outbox::default(),
        }
    }
}

impl Server {
    /// How a client's inputs have fared, or `None` if it is not there or the game has no input.
    pub fn input_stats(&self, client: ClientId) -> Option<InputStats> {
        Some(self.players.get(&client)?.inputs.as_ref()?.stats)
    }

    fn input_now(&self) -> Now {
        let (time, rate) = (self.now(), self.protocol.tick_rate());
        let phase = (time.secs_since(self.clock.tick_time(rate)) * f64::from(rate)).min(1.0);
        Now { time, tick: self.clock.tick, phase, rate, window: self.protocol.input_window.into() }
    }

    pub(super) fn take_parcel(
        &mut self,
        client: ClientId,
        packet: u64,
        bytes: &[u8],
    ) -> Result<(), Malformed> {
        let (now, Some((&kind, rest))) = (self.input_now(), bytes.split_first()) else {
            return Ok(());
        };
        let (mut parcel, Some(player)) = (Unpacker::new(rest), self.players.get_mut(&client))
        else {
            return Ok(());
        };
        match (kind, player.inputs.as_mut().zip(self.protocol.schema().input_signal())) {
            (INPUTS, Some((queue, input))) => queue.receive(&mut parcel, &input.layout, now),
            (WRITES, _) => self.umpire.receive(
                &mut parcel,
                (client, packet),
                &mut self.world,
                &self.protocol.checks,
                now.time,
            ),
            // A later build may send more.
            _ => Ok(()),
        }
    }

    /// Gives each player's entities the input of the tick that begins.
    pub(super) fn deal_inputs(&mut self) {
        let (now, Some(signal)) = (self.input_now(), self.protocol.schema().input_signal()) else {
            return;
        };
        if !self.has_own_schema() {
            return;
        }
        let queues = self.players.values_mut().filter_map(|player| player.inputs.as_mut());
        queues.for_each(|queue| queue.advance(&signal.layout, now));
        let before = std::mem::take(&mut self.dealt);
        for (entity, row) in self.world.player_rows().collect::<Vec<_>>() {
            let sharing = self.world.sharing_at(row);
            let Some(owner) = sharing.owner.filter(|_| sharing.controlled || sharing.predicted)
            else {
                // Or it would go on with its last input, presses and all.
                if before.binary_search(&entity).is_ok() {
                    self.world.give_input(row, signal.layout.zero());
                }
                continue;
            };
            self.dealt.push(entity);
            let queue = self.players.get(&owner).and_then(|player| player.inputs.as_ref());
            self.world.give_input(
                row,
                queue.map_or(signal.layout.zero(), |queue| queue.current.0.record.all()),
            );
        }
    }

    fn input_of(&self, entity: Entity) -> Option<&(Input, InputStatus)> {
        Some(&self.players.get(&self.world.owner(entity)?)?.inputs.as_ref()?.current)
    }

    pub(crate) fn input_status(&self, entity: Entity) -> Option<InputStatus> {
        self.input_of(entity).map(|(_, status)| *status)
    }

    pub(crate) fn rewind(&self, entity: Entity) -> Glimpse<'_> {
        let ticks = |span: Duration| ticks_in(span, self.protocol.tick_rate());
        let oldest = (self.clock.tick as f64 - ticks(self.max_rewind)).max(0.0);
        let seen = self.input_of(entity).and_then(|(input, _)| input.seen);
        // The client has the last word on none of this.
        let seen = seen.filter(|seen| seen.to < self.clock.tick).map(|seen| match seen.time() {
            time if time < oldest || time > seen.to as f64 + ticks(MAX_EXTRAPOLATION) + 1.0 => {
                Moment::at(oldest.max(time.min(seen.to as f64)).ceil() as u64)
            }
            time if (seen.from as f64) < oldest.floor() => {
                Moment::between((oldest as u64).min(seen.to), seen.to, time)
            }
            _ => seen,
        });
        let past = self.snapshots.as_ref().and_then(|snapshots| snapshots.past()).zip(seen);
        Glimpse::new(&self.world, past.map_or(When::AsItIs, |(past, at)| When::Earlier(past, at)))
    }
}
