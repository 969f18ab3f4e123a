//! Hiding jumps in the view. When an entity's source of truth changes, the difference that this makes
//! is laid over it, and fades.

use std::collections::BTreeMap;

use crate::schema::blend::{Floats, Offset, ease_out};
use crate::schema::flat::Flat;
use crate::schema::reader::Reader;
use crate::world::Role;
use crate::{Entity, Time, World};

/// How long a correction takes to fade.
const CORRECTION_SECS: f64 = 0.25;
/// With more at once, what is left of the oldest goes into the next.
const MAX_FADES: usize = 16;

/// Why an entity would jump. Each fades in its own way.
#[derive(Debug, Clone, Copy)]
pub(super) enum Jump {
    /// A prediction was wrong. It starts gently, so even a large one has no first leap.
    Correction,
    /// News has come of what was guessed. It goes evenly, within these seconds.
    News { secs: f64 },
    /// It has moved to another timeline. It waits, and then goes gently enough never to turn the
    /// entity back.
    Handover { wait_secs: f64, secs: f64 },
}

impl Jump {
    /// How much is left after `elapsed` seconds.
    fn share(self, elapsed: f64) -> f64 {
        match self {
            Self::Correction => ease_out(elapsed / CORRECTION_SECS),
            Self::News { secs } => (1.0 - elapsed / secs).max(0.0),
            Self::Handover { wait_secs, secs } => ease_out((elapsed - wait_secs) / secs),
        }
    }
}

#[derive(Debug)]
struct Fade {
    jump: Jump,
    since: Time,
    offsets: Vec<(u16, Offset)>,
}

/// An entity's teleports and its parent.
type Origin = (u8, Option<Entity>);

fn origin(view: &World, row: u32) -> Origin {
    (view.control_at(row).teleports, view.storage().parent_at(row))
}

#[derive(Debug, Default)]
struct Fades {
    /// A teleport or another parent ends them.
    origin: Origin,
    /// Oldest first. Each runs its own course, so a new one neither hurries nor stops another.
    all: Vec<Fade>,
}

#[derive(Debug, Default)]
pub(super) struct Smoothing {
    fades: BTreeMap<Entity, Fades>,
    /// What this client writes in its frames is its own to move, unless it has just begun to.
    written: BTreeMap<Entity, Role>,
}

/// An entity's origin, and its components that have smooth fields.
fn read(view: &World, entity: Entity) -> Option<(Origin, Vec<(u16, Flat)>)> {
    let (storage, row) = (view.storage(), view.storage().row(entity)?);
    let smooth =
        storage.replicated_at(row).iter().filter(|&&it| view.schema().layout(it).is_smooth());
    let records = smooth.map(|&component| (component, storage.exact_record(row, component)));
    Some((origin(view, row), records.collect()))
}

impl Smoothing {
    pub fn set_written(&mut self, written: impl Iterator<Item = (Entity, Role)>) {
        self.written = written.collect();
    }

    /// Call it while `view` holds the entity as the last frame showed it, at the time `then`. `redraw`
    /// puts it there as its new source has it for that frame.
    pub fn hide(
        &mut self,
        view: &mut World,
        entity: Entity,
        (jump, then): (Jump, Time),
        redraw: impl FnOnce(&mut World),
    ) {
        let Some((origin, shown)) = read(view, entity).filter(|it| !it.1.is_empty()) else {
            return;
        };
        redraw(view);
        if view.parent(entity) != origin.1 {
            return;
        }
        let is_handover = matches!(jump, Jump::Handover { .. });
        let kept = self.fades.remove(&entity).filter(|it| !is_handover && it.origin == origin);
        let mut fades = Fades { origin, ..kept.unwrap_or_default() };
        if fades.all.len() == MAX_FADES {
            fades.all.remove(usize::from(matches!(fades.all[0].jump, Jump::Handover { .. })));
        }
        fades.lay_over(view, entity, then);
        let Some((_, redrawn)) = read(view, entity).filter(|it| it.0 == origin) else { return };

        let schema = view.schema();
        let role = self.written.get(&entity).filter(|_| !is_handover);
        let is_own = |component| role.is_some_and(|role| role.writes(schema.at(component)));
        let offsets = shown.iter().filter(|it| !is_own(it.0)).filter_map(|(id, shown)| {
            let (_, redrawn) = redrawn.iter().find(|(other, _)| other == id)?;
            Some((*id, Offset::between(schema.exact_layout(*id), redrawn.all(), shown.all())?))
        });
        let fade = Fade { jump, since: then, offsets: offsets.collect() };
        fades.all.extend(Some(fade).filter(|fade| !fade.offsets.is_empty()));
        if !fades.all.is_empty() {
            self.fades.insert(entity, fades);
        }
    }

    pub fn rename(&mut self, old: Entity, new: Entity) {
        if let Some(fades) = self.fades.remove(&old) {
            self.fades.insert(new, fades);
        }
    }

    /// Those that have to be drawn anew before each [`apply`](Self::apply).
    pub fn entities(&self) -> impl Iterator<Item = Entity> + '_ {
        self.fades.keys().copied()
    }

    pub fn apply(&mut self, view: &mut World, now: Time) {
        self.fades.retain(|&entity, fades| fades.lay_over(view, entity, now));
    }

    pub fn apply_to(&mut self, view: &mut World, entity: Entity, now: Time) {
        if let Some(fades) = self.fades.get_mut(&entity) {
            fades.lay_over(view, entity, now);
        }
    }
}

impl Fades {
    /// Returns whether anything is left of them.
    fn lay_over(&mut self, view: &mut World, entity: Entity, now: Time) -> bool {
        let row = view.storage().row(entity);
        let Some(row) = row.filter(|&row| origin(view, row) == self.origin) else {
            return false;
        };
        let share = |fade: &Fade| fade.jump.share(now.secs_since(fade.since));
        self.all.retain(|fade| share(fade) > 0.0);
        let schema = view.schema().clone();
        for index in 0..view.storage().replicated_at(row).len() {
            let component = view.storage().replicated_at(row)[index];
            let layout = schema.exact_layout(component);
            let offsets = self.all.iter().filter_map(|fade| {
                Some((&fade.offsets.iter().find(|it| it.0 == component)?.1, share(fade)))
            });
            let mut offsets = offsets.peekable();
            if offsets.peek().is_some() {
                let record = view.storage().exact_record(row, component);
                let mut floats = Floats::of(layout, record.all());
                offsets.for_each(|(offset, share)| offset.apply(layout, &mut floats, share));
                let mut input = Reader::new(layout, record.all()).with(&floats);
                view.storage_mut().store_from(row, component, &mut input);
            }
        }
        !self.all.is_empty()
    }
}
