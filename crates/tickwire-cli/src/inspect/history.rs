//! The last minute: the state before it, and a frame of changes for each tenth of a second.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;
use serde_json::value::RawValue;

const SPAN_SECS: f64 = 60.0;
/// A game that changes more than this in a minute gets a shorter history.
const MAX_BYTES: usize = 128 << 20;
/// What an entry takes beyond its text.
const ENTRY_BYTES: usize = 80;

#[derive(Serialize)]
pub struct Frame {
    pub number: u64,
    pub secs: f64,
    pub tick: u64,
    /// By an entity's id, or by a resource's name. What has gone is `null`.
    pub entities: BTreeMap<u32, Option<Box<RawValue>>>,
    pub resources: BTreeMap<String, Option<Box<RawValue>>>,
    /// The link's measurements, and the bytes of each field since the frame before.
    pub costs: Box<RawValue>,
}

impl Frame {
    fn bytes(&self) -> usize {
        let values = self.entities.values().chain(self.resources.values());
        values
            .map(|value| ENTRY_BYTES + value.as_ref().map_or(0, |it| it.get().len()))
            .sum::<usize>()
            + self.costs.get().len()
    }
}

#[derive(Default, Serialize)]
struct State {
    entities: BTreeMap<u32, Box<RawValue>>,
    resources: BTreeMap<String, Box<RawValue>>,
}

pub struct History {
    about: serde_json::Value,
    base: State,
    frames: VecDeque<Frame>,
    bytes: usize,
    ending: Option<String>,
}

impl History {
    pub fn new(about: serde_json::Value) -> Self {
        Self { about, base: State::default(), frames: VecDeque::new(), bytes: 0, ending: None }
    }

    pub fn push(&mut self, frame: Frame) {
        let since = frame.secs - SPAN_SECS;
        while let Some(old) =
            self.frames.pop_front_if(|old| old.secs < since || self.bytes > MAX_BYTES)
        {
            self.bytes -= old.bytes();
            apply(&old.entities, &mut self.base.entities);
            apply(&old.resources, &mut self.base.resources);
        }
        self.bytes += frame.bytes();
        self.frames.push_back(frame);
    }

    pub fn end(&mut self, reason: String) {
        self.ending = Some(reason);
    }

    /// What a page lacks that has the frames before `next`. One that has none, or is too far behind, starts anew.
    pub fn news(&self, next: Option<u64>) -> serde_json::Result<Vec<u8>> {
        #[derive(Serialize)]
        struct News<'a> {
            about: &'a serde_json::Value,
            base: Option<&'a State>,
            first: u64,
            frames: Vec<&'a Frame>,
            ending: &'a Option<String>,
        }

        let first = self.frames.front().map_or(0, |frame| frame.number);
        let next = next.filter(|next| (first..=first + self.frames.len() as u64).contains(next));
        let frames = self.frames.iter().filter(|frame| Some(frame.number) >= next).collect();
        let base = next.is_none().then_some(&self.base);
        serde_json::to_vec(&News { about: &self.about, base, first, frames, ending: &self.ending })
    }
}

fn apply<K: Ord + Clone>(
    changes: &BTreeMap<K, Option<Box<RawValue>>>,
    state: &mut BTreeMap<K, Box<RawValue>>,
) {
    for (key, value) in changes {
        match value {
            Some(value) => state.insert(key.clone(), value.clone()),
            None => state.remove(key),
        };
    }
}
