//! Interpolation: the entities that a client does not predict, drawn between two snapshots.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::smoothing::{Jump, Smoothing};
use crate::snapshot::Row;
use crate::snapshot::receive::Receiver;
use crate::{Entity, Time, World};

/// A guess that has lasted longer than this is blended out when news comes. A shorter one is too close
/// to be seen, and leaving it alone keeps the view exactly what the server rewinds to.
const MIN_GUESS_SECS: f64 = 0.04;
/// The same for the guess that an entity still rests, which is off by all its speed.
const MIN_REST_GUESS_SECS: f64 = 0.01;
/// After a longer one it may be far off, and is corrected as a prediction is.
const MAX_EVEN_SECS: f64 = 0.15;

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
    /// What the view has of it.
    shown: Option<Arc<Row>>,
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
    moving: BTreeMap<Entity, Moving>,
}

/// Puts an entity in `view` as it is at `time`, or takes it out. Returns the row that it shows.
pub(super) fn draw(
    view: &mut World,
    receiver: &Receiver,
    entity: Entity,
    shown: Option<&Row>,
    (time, reach): (f64, f64),
) -> Option<Arc<Row>> {
    let (state, mirror) = (receiver.interpolate(entity, time, reach), receiver.mirror());
    match state {
        Some(state) => mirror.draw(view, shown, state),
        None => _ = mirror.local(entity).map(|local| view.despawn(local)),
    }
    state.map(|state| state.row().clone())
}

impl Interpolation {
    pub fn take_news(&mut self, receiver: &mut Receiver) {
        for (entity, known_until) in receiver.take_dirty() {
            let moving = self.moving.entry(entity).or_default();
            moving.known_until = Some(moving.known_until.unwrap_or(known_until).min(known_until));
            moving.has_news = true;
        }
    }

    /// Has an entity drawn in the next frame, because something else has touched it in the view.
    pub fn redraw(&mut self, entity: Entity) {
        self.moving.entry(entity).or_default();
    }

    /// Takes over an entity that has been drawn in another way, and does not show it before the tick `floor`.
    pub fn adopt(&mut self, entity: Entity, floor: f64) {
        let floor = self.moving.get(&entity).map_or(floor, |it| it.floor.max(floor));
        self.moving.insert(entity, Moving { floor, ..Moving::default() });
    }

    pub fn entities(&self) -> impl Iterator<Item = Entity> + '_ {
        self.moving.keys().copied()
    }

    /// Draws all but the entities that are `predicted`.
    pub fn show(
        &mut self,
        view: &mut World,
        receiver: &Receiver,
        smoothing: &mut Smoothing,
        predicted: impl Fn(Entity) -> bool,
        [last, frame]: [Frame; 2],
    ) {
        self.moving.retain(|&entity, moving| {
            if receiver.mirror().local(entity).is_some_and(&predicted) {
                return false;
            }
            let resting_since = receiver.resting_since(entity, 0);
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
                smoothing.hide(view, entity, (jump, last.now), |view| {
                    let then = last.time.min(frame.time).max(moving.floor);
                    moving.shown =
                        draw(view, receiver, entity, moving.shown.as_deref(), (then, reach));
                });
            }
            let time = frame.time.max(moving.floor);
            if receiver.is_amended_within(entity, last.time.max(moving.floor), time) {
                smoothing.hide(view, entity, (Jump::Correction, last.now), |view| {
                    moving.shown =
                        draw(view, receiver, entity, moving.shown.as_deref(), (time, reach));
                });
            }
            moving.shown = draw(view, receiver, entity, moving.shown.as_deref(), (time, reach));
            (moving.has_news, moving.was_moving) = (false, resting_since.is_none());
            moving.known_until = resting_since.is_none().then(|| receiver.last_news(entity));
            // One that was carried on too far has to come back once it is known to rest.
            resting_since.is_none_or(|last| frame.time < (last as f64).max(moving.floor))
        });
    }
}
