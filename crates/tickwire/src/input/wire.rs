//! Inputs as a payload, each against the one before.
//!
//! A payload holds the newest few inputs, which may still be in time, and before them every older
//! one with a press that the server has not acknowledged. Presses are numbered, so that each runs
//! once and in order.

use super::Input;
use crate::limits::{MAX_INPUT_WINDOW, MAX_SIGNAL_BYTES};
use crate::schema::layout::Layout;
use crate::schema::packed::{Unpacker, pack, pack_change};
use crate::snapshot::history::Moment;
use crate::transport::PayloadKind;
use crate::wire::bits::{BitReader, BitWriter};
use crate::wire::bytes::Malformed;
use crate::wire::table::{unzigzag, zigzag};

/// The low bits of a tick and of a press's number that travel.
const NUMBER_BITS: u8 = 16;
/// What a payload's ending takes at most.
const ENDING_BYTES: usize = 8;

/// An input on its way.
#[derive(Debug, Clone)]
pub(super) struct Stamped {
    pub tick: u64,
    pub input: Input,
    /// Its number among the inputs that have a press.
    pub press: Option<u64>,
    /// The flags that it shares with the press before are keys that are being held.
    pub is_held: bool,
}

pub(super) struct PayloadWriter<'a> {
    layout: &'a Layout,
    out: BitWriter,
    capacity: usize,
    before: Option<&'a Stamped>,
    has_press: bool,
    /// How many of the last inputs are sent for the first time.
    fresh: u64,
}

impl<'a> PayloadWriter<'a> {
    /// The `epoch` counts how often the client has gone back to earlier ticks.
    pub fn new(layout: &'a Layout, epoch: u64, capacity: usize) -> Self {
        let mut out = PayloadKind::Inputs.writer();
        out.small(epoch);
        Self { layout, out, capacity, before: None, has_press: false, fresh: 0 }
    }

    /// Ticks must not fall, and presses must have no gap. Returns false if there is no room, which
    /// there always is for the first.
    pub fn add(&mut self, stamped: &'a Stamped, is_fresh: bool) -> bool {
        let (layout, out, record) = (self.layout, &mut self.out, stamped.input.record.all());
        let mark = out.mark();
        if let Some(before) = self.before {
            out.flag(true);
            out.small(zigzag((stamped.tick - before.tick) as i64 - 1));
            pack_change(layout, before.input.record.all(), record, out);
        } else {
            out.bits(NUMBER_BITS, stamped.tick);
            let start = out.mark();
            out.flag(false);
            pack_change(layout, layout.zero(), record, out);
            // A change can be larger than the whole, since it has a flag for each number.
            if out.len() > MAX_SIGNAL_BYTES {
                out.go_back(start);
                out.flag(true);
                pack(layout, record, out);
            }
        }
        let before = self.before.and_then(|it| Some((it.input.seen?, stamped.tick - it.tick)));
        put_moment(out, stamped.tick, before, stamped.input.seen);
        if let Some(number) = stamped.press.filter(|_| !self.has_press) {
            out.bits(NUMBER_BITS, number);
        }
        if stamped.press.is_some() {
            out.flag(stamped.is_held);
        }
        if self.before.is_some() && out.len() + ENDING_BYTES > self.capacity {
            out.go_back(mark);
            return false;
        }
        self.before = Some(stamped);
        self.has_press |= stamped.press.is_some();
        self.fresh = if is_fresh { self.fresh + 1 } else { 0 };
        true
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.out.flag(false);
        self.out.small(self.fresh);
        self.out.into_bytes()
    }
}

/// Reads the start of a payload.
pub(super) fn read_epoch(payload: &mut Unpacker<'_>) -> Result<u64, Malformed> {
    payload.input.flag()?;
    payload.input.small()
}

/// Reads on from the epoch, and calls `take` with each input. Its tick is taken to be near
/// `near_tick`, and its press near `near_press`. Returns the last tick, and how many were fresh.
pub(super) fn read(
    payload: &mut Unpacker<'_>,
    layout: &Layout,
    (near_tick, near_press): (u64, u64),
    mut take: impl FnMut(&Stamped),
) -> Result<(u64, u64), Malformed> {
    let tick = unwrap(payload.input.bits(NUMBER_BITS)?, near_tick);
    let mut last = Stamped { tick, input: Input::neutral(layout), press: None, is_held: false };
    match payload.input.flag()? {
        true => last.input.record = payload.signal(layout)?,
        false => payload.change(layout, &mut last.input.record)?,
    }
    let (mut gap, mut last_press) = (0, None);
    for _ in 0..=2 * MAX_INPUT_WINDOW {
        let before = last.input.seen.map(|seen| (seen, gap));
        last.input.seen = read_moment(&mut payload.input, last.tick, before)?;
        last.press = match (last.input.has_press(layout), last_press) {
            (false, _) => None,
            (true, None) => Some(unwrap(payload.input.bits(NUMBER_BITS)?, near_press)),
            (true, Some(number)) => Some(number + 1),
        };
        last.is_held = last.press.is_some() && payload.input.flag()?;
        last_press = last.press.or(last_press);
        take(&last);
        if !payload.input.flag()? {
            let fresh = payload.input.small()?;
            return payload.input.finish().map(|()| (last.tick, fresh));
        }
        gap = unzigzag(payload.input.small()?).clamp(-1, u32::MAX.into()).wrapping_add(1) as u64;
        last.tick += gap;
        payload.change(layout, &mut last.input.record)?;
    }
    Err(Malformed("a payload holds more inputs than any window"))
}

/// The number with these low bits that is nearest to `near`.
fn unwrap(low_bits: u64, near: u64) -> u64 {
    near.saturating_add_signed((low_bits.wrapping_sub(near) as i16).into())
}

/// What a player probably sees `ticks` after it saw `before`, if snapshots keep their spacing.
fn expect(before: Moment, ticks: u64) -> Moment {
    let span = before.to - before.from;
    let Some(step) = (ticks.min(1 << 16) << Moment::SHARE_BITS).checked_div(span) else {
        return before;
    };
    let share = u64::from(before.share) + step;
    let passed = (share >> Moment::SHARE_BITS).saturating_mul(span);
    Moment {
        from: before.from.saturating_add(passed),
        to: before.to.saturating_add(passed),
        share: (share % (1 << Moment::SHARE_BITS)) as u16,
    }
}

/// `before` is what the input before has seen, and how many ticks earlier that is.
fn put_moment(out: &mut BitWriter, tick: u64, before: Option<(Moment, u64)>, seen: Option<Moment>) {
    if let Some((before, _)) = before {
        // The ticks of one frame have all seen the same.
        out.flag(seen != Some(before));
        if seen == Some(before) {
            return;
        }
    }
    let expected = before.map(|(before, ticks)| expect(before, ticks));
    let step = |seen: Moment| {
        let expected = expected.filter(|it| (it.from, it.to) == (seen.from, seen.to))?;
        Some(i64::from(seen.share) - i64::from(expected.share))
    };
    if expected.is_some() {
        out.flag(seen.and_then(step).is_some());
    }
    if let Some(step) = seen.and_then(step) {
        return out.small(zigzag(step));
    }
    out.flag(seen.is_some());
    if let Some(seen) = seen {
        out.small(zigzag(seen.from.wrapping_sub(expected.map_or(tick, |it| it.from)) as i64));
        out.small(seen.to - seen.from);
        out.small(u64::from(seen.share >> Moment::SHARE_BITS));
        out.bits(Moment::SHARE_BITS, seen.share.into());
    }
}

fn read_moment(
    input: &mut BitReader<'_>,
    tick: u64,
    before: Option<(Moment, u64)>,
) -> Result<Option<Moment>, Malformed> {
    if before.is_some() && !input.flag()? {
        return Ok(before.map(|(before, _)| before));
    }
    let expected = before.map(|(before, ticks)| expect(before, ticks));
    if let Some(expected) = expected
        && input.flag()?
    {
        let share = i64::from(expected.share).saturating_add(unzigzag(input.small()?));
        return Ok(Some(Moment { share: share.clamp(0, i16::MAX.into()) as u16, ..expected }));
    }
    if !input.flag()? {
        return Ok(None);
    }
    let from = expected.map_or(tick, |it| it.from).wrapping_add_signed(unzigzag(input.small()?));
    let to = from.saturating_add(input.small()?);
    let share = input.small()?.min(255) << Moment::SHARE_BITS | input.bits(Moment::SHARE_BITS)?;
    Ok(Some(Moment { from, to, share: share as u16 }))
}
