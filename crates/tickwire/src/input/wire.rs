//! A run of inputs as a payload, each against the one before, and the server's report on them.

use super::Input;
use crate::limits::MAX_INPUT_WINDOW;
use crate::schema::layout::Layout;
use crate::schema::packed::{Unpacker, pack_change};
use crate::snapshot::history::Moment;
use crate::wire::bits::{BitReader, BitWriter};
use crate::wire::bytes::Malformed;
use crate::wire::table::{unzigzag, zigzag};

/// Slack travels in this many parts of a tick.
const SLACK_PARTS: f64 = 16.0;

/// Starts a payload with the input of tick `first`. `sent_before` of them have left once already.
/// The `epoch` counts how often the client has gone back to earlier ticks.
pub(super) fn put_head(out: &mut BitWriter, epoch: u64, first: u64, sent_before: u64) {
    out.small(epoch);
    out.number(first);
    out.small(sent_before);
}

pub(super) fn put_input(
    out: &mut BitWriter,
    layout: &Layout,
    tick: u64,
    before: &Input,
    input: &Input,
) {
    out.flag(true);
    pack_change(layout, before.record.all(), input.record.all(), out);
    out.flag(input.seen.is_some());
    let Some(seen) = input.seen else { return };
    let expected = before.seen.unwrap_or(Moment::at(tick));
    out.small(zigzag(seen.from.wrapping_sub(expected.from) as i64));
    if seen.from != expected.from || before.seen.is_none() {
        out.small(seen.to - seen.from);
    } else {
        out.small(zigzag(seen.to.wrapping_sub(expected.to) as i64));
    }
    out.small(u64::from(seen.share >> Moment::SHARE_BITS));
    out.bits(Moment::SHARE_BITS, seen.share.into());
}

/// Reads on from the epoch. Calls `take` with each tick, its input, and whether this is the first time that it was sent.
pub(super) fn read(
    input: &mut Unpacker<'_>,
    layout: &Layout,
    mut take: impl FnMut(u64, &Input, bool),
) -> Result<(), Malformed> {
    let (first, sent_before) = (input.input.number()?.min(u64::MAX / 2), input.input.small()?);
    let mut last = Input::neutral(layout);
    for index in 0..=u64::from(MAX_INPUT_WINDOW) {
        if !input.input.flag()? {
            return input.input.finish();
        }
        input.change(layout, &mut last.record)?;
        last.seen = read_moment(&mut input.input, first + index, last.seen)?;
        take(first + index, &last, index >= sent_before);
    }
    Err(Malformed("a payload holds more inputs than any window"))
}

fn read_moment(
    input: &mut BitReader<'_>,
    tick: u64,
    before: Option<Moment>,
) -> Result<Option<Moment>, Malformed> {
    if !input.flag()? {
        return Ok(None);
    }
    let expected = before.unwrap_or(Moment::at(tick));
    let from = expected.from.wrapping_add_signed(unzigzag(input.small()?));
    let to = if from != expected.from || before.is_none() {
        from.wrapping_add(input.small()?)
    } else {
        expected.to.wrapping_add_signed(unzigzag(input.small()?))
    };
    let share = input.small()?.min(255) << Moment::SHARE_BITS | input.bits(Moment::SHARE_BITS)?;
    Ok(Some(Moment { from, to: to.max(from), share: share as u16 }))
}

/// Of the inputs that arrived since the last report, the one with the least time to spare.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Report {
    /// The low bits of its tick.
    pub tick: u16,
    /// In ticks; below zero if it was late.
    pub slack: f64,
}

impl Report {
    // Inlined, the `floor` also runs on a report that is absent, which valgrind shows to users of the C library.
    #[inline(never)]
    pub fn put(self, out: &mut BitWriter) {
        out.bits(12, self.tick.into());
        out.small(zigzag((self.slack * SLACK_PARTS).floor() as i32 as i64));
    }

    pub fn read(input: &mut BitReader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            tick: input.bits(12)? as u16,
            slack: unzigzag(input.small()?) as f64 / SLACK_PARTS,
        })
    }

    /// Its whole tick, given the newest that has been sent.
    pub fn tick_up_to(self, newest: u64) -> Option<u64> {
        newest.checked_sub(newest.wrapping_sub(self.tick.into()) % (1 << 12))
    }
}
