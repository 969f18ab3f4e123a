//! The server's half: every client's inputs, and the entities that get them.

use std::collections::BTreeMap;

use super::queue::InputQueue;
use super::wire::Report;
use super::{Input, InputStats, InputStatus};
use crate::clock::TickTime;
use crate::schema::Schema;
use crate::schema::packed::Unpacker;
use crate::wire::bytes::Malformed;
use crate::{ClientId, Entity, Time, World};

#[derive(Debug)]
pub(crate) struct InputReceiver {
    schema: Schema,
    window_ticks: u64,
    /// Empty if the game has no input.
    queues: BTreeMap<ClientId, InputQueue>,
    /// The entities that got an input in the last tick, ascending.
    driven: Vec<Entity>,
    /// Of all clients that there have been.
    missed: u64,
}

impl InputReceiver {
    pub fn new(schema: &Schema, window_ticks: u64) -> Self {
        Self {
            schema: schema.clone(),
            window_ticks,
            queues: BTreeMap::new(),
            driven: Vec::new(),
            missed: 0,
        }
    }

    pub fn add_client(&mut self, client: ClientId) {
        if let Some(signal) = self.schema.input_signal() {
            self.queues.insert(client, InputQueue::new(&signal.layout, self.window_ticks));
        }
    }

    pub fn remove_client(&mut self, client: ClientId) {
        self.queues.remove(&client);
    }

    pub fn on_new_world(&mut self) {
        self.driven.clear();
    }

    pub fn receive(
        &mut self,
        client: ClientId,
        payload: &[u8],
        now: TickTime,
    ) -> Result<(), Malformed> {
        match self.queues.get_mut(&client).zip(self.schema.input_signal()) {
            Some((queue, signal)) => {
                queue.receive(&mut Unpacker::new(payload), &signal.layout, now)
            }
            None => Ok(()),
        }
    }

    /// Gives each player's entities the input of the tick that begins.
    pub fn apply(&mut self, world: &mut World, now: TickTime) {
        let signal = self.schema.input_signal().filter(|_| *world.schema() == self.schema);
        let Some(layout) = signal.map(|signal| &signal.layout) else { return };
        for queue in self.queues.values_mut() {
            let before = queue.stats().missed;
            queue.advance(layout, now);
            self.missed += queue.stats().missed - before;
        }
        let before = std::mem::take(&mut self.driven);
        for (entity, row) in world.player_rows().collect::<Vec<_>>() {
            let Some(owner) = world.control_at(row).owner else { continue };
            let input = self.queues.get(&owner).map(|queue| queue.current().0.record.all());
            world.storage_mut().give_input(row, input.unwrap_or(layout.zero()));
            self.driven.push(entity);
        }
        // One that has lost its player must not keep its last input, presses and all.
        for entity in before.into_iter().filter(|it| self.driven.binary_search(it).is_err()) {
            if let Some(row) = world.storage().row(entity) {
                world.storage_mut().give_input(row, layout.zero());
            }
        }
    }

    /// What a client's entities have in the present tick.
    pub fn current(&self, client: ClientId) -> Option<&(Input, InputStatus)> {
        Some(self.queues.get(&client)?.current())
    }

    /// How early a client's inputs have been, if it is time to tell it.
    pub fn take_report(&mut self, client: ClientId, now: Time) -> Option<Report> {
        self.queues.get_mut(&client)?.take_report(now)
    }

    pub fn stats(&self, client: ClientId) -> Option<InputStats> {
        Some(self.queues.get(&client)?.stats())
    }

    pub fn total_missed(&self) -> u64 {
        self.missed
    }
}
