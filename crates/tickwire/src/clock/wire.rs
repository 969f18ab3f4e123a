//! What a server tells a client of time: its schedule, and how early that client's inputs are.

use super::schedule::{MAX_SEGMENTS, Scale, Segment};
use crate::limits::MAX_TICK_RATE;
use crate::transport::PayloadKind;
use crate::wire::bits::{BitReader, BitWriter};
use crate::wire::bytes::Malformed;
use crate::wire::table::{unzigzag, zigzag};

const SLACK_UNIT_SECS: f64 = 0.001;
const TICK_BITS: u8 = 12;
/// Far beyond any tick and any time in microseconds, and exact as a float.
const MAX_NUMBER: u64 = 1 << 52;

/// Of the inputs that arrived since the last report, the one with the least time to spare.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Report {
    /// Only its low bits travel.
    pub tick: u64,
    /// How long before its tick it arrived, in seconds.
    pub slack: f64,
    pub is_late: bool,
}

impl Report {
    /// Its whole tick, given the newest that has been sent.
    pub fn tick_up_to(self, newest: u64) -> Option<u64> {
        newest.checked_sub(newest.wrapping_sub(self.tick) % (1 << TICK_BITS))
    }
}

/// What a client needs only once.
#[derive(Debug, Clone, Copy)]
pub(super) struct Opening {
    pub send_rate: u32,
    /// The server's clock when it sent this, in seconds.
    pub sent_at: f64,
}

#[derive(Debug, Default)]
pub(super) struct ClockPayload {
    pub report: Option<Report>,
    pub opening: Option<Opening>,
    /// The number of the first of `segments`, which replace all from that number on.
    pub first: u64,
    pub segments: Vec<Segment>,
}

impl ClockPayload {
    // Inlined, the `floor` also runs on a report that is absent, which valgrind shows to users of the C library.
    #[inline(never)]
    fn put_report(report: &Report, out: &mut BitWriter) {
        out.bits(TICK_BITS, report.tick);
        out.small(zigzag((report.slack / SLACK_UNIT_SECS).floor() as i32 as i64));
        out.flag(report.is_late);
    }

    pub fn write_over(&self, bytes: &mut Vec<u8>) {
        let mut out = PayloadKind::Clock.writer_reusing(std::mem::take(bytes));
        let micros = |secs: f64| zigzag((secs * 1e6).round() as i64);
        out.flag(self.report.is_some());
        if let Some(report) = &self.report {
            Self::put_report(report, &mut out);
        }
        out.small(self.segments.len() as u64);
        if !self.segments.is_empty() {
            out.number(self.first);
            out.flag(self.opening.is_some());
            if let Some(Opening { send_rate, sent_at }) = self.opening {
                out.number(send_rate.into());
                out.number(micros(sent_at));
            }
        }
        for segment in &self.segments {
            out.number(segment.tick);
            out.number(micros(segment.start));
            // In picoseconds, so that rounding adds up to nothing in a year of one segment.
            out.number((segment.tick_secs * 1e12).round() as u64);
            out.flag(segment.is_paused);
            out.flag(segment.scale != Scale::NORMAL);
            if segment.scale != Scale::NORMAL {
                out.bits(16, segment.scale.0.into());
            }
        }
        *bytes = out.into_bytes();
    }

    /// Reads it from after its first byte.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let (mut input, mut payload) = (BitReader::new(bytes), Self::default());
        let secs = |number: u64| unzigzag(number.min(MAX_NUMBER)) as f64 / 1e6;
        if input.flag()? {
            payload.report = Some(Report {
                tick: input.bits(TICK_BITS)?,
                slack: unzigzag(input.small()?) as i32 as f64 * SLACK_UNIT_SECS,
                is_late: input.flag()?,
            });
        }
        let count = input.small()?;
        if count > MAX_SEGMENTS as u64 {
            return Err(Malformed("a schedule has too many segments"));
        }
        if count > 0 {
            payload.first = input.number()?.min(MAX_NUMBER);
            if input.flag()? {
                let send_rate = input.number()?.clamp(1, MAX_TICK_RATE.into()) as u32;
                payload.opening = Some(Opening { send_rate, sent_at: secs(input.number()?) });
            }
        }
        for _ in 0..count {
            payload.segments.push(Segment {
                tick: input.number()?.min(MAX_NUMBER),
                start: secs(input.number()?),
                tick_secs: (input.number()? as f64 / 1e12).clamp(1e-4, 1e3),
                is_paused: input.flag()?,
                scale: match input.flag()? {
                    true => Scale(input.bits(16)?.clamp(10, 10_000) as u16),
                    false => Scale::NORMAL,
                },
            });
        }
        input.finish().map(|()| payload)
    }
}
