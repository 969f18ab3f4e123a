//! Interpolation: the entities that a client does not predict, drawn between two snapshots.

use super::smoothing::{Jump, Smoothing};
use crate::dense_map::DenseMap;
use crate::snapshot::receive::{Hints, Motion, Receiver};
use crate::{Entity, Time, World};

/// A guess that has lasted longer than this is blended out when news comes. A shorter one is too close
/// to be seen, and leaving it alone keeps the view exactly what the server rewinds to.
const MIN_GUESS_SECS: f64 = 0.04;
/// The same for the guess that an entity still rests, which is off by all its speed.
const MIN_REST_GUESS_SECS: f64 = 0.01;
/// After a longer one it may be far off, and is corrected as a prediction is.
const MAX_EVEN_SECS: f64 = 0.15;
/// The entities that are fetched from memory together.
const BATCH: usize = 48;

/// A frame's moment on the timeline of the others.
#[derive(Debug, Clone, Copy)]
pub(super) struct Frame {
    pub now: Time,
    /// In ticks, as is the next.
    pub time: f64,
    /// How far motion goes on where news is missing.
    pub reach: f64,
    pub tick_secs: f64,
    /// For how long it has been beyond the newest snapshot. Clients that write go on in real time meanwhile.
    pub starved_secs: f64,
}

/// An entity that may look different in the next frame.
#[derive(Debug, Default)]
struct Moving {
    hints: Hints,
    /// Something else has put it in the view.
    is_touched: bool,
    is_done: bool,
    /// The tick beyond which the last frame was a guess, if it was or may have been.
    known_until: Option<u64>,
    has_news: bool,
    /// The last frame has drawn it, and not as resting.
    was_moving: bool,
    /// It is not drawn earlier than this, because it has been seen later already.
    floor: f64,
}

#[derive(Debug, Default)]
pub(super) struct Interpolation {
    moving: DenseMap<Entity, Moving>,
}

impl Moving {
    fn touched() -> Self {
        Self { is_touched: true, ..Self::default() }
    }

    #[inline]
    fn draw(
        &mut self,
        view: &mut World,
        receiver: &mut Receiver,
        entity: Entity,
        when: (f64, f64),
    ) {
        receiver.draw(view, (entity, &mut self.hints), !std::mem::take(&mut self.is_touched), when);
    }
}

impl Interpolation {
    pub fn take_news(&mut self, receiver: &mut Receiver) {
        let mut place = 0;
        receiver.take_news(|entity, hints, known_until| {
            // They mostly come in the order of the last time.
            place += 1;
            let moving = self
                .moving
                .get_near_or(entity, &mut place, || Moving { hints, ..Moving::default() });
            moving.known_until = Some(moving.known_until.unwrap_or(known_until).min(known_until));
            moving.has_news = true;
        });
    }

    /// Has an entity drawn in the next frame, because something else has touched it in the view.
    pub fn redraw(&mut self, entity: Entity) {
        self.moving.get_near_or(entity, &mut 0, Moving::touched);
    }

    /// Takes over an entity that has been drawn in another way, and does not show it before the tick `floor`.
    pub fn adopt(&mut self, entity: Entity, floor: f64) {
        let moving = self.moving.get_near_or(entity, &mut 0, Moving::default);
        *moving = Moving { floor: moving.floor.max(floor), ..Moving::touched() };
    }

    pub fn entities(&self) -> impl Iterator<Item = Entity> + '_ {
        self.moving.keys()
    }

    /// Draws all but the entities that are `predicted`.
    pub fn show(
        &mut self,
        view: &mut World,
        receiver: &mut Receiver,
        smoothing: &mut Smoothing,
        predicted: impl Fn(Entity) -> bool,
        [last, frame]: [Frame; 2],
    ) {
        let mut draw = |entity, moving: &mut Moving, view: &mut World, receiver: &mut Receiver| {
            if receiver.mirror().local(entity).is_some_and(&predicted) {
                return false;
            }
            let time = frame.time.max(moving.floor);
            let Motion { resting_since, last_news, jumps } =
                receiver.motion(entity, &mut moving.hints, [last.time.max(moving.floor), time]);
            let reach = if resting_since.is_some() { 0.0 } else { frame.reach };
            let guessed =
                moving.known_until.map(|tick| (last.time - tick as f64) * frame.tick_secs);
            let guessed =
                guessed.filter(|&secs| secs > 0.0).map_or(0.0, |it| it.max(last.starved_secs));
            let least = if moving.was_moving { MIN_GUESS_SECS } else { MIN_REST_GUESS_SECS };
            if guessed > least && (moving.has_news || resting_since.is_some()) {
                let is_long = guessed > MAX_EVEN_SECS;
                let jump = if is_long {
                    Jump::Correction
                } else {
                    Jump::News { secs: guessed + MIN_GUESS_SECS }
                };
                let then = last.time.min(frame.time).max(moving.floor);
                smoothing.hide(view, entity, (jump, last.now), |view| {
                    moving.draw(view, receiver, entity, (then, reach))
                });
            }
            if jumps {
                let jump = (Jump::Correction, last.now);
                smoothing.hide(view, entity, jump, |view| {
                    moving.draw(view, receiver, entity, (time, reach))
                });
            }
            moving.draw(view, receiver, entity, (time, reach));
            (moving.has_news, moving.was_moving) = (false, resting_since.is_none());
            moving.known_until = resting_since.is_none().then_some(last_news);
            // One that was carried on too far has to come back once it is known to rest.
            resting_since.is_none_or(|last| frame.time < (last as f64).max(moving.floor))
        };
        for batch in self.moving.entries_mut().chunks_mut(BATCH) {
            receiver.prefetch(batch.iter().map(|it| it.1.hints), frame.time, view);
            for (entity, moving) in batch {
                moving.is_done = !draw(*entity, moving, view, receiver);
            }
        }
        self.moving.retain(|_, moving| !moving.is_done);
        receiver.note_drawn(frame.time);
    }
}
