//! The world that a client draws, and its guess at where the others are by now.

use super::Client;
use super::play::{Play, Session};
use crate::limits::MAX_ESTIMATE;
use crate::predict::view::View;
use crate::predict::{Glimpse, When};
use crate::snapshot::past::Moment;
use crate::time::ticks_in;
use crate::{Entity, World};

impl Client {
    /// The world as it should be drawn now: this client's predicted entities in the present, and
    /// all else a little in the past, moving smoothly at any frame rate. Call it once a frame, after
    /// the ticks. Inputs tell the server what it showed, for [`Step::rewind`](crate::Step::rewind).
    pub fn view(&mut self) -> &World {
        self.end_tick();
        let (now, own_time) = (self.now(), self.own_time());
        let (Play { view, predictor, session, seen, drawn_tick, .. }, state) =
            (&mut self.play, &mut self.state);
        // A tool's world takes the server's schema once that arrives.
        view.take_if(|view| view.world.schema() != state.world.schema());
        let view = view.get_or_insert_with(|| {
            state.receiver.keep_past();
            View::new(World::new(state.world.schema()))
        });
        let Some(Session { view_clock, author, .. }) = session else { return &view.world };
        let moment = view_clock.read(now).and_then(|time| view_clock.moment(time));
        let time = moment.map_or(
            state.receiver.newest().map_or(0.0, |stamp| stamp.tick.get() as f64),
            Moment::time,
        );
        *seen = moment;
        view.set_predicted(predictor.entities());
        view.show(&mut state.receiver, time, view_clock.reach());
        let share = own_time.map_or(1.0, |time| (time - predictor.cursor as f64).clamp(0.0, 1.0));
        *drawn_tick = own_time.map_or(time, |_| predictor.cursor as f64 - 1.0 + share);
        predictor.draw(&mut view.world, share, now);
        for (entity, row, component) in author.written(&state.world) {
            if let Some(drawn) = view.world.row(entity) {
                let record = state.world.exact_record(row, component);
                view.world.store_exact(drawn, component, record.all());
                view.stirred.iter_mut().for_each(|all| _ = all.insert(entity));
            }
        }
        &view.world
    }

    /// What [`view`](Self::view) gave last, or the [`world`](Self::world) if it was never called.
    /// It leaves the client free to be asked other things while drawing.
    pub fn last_view(&self) -> &World {
        self.play.view.as_ref().map_or(self.world(), |view| &view.world)
    }

    /// The entities that may have come, changed or gone in the view since the last call, ascending. The first
    /// call gives them all. It is for an engine that copies the view into a scene of its own.
    pub fn take_view_changes(&mut self) -> Vec<Entity> {
        self.play.view.as_mut().map(View::take_stirred).unwrap_or_default()
    }

    /// The time in ticks at which the last [`view`](Self::view) showed the entities that are not predicted.
    pub fn view_time(&self) -> Option<f64> {
        self.play.seen.map(Moment::time)
    }

    pub(crate) fn rewind(&self) -> Glimpse<'_> {
        Glimpse::new(self.last_view(), When::AsItIs)
    }

    /// The others as they probably are at the moment in which the last [`view`](Self::view) showed the
    /// predicted entities. Draw from it what a player stands on or rides, so that the two stay together.
    pub fn estimate(&self) -> Glimpse<'_> {
        self.estimate_at(self.play.drawn_tick)
    }

    pub(crate) fn estimate_at(&self, time: f64) -> Glimpse<'_> {
        let reach = ticks_in(MAX_ESTIMATE, self.tick_rate());
        Glimpse::new(self.world(), When::Later { receiver: &self.state.receiver, time, reach })
    }
}
