//! What was mispredicted, and how much that has shown.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use super::compare::Difference;
use super::state::State;
use super::tracks::Tracks;
use crate::limits::KEPT_CORRECTIONS;
use crate::schema::Schema;
use crate::{Entity, Tick};

/// Sizes are counted in classes, eight to each doubling, from 2 to the power of this on.
const LOWEST_POWER: f64 = -16.0;
const CLASSES_PER_DOUBLING: f64 = 8.0;
const CLASSES: usize = 256;

/// One difference between a prediction and the server's state.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[doc(alias("reconciliation", "correction"))]
pub struct Misprediction {
    /// When they differed.
    pub tick: Tick,
    /// Whose state it was.
    pub entity: Entity,
    /// The field, as in `Body.velocity[1]`. Only the component, if one side lacks that, and empty if
    /// one side lacks the entity or has teleported it.
    pub field: String,
    /// If the field is a number: what was predicted, less the server's value.
    pub error: Option<f64>,
}

impl fmt::Display for Misprediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tick, entity, field, error } = self;
        match field.as_str() {
            "" => write!(
                f,
                "a spawn, despawn or teleport of {entity} was mispredicted at tick {tick}"
            ),
            field => {
                write!(
                    f,
                    "`{}` of {entity} was mispredicted at tick {tick}",
                    field.escape_debug()
                )?;
                error.map_or(Ok(()), |error| write!(f, ", by {:+}", error as f32))
            }
        }
    }
}

/// What one rollback has done to one entity.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Correction {
    /// The tick that was gone back to.
    pub tick: Tick,
    /// Which entity.
    pub entity: Entity,
    /// How far the replay has left it from where it was, which the view then hides. That is the distance
    /// between its positions, or else between its `smooth` numbers. It is 0 across a teleport or a despawn.
    pub size: f64,
    /// Every field that differed from the server's. It is empty if only something that the entity touches did.
    pub mispredictions: Vec<Misprediction>,
}

impl fmt::Display for Correction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} was moved by {:.4} from tick {}", self.entity, self.size, self.tick)?;
        if self.mispredictions.is_empty() {
            return f.write_str(", because of another entity");
        }
        self.mispredictions.iter().try_for_each(|Misprediction { field, error, .. }| {
            match field.as_str() {
                "" => f.write_str("; a spawn, despawn or teleport")?,
                field => write!(f, "; `{}`", field.escape_debug())?,
            }
            error.map_or(Ok(()), |error| write!(f, " by {:+}", error as f32))
        })
    }
}

/// The corrections of some entities: the latest, and the distribution of the sizes of all.
#[derive(Debug, Clone)]
pub struct CorrectionLog {
    recent: VecDeque<Correction>,
    /// By class of size. Those of size 0 are in the first.
    counts: Box<[u64; CLASSES]>,
    largest: f64,
}

impl Default for CorrectionLog {
    fn default() -> Self {
        Self { recent: VecDeque::new(), counts: Box::new([0; CLASSES]), largest: 0.0 }
    }
}

fn class_of(size: f64) -> usize {
    (((size.log2() - LOWEST_POWER) * CLASSES_PER_DOUBLING).ceil() as usize).min(CLASSES - 1)
}

impl CorrectionLog {
    /// The last [`KEPT_CORRECTIONS`], oldest first.
    pub fn recent(&self) -> impl DoubleEndedIterator<Item = &Correction> {
        self.recent.iter()
    }

    /// How many there have been.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// How many of them were larger than `size`. Some that were less than a tenth larger are left out.
    pub fn count_over(&self, size: f64) -> u64 {
        self.counts[class_of(size) + 1..].iter().sum()
    }

    /// The size that this many percent of them have stayed within, to a tenth. It is 0 if there were none.
    pub fn percentile(&self, percent: f64) -> f64 {
        let (wanted, mut count) = ((self.count() as f64 * percent / 100.0).ceil().max(1.0), 0);
        let class = self.counts.iter().position(|more| {
            count += more;
            count as f64 >= wanted
        });
        match class {
            Some(0) => 0.0,
            Some(class) if class < CLASSES - 1 => {
                (class as f64 / CLASSES_PER_DOUBLING + LOWEST_POWER).exp2().min(self.largest)
            }
            _ => self.largest,
        }
    }

    fn push(&mut self, correction: Correction) {
        self.counts[class_of(correction.size)] += 1;
        self.largest = self.largest.max(correction.size);
        self.recent.push_back(correction);
        self.recent.drain(..self.recent.len().saturating_sub(KEPT_CORRECTIONS));
    }
}

impl fmt::Display for CorrectionLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, p99, largest] = [50.0, 99.0, 100.0].map(|percent| self.percentile(percent));
        write!(
            f,
            "{} corrections: median {median:.3}, p99 {p99:.3}, largest {largest:.3}",
            self.count()
        )
    }
}

/// A client's corrections since it has connected.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Corrections {
    /// Of the entities that it controls or owns. These are what the player feels.
    pub own: CorrectionLog,
    /// Of all others that it predicts.
    pub others: CorrectionLog,
}

/// Follows corrections from the snapshot that shows a mistake to the end of the replay.
#[derive(Debug, Default)]
pub(super) struct CorrectionMeter {
    pub log: Corrections,
    found: BTreeMap<Entity, Vec<Misprediction>>,
    /// The first and the last tick of the replay, and the entities as they had been at the last.
    ticks: [u64; 2],
    before: Vec<(Entity, bool, Option<Arc<State>>)>,
}

impl CorrectionMeter {
    /// Returns the first of them.
    pub fn note(
        &mut self,
        tick: u64,
        entity: Entity,
        differences: &[Difference<'_>],
    ) -> Option<&Misprediction> {
        let tick = Tick::new(tick);
        let all = differences.iter().map(|it| Misprediction {
            tick,
            entity,
            field: it.field.into(),
            error: it.error,
        });
        self.found.entry(entity).insert_entry(all.collect()).into_mut().first()
    }

    /// Call it before the ticks from the first to the last are given up.
    pub fn begin(&mut self, tracks: &Tracks, ticks: [u64; 2]) {
        let known = tracks.active().filter(|(_, track)| !track.has_changed_hands);
        self.before = known
            .map(|(entity, track)| (entity, track.is_exact, track.at(ticks[1]).cloned()))
            .collect();
        self.ticks = ticks;
    }

    /// Call it when `tick` has been reached.
    pub fn end(&mut self, tracks: &Tracks, tick: u64, schema: &Schema) {
        if tick < self.ticks[1] || self.before.is_empty() {
            return;
        }
        for (entity, is_own, before) in self.before.drain(..) {
            let both =
                before.as_ref().zip(tracks.get(entity).and_then(|track| track.at(self.ticks[1])));
            let both = both.filter(|(before, after)| before.is_continuous_with(after, schema));
            let size = both.map_or(0.0, |(before, after)| before.distance(after, schema));
            let mispredictions = self.found.remove(&entity).unwrap_or_default();
            if size > 0.0 || !mispredictions.is_empty() {
                let log = if is_own { &mut self.log.own } else { &mut self.log.others };
                log.push(Correction {
                    tick: Tick::new(self.ticks[0]),
                    entity,
                    size,
                    mispredictions,
                });
            }
        }
        self.found
            .retain(|&entity, _| tracks.get(entity).is_some_and(|track| track.needs_replay()));
    }
}
