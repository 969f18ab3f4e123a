//! What an input stream holds: for each tick what has changed, and then a zero.
//!
//! To the relay an input is just bytes, with as many zeros behind them as anyone cares to read.

use crate::limits::{MAX_NAME_BYTES, MAX_SIGNAL_BYTES};
use crate::wire::bytes::{ByteReader, ENDS_EARLY, Malformed, put_prefixed, put_varint};

/// A byte of a mask covers this many, and its top bit says that another follows.
const GROUP: usize = 7;
/// Added to the number of a player who joins, if it was dropped and has come back.
const RETURNING: u64 = 256;

/// A player is named by its number on the relay's input stream, and by its place on a session's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry<'a> {
    EndOfTick,
    Input(u8, Change<'a>),
    /// With its name, and whether it has come back to its number.
    Join(u8, &'a str, bool),
    Leave(u8),
    /// Its inputs are missing from now on, or are there again.
    Missing(u8),
    /// On a session's input stream: the tick that comes next.
    SkipTo(u64),
    /// On a session's input stream: this tick has a press.
    Press,
    /// On a session's input stream: the presses come again, from the first that the relay has missed.
    Repeat,
}

/// Masks, each followed by the bytes that it marks as new.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Change<'a>(&'a [u8]);

impl<'a> Entry<'a> {
    pub fn put(self, out: &mut Vec<u8>) {
        let (kind, subject) = match self {
            Self::EndOfTick => (0, 0),
            Self::Input(player, _) => (1, player.into()),
            Self::Join(player, _, is_back) => {
                (2, u64::from(player) + RETURNING * u64::from(is_back))
            }
            Self::Leave(player) => (3, player.into()),
            Self::Missing(player) => (4, player.into()),
            Self::SkipTo(tick) => (5, tick),
            Self::Press => (6, 0),
            Self::Repeat => (7, 0),
        };
        put_varint(out, 8 * subject + kind);
        match self {
            Self::Input(_, Change(bytes)) => out.extend_from_slice(bytes),
            Self::Join(_, name, _) => put_prefixed(out, name.as_bytes()),
            _ => {}
        }
    }

    /// It writes nothing if the two are the same.
    pub fn put_input(player: u8, old: &[u8], new: &[u8], out: &mut Vec<u8>) {
        let byte = |bytes: &[u8], at: usize| bytes.get(at).copied().unwrap_or(0);
        let differs = |&at: &usize| byte(old, at) != byte(new, at);
        let Some(last) = (0..old.len().max(new.len())).rfind(differs) else { return };
        Entry::Input(player, Change(&[])).put(out);
        for start in (0..=last).step_by(GROUP) {
            let changed = (start..start + GROUP).filter(differs);
            let more = u8::from(start + GROUP <= last) << GROUP;
            out.push(changed.clone().fold(more, |mask, at| mask | 1 << (at - start)));
            out.extend(changed.map(|at| byte(new, at)));
        }
    }

    /// Takes the first entry off some bytes, unless its end has yet to arrive.
    pub fn next(bytes: &mut &'a [u8]) -> Result<Option<Self>, Malformed> {
        let mut input = ByteReader::new(bytes);
        match Self::read(&mut input) {
            Err(ENDS_EARLY) => Ok(None),
            entry => entry.map(Some).inspect(|_| *bytes = input.rest()),
        }
    }

    fn read(input: &mut ByteReader<'a>) -> Result<Self, Malformed> {
        let head = input.varint()?;
        Ok(match (head % 8, u8::try_from(head / 8)) {
            (0, Ok(0)) => Self::EndOfTick,
            (1, Ok(player)) => Self::Input(player, Change::read(input)?),
            (2, _) if head / 8 < 2 * RETURNING => {
                let len =
                    usize::try_from(input.varint()?).ok().filter(|&len| len <= 2 * MAX_NAME_BYTES);
                let name = input.take(len.ok_or(Malformed("a player's name is too long"))?)?;
                Self::Join(
                    (head / 8) as u8,
                    str::from_utf8(name).map_err(|_| Malformed("a name is not UTF-8"))?,
                    head / 8 >= RETURNING,
                )
            }
            (3, Ok(player)) => Self::Leave(player),
            (4, Ok(player)) => Self::Missing(player),
            (5, _) => Self::SkipTo(head / 8),
            (6, Ok(0)) => Self::Press,
            (7, Ok(0)) => Self::Repeat,
            _ => return Err(Malformed("a tick has an entry of an unknown kind")),
        })
    }
}

impl<'a> Change<'a> {
    fn read(input: &mut ByteReader<'a>) -> Result<Self, Malformed> {
        let start = input.rest();
        for _ in 0..MAX_SIGNAL_BYTES.div_ceil(GROUP) {
            let mask = input.byte()?;
            input.take((mask << 1).count_ones() as usize)?;
            if mask >> GROUP == 0 {
                return Ok(Self(&start[..start.len() - input.rest().len()]));
            }
        }
        Err(Malformed("an input is over the size limit"))
    }

    pub fn apply(self, input: &mut Vec<u8>) {
        let (mut bytes, mut start) = (self.0.iter().copied(), 0);
        while let Some(mask) = bytes.next() {
            for (bit, byte) in (0..GROUP).filter(|bit| mask >> bit & 1 == 1).zip(&mut bytes) {
                input.resize(input.len().max(start + bit + 1), 0);
                input[start + bit] = byte;
            }
            start += GROUP;
        }
    }
}
