//! What travels reliably beside the payloads.

use super::{Departure, MAX_ROOM_MODELS, MAX_TICK, Seq, Stamp};
use crate::limits::{MAX_MAP_NAME_BYTES, MAX_TICK_RATE};
use crate::schema::SchemaError;
use crate::wire::bytes::{ByteReader, Malformed, put_varint};
use crate::wire::table::{unzigzag, zigzag};
use crate::{Entity, Tick};

/// The version of the snapshot format.
const FORMAT_VERSION: u8 = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum ToClient<'a> {
    Welcome {
        tick_rate: u32,
        schema: &'a [u8],
    },
    /// A patch to the next model of a slot: the client's own is 0, and the others are for rooms.
    Model {
        slot: usize,
        /// It starts from the untrained model, and not from the slot's newest.
        from_untrained: bool,
        patch: &'a [u8],
    },
    /// The client forgets all state. Snapshots from `first` on follow once it is ready.
    Reset {
        epoch: u64,
        first: Seq,
        /// The last tick of which the client may hold state, if it was sent any since the last reset.
        emptied: Option<u64>,
        map: Option<&'a str>,
    },
    /// Chunks that are too large for a payload, coded with the untrained model.
    Large {
        stamp: Stamp,
        chunks: &'a [u8],
    },
    /// What the calls up to this watch wait for has arrived, or never will.
    Passed {
        watch: u64,
    },
    /// A list of [`Removal`]s.
    Removals(&'a [u8]),
}

/// An entity has left the client's view, and its slot may not say so.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Removal {
    pub entity: Entity,
    pub why: Departure,
    /// The first snapshot without it.
    pub seq: Seq,
    pub tick: Tick,
}

impl Removal {
    pub fn write(&self, out: &mut Vec<u8>) {
        let head = 2 * self.entity.bits() + u64::from(self.why == Departure::OutOfView);
        [head, self.seq, self.tick.get()].into_iter().for_each(|number| put_varint(out, number));
    }

    pub fn read(input: &mut ByteReader<'_>) -> Result<Self, Malformed> {
        let head = input.varint()?;
        Ok(Self {
            entity: Entity::from_bits(head / 2),
            why: if head % 2 == 1 { Departure::OutOfView } else { Departure::Destroyed },
            seq: input.varint()?.min(Seq::MAX / 2),
            tick: Tick::new(input.varint()?.min(MAX_TICK)),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum ToServer {
    Ready { epoch: u64 },
    Resync,
}

/// Why a client can't go on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Incompatible(#[from] SchemaError),
}

const UNKNOWN: Malformed = Malformed("a message about snapshots is unknown to this build");

impl<'a> ToClient<'a> {
    pub fn to_bytes(self) -> Vec<u8> {
        let (tag, numbers, rest): (_, &[u64], &[u8]) = match self {
            Self::Welcome { tick_rate, schema } => {
                (0, &[FORMAT_VERSION.into(), tick_rate.into()], schema)
            }
            Self::Passed { watch } => (4, &[watch], &[]),
            Self::Removals(list) => (5, &[], list),
            Self::Model { slot, from_untrained, patch } => {
                (1, &[2 * slot as u64 + u64::from(from_untrained)], patch)
            }
            Self::Reset { epoch, first, emptied, map } => (
                2,
                &[epoch, first, emptied.map_or(0, |tick| tick + 1), map.is_some().into()],
                map.unwrap_or("").as_bytes(),
            ),
            Self::Large { stamp: Stamp { seq, tick, time }, chunks } => {
                (3, &[seq, tick.get(), time.is_some().into(), zigzag(time.unwrap_or(0))], chunks)
            }
        };
        let mut bytes = vec![tag];
        numbers.iter().for_each(|&number| put_varint(&mut bytes, number));
        bytes.extend_from_slice(rest);
        bytes
    }

    pub fn parse(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let mut input = ByteReader::new(bytes);
        Ok(match input.byte()? {
            0 => {
                let version = input.varint()?;
                if version != u64::from(FORMAT_VERSION) {
                    return Err(SchemaError::new(format_args!(
                        "the server's snapshots have format {version}, and this build reads only {FORMAT_VERSION}"
                    ))
                    .into());
                }
                Self::Welcome {
                    tick_rate: input.varint()?.clamp(1, MAX_TICK_RATE.into()) as u32,
                    schema: input.rest(),
                }
            }
            1 => {
                let head = input.varint()?;
                if head / 2 > MAX_ROOM_MODELS as u64 {
                    return Err(Malformed("a model's slot is too high").into());
                }
                Self::Model {
                    slot: head as usize / 2,
                    from_untrained: head % 2 == 1,
                    patch: input.rest(),
                }
            }
            2 => {
                let (epoch, first) = (input.varint()?, input.varint()?);
                let (emptied, has_map) = (input.varint()?.checked_sub(1), input.varint()? != 0);
                let map =
                    str::from_utf8(input.rest()).ok().filter(|map| map.len() <= MAX_MAP_NAME_BYTES);
                let map = map.ok_or(Malformed("a map's name is too long or not UTF-8"))?;
                Self::Reset { epoch, first, emptied, map: has_map.then_some(map) }
            }
            3 => {
                let (seq, tick) =
                    (input.varint()?.min(Seq::MAX / 2), Tick::new(input.varint()?.min(MAX_TICK)));
                let time = (input.varint()? != 0).then_some(unzigzag(input.varint()?));
                Self::Large { stamp: Stamp { seq, tick, time }, chunks: input.rest() }
            }
            4 => Self::Passed { watch: input.varint()? },
            5 => Self::Removals(input.rest()),
            _ => return Err(UNKNOWN.into()),
        })
    }
}

impl ToServer {
    pub fn to_bytes(self) -> Vec<u8> {
        match self {
            Self::Ready { epoch } => {
                let mut bytes = vec![0];
                put_varint(&mut bytes, epoch);
                bytes
            }
            Self::Resync => vec![1],
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut input = ByteReader::new(bytes);
        match input.byte()? {
            0 => Ok(Self::Ready { epoch: input.varint()? }),
            1 => Ok(Self::Resync),
            _ => Err(UNKNOWN),
        }
    }
}
