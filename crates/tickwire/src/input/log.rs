//! A client's own inputs, kept to send again and to replay.

use std::collections::BTreeMap;

use super::held::HeldInput;
use super::{Input, InputStatus, wire};
use crate::Warning;
use crate::limits::MAX_SIGNAL_BYTES;
use crate::schema::flat::Flat;
use crate::schema::layout::Layout;
use crate::schema::packed::check_input;
use crate::schema::signal::Converter;
use crate::snapshot::history::Moment;
use crate::transport::PayloadKind;

/// With more unacknowledged, the oldest wait.
const MAX_PAYLOADS: usize = 4;

#[derive(Debug)]
struct Entry {
    own: Input,
    /// In the server's schema.
    theirs: Input,
    /// When it was made, in ticks of the client's own time.
    made: f64,
    acknowledged: bool,
}

#[derive(Debug, Default)]
pub(super) struct InputLog {
    held: HeldInput,
    entries: BTreeMap<u64, Entry>,
    newest_sent: u64,
    epoch: u64,
}

impl InputLog {
    pub fn set(
        &mut self,
        layout: &Layout,
        record: Flat,
        now: f64,
    ) -> Result<Option<Warning>, String> {
        check_input(layout, record.all())?;
        Ok(self.held.set_at(layout, record, now))
    }

    /// Drops the presses from before `time` that no tick has taken.
    pub fn drop_presses_before(&mut self, time: f64) {
        self.held.drop_presses_before(time);
    }

    /// Gives up all inputs, so that their ticks can have new ones. The server still runs their presses,
    /// so this fails until it has them all.
    pub fn start_epoch(&mut self, layout: &Layout) -> bool {
        let mut unacknowledged = self.entries.values().filter(|entry| !entry.acknowledged);
        if unacknowledged.any(|entry| entry.own.has_press(layout)) {
            return false;
        }
        self.entries.clear();
        (self.epoch, self.newest_sent) = (self.epoch + 1, 0);
        true
    }

    /// Makes what is held the input of a tick.
    pub fn stamp(
        &mut self,
        tick: u64,
        made: f64,
        seen: Option<Moment>,
        layout: &Layout,
        converter: &Converter,
    ) {
        let own = Input { record: self.held.take(layout), seen };
        let theirs = Input { record: converter.convert(own.record.all()), seen };
        self.entries.insert(tick, Entry { own, theirs, made, acknowledged: false });
    }

    /// What the server should run at a tick.
    pub fn input_of(&self, tick: u64, layout: &Layout, rate: u32) -> (Input, InputStatus) {
        let last = self.entries.range(..=tick).next_back();
        Input::repeat_or_neutral(last.map(|(then, entry)| (&entry.own, tick - then)), layout, rate)
    }

    /// The tick of a report, and when its input was made.
    pub fn made(&self, report: wire::Report) -> Option<(u64, f64)> {
        let tick = report.tick_up_to(self.newest_sent)?;
        Some((tick, self.entries.get(&tick)?.made))
    }

    pub fn forget_before(&mut self, tick: u64) {
        while self.entries.first_key_value().is_some_and(|(&oldest, _)| oldest < tick) {
            self.entries.pop_first();
        }
    }

    /// `tag` is one that [`InputLog::send`] gave.
    pub fn acknowledge(&mut self, tag: u64) {
        let (first, epoch, count) = (tag >> 16, tag >> 12 & 0xf, tag & 0xfff);
        if epoch == self.epoch & 0xf {
            self.entries.range_mut(first..first + count).for_each(|(_, it)| it.acknowledged = true);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_unacknowledged(&self) -> bool {
        self.entries.values().any(|entry| !entry.acknowledged)
    }

    /// Hands out payloads of all that is unacknowledged, each with its tag.
    pub fn send(&mut self, layout: &Layout, capacity: usize, mut send: impl FnMut(u64, &[u8])) {
        let mut entries = self.entries.iter().filter(|(_, entry)| !entry.acknowledged).peekable();
        let (mut payloads, neutral) = (Vec::new(), Input::neutral(layout));
        while let Some(&(&first, _)) = entries.peek() {
            let (mut out, mut before, mut count) = (PayloadKind::Inputs.writer(), &neutral, 0);
            wire::put_head(
                &mut out,
                self.epoch,
                first,
                (self.newest_sent + 1).saturating_sub(first),
            );
            while out.len() < capacity - MAX_SIGNAL_BYTES - 160
                && let Some(&(&tick, entry)) =
                    entries.peek().filter(|(tick, _)| **tick == first + count)
            {
                let mark = out.mark();
                wire::put_input(&mut out, layout, tick, before, &entry.theirs);
                // A change can be larger than a whole input, since it also clears the old variant.
                if count > 0 && out.len() >= capacity {
                    out.go_back(mark);
                    break;
                }
                entries.next();
                (before, count) = (&entry.theirs, count + 1);
            }
            out.flag(false);
            payloads.push((first << 16 | (self.epoch & 0xf) << 12 | count, out.into_bytes()));
        }
        // An input that the server's build makes too large is as good as lost.
        let fitting = payloads.iter().rev().filter(|(_, bytes)| bytes.len() <= capacity);
        fitting.take(MAX_PAYLOADS).for_each(|(tag, bytes)| send(*tag, bytes));
        self.newest_sent = self.entries.last_key_value().map_or(0, |(&tick, _)| tick);
    }
}
