//! The world to draw: other entities a little in the past, and the client's own in the present.

use super::Prediction;
use super::interpolation::Interpolation;
use crate::clock::ClientClock;
use crate::owner_write::WriteSender;
use crate::snapshot::history::Moment;
use crate::snapshot::receive::Receiver;
use crate::{Entity, Time, World};

#[derive(Debug, Default)]
pub(crate) struct View {
    /// There from the first frame, so a client that never draws keeps no history.
    drawn: Option<Interpolation>,
    /// The moment at which the last frame showed the others.
    seen: Option<Moment>,
    /// The time in ticks at which it showed the predicted entities.
    predicted_time: f64,
}

impl View {
    /// Starts a frame with the entities that are not predicted.
    pub fn draw_others(
        &mut self,
        world: &World,
        receiver: &mut Receiver,
        prediction: &Prediction,
        clock: &mut ClientClock,
        now: Time,
    ) {
        // A tool's world takes the server's schema once that arrives.
        self.drawn.take_if(|drawn| drawn.world().schema() != world.schema());
        let drawn = self.drawn.get_or_insert_with(|| {
            receiver.keep_history();
            Interpolation::new(World::new(world.schema()))
        });
        let clock = clock.view();
        self.seen = clock.read(now).and_then(|time| clock.moment(time));
        let newest = receiver.newest().map_or(0.0, |stamp| stamp.tick.get() as f64);
        self.predicted_time = self.seen.map_or(newest, Moment::time);
        drawn.set_predicted(prediction.entities());
        drawn.show(receiver, self.predicted_time, clock.reach());
    }

    /// Adds the predicted entities, at `own_time` if the clock of inputs runs.
    pub fn draw_predicted(&mut self, prediction: &Prediction, own_time: Option<f64>, now: Time) {
        let (Some(drawn), tick) = (&mut self.drawn, prediction.tick() as f64) else { return };
        let share = own_time.map_or(1.0, |time| (time - tick).clamp(0.0, 1.0));
        if own_time.is_some() {
            self.predicted_time = tick - 1.0 + share;
        }
        prediction.draw(drawn.world_mut(), share, now);
    }

    /// Shows what this client writes itself as it is now, and not as the server echoes it.
    pub fn draw_writes(&mut self, world: &World, writes: &WriteSender) {
        let Some(drawn) = &mut self.drawn else { return };
        for (entity, row, component) in writes.written(world) {
            let storage = drawn.world_mut().storage_mut();
            if let Some(drawn_row) = storage.row(entity) {
                storage.store_exact(
                    drawn_row,
                    component,
                    world.storage().exact_record(row, component).all(),
                );
                drawn.note_changed(entity);
            }
        }
    }

    /// The last frame, if there has been one.
    pub fn world(&self) -> Option<&World> {
        self.drawn.as_ref().map(Interpolation::world)
    }

    pub fn take_changes(&mut self) -> Vec<Entity> {
        self.drawn.as_mut().map(Interpolation::take_dirty).unwrap_or_default()
    }

    pub fn seen(&self) -> Option<Moment> {
        self.seen
    }

    pub fn predicted_time(&self) -> f64 {
        self.predicted_time
    }
}
