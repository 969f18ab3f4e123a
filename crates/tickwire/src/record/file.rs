//! The file that both kinds of recording share: a head, then blocks that are each packed and checked.
//!
//! Nothing is ever rewritten, so all that was flushed outlives a crash.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::time::Duration;

use twox_hash::XxHash64;

use crate::exclusive::Exclusive;
use crate::limits::MAX_RECORDED_BLOCK_BYTES;
use crate::wire::bytes::Malformed;

const MAGIC: &[u8] = b"\x89tickwire\r\n\x1a";
const FORMAT_VERSION: u8 = 2;
const BLOCK_HEAD_BYTES: usize = 21;
const COMPRESSION_LEVEL: u8 = 3;
/// Where a block of a snapshot game ends. It is small so that no tick has much to compress.
pub(super) const BLOCK_BYTES: usize = 16 << 10;
/// A crash loses no more than this.
pub(crate) const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Snapshots = 0,
    Lockstep = 1,
}

impl Kind {
    /// The oldest that has all it needs, so that as many releases as possible can read it.
    fn version(self) -> u8 {
        match self {
            Self::Snapshots => FORMAT_VERSION,
            Self::Lockstep => 1,
        }
    }
}

/// What a block holds. A reader skips those that it does not know.
pub(crate) mod tag {
    pub const OPENING: u8 = 1;
    /// Playing can start here.
    pub const KEY: u8 = 2;
    pub const TICKS: u8 = 3;
    pub const END: u8 = 4;
    /// From version 2 on, a snapshot game has these two in place of `KEY`.
    pub const KEY_PART: u8 = 5;
    pub const KEY_END: u8 = 6;
}

/// Why a recording can't be played, or played further.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingError {
    /// The system refused.
    #[error("cannot read the recording: {0}")]
    Io(#[from] io::Error),
    /// It is some other file.
    #[error("this is not a tickwire recording")]
    NotARecording,
    /// A later release of tickwire wrote it.
    #[error("the recording has format {0}, and this build reads up to {FORMAT_VERSION}")]
    TooNew(u8),
    /// It is a recording of something else.
    #[error("{0}")]
    Mismatch(String),
    /// All before the damage can be played.
    #[error("the recording is damaged: {0}")]
    Damaged(String),
}

impl From<Malformed> for RecordingError {
    fn from(cause: Malformed) -> Self {
        Self::Damaged(cause.to_string())
    }
}

/// Whether a file that starts with these bytes is a recording. Sixteen are enough to tell.
pub fn is_recording(start: &[u8]) -> bool {
    start.starts_with(MAGIC)
}

fn check(bytes: &[u8]) -> [u8; 4] {
    (XxHash64::oneshot(0, bytes) as u32).to_le_bytes()
}

pub(crate) struct BlockWriter {
    out: Exclusive<Box<dyn Write + Send>>,
    /// What goes before the first block.
    head: Vec<u8>,
}

impl BlockWriter {
    pub fn new(out: impl Write + Send + 'static, kind: Kind) -> Self {
        Self {
            out: Exclusive::new(Box::new(out)),
            head: [MAGIC, &[kind.version(), kind as u8]].concat(),
        }
    }

    pub fn write(&mut self, tag: u8, tick: u64, content: &[u8]) -> io::Result<()> {
        if content.len() > MAX_RECORDED_BLOCK_BYTES {
            return Err(io::Error::other(format!(
                "one tick of it, or a saved state, is over {MAX_RECORDED_BLOCK_BYTES} bytes"
            )));
        }
        let packed = miniz_oxide::deflate::compress_to_vec(content, COMPRESSION_LEVEL);
        let head = [
            &[tag][..],
            &tick.to_le_bytes(),
            &(packed.len() as u32).to_le_bytes(),
            &check(&packed),
        ]
        .concat();
        let first = std::mem::take(&mut self.head);
        self.out.get_mut().write_all(&[&first[..], &head, &check(&head), &packed].concat())?;
        self.out.get_mut().flush()
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Block {
    pub tag: u8,
    /// What this means is up to the kind of recording. It never falls.
    pub tick: u64,
    at: u64,
    /// Of its packed content.
    pub len: u32,
    check: [u8; 4],
}

trait Source: Read + Seek + Send {}

impl<T: Read + Seek + Send> Source for T {}

pub(crate) struct BlockReader {
    input: Box<dyn Source>,
    pub version: u8,
    /// The first is the opening.
    pub blocks: Vec<Block>,
    /// Where the blocks stop making sense, if that is not the work of a crash.
    damage: Option<u64>,
}

impl BlockReader {
    pub fn open(
        input: impl Read + Seek + Send + 'static,
        kind: Kind,
    ) -> Result<Self, RecordingError> {
        let mut reader =
            Self { input: Box::new(input), version: 0, blocks: Vec::new(), damage: None };
        let (start, end) = (reader.input.stream_position()?, reader.input.seek(SeekFrom::End(0))?);
        let head = reader.bytes_at(start, MAGIC.len() + 2)?;
        let other = if kind == Kind::Lockstep {
            "a snapshot game"
        } else {
            "a lockstep match, which only its game can play"
        };
        match *head.strip_prefix(MAGIC).unwrap_or_default() {
            [version @ 1..=FORMAT_VERSION, found] if found == kind as u8 => {
                reader.version = version
            }
            [1..=FORMAT_VERSION, 0 | 1] => {
                return Err(RecordingError::Mismatch(format!("this is a recording of {other}")));
            }
            [version, _] if version > FORMAT_VERSION => {
                return Err(RecordingError::TooNew(version));
            }
            _ => return Err(RecordingError::NotARecording),
        }
        reader.index(start + head.len() as u64, end)?;
        if reader.blocks.first().is_none_or(|first| first.tag != tag::OPENING) {
            return Err(Malformed("it has no opening").into());
        }
        Ok(reader)
    }

    fn index(&mut self, mut at: u64, end: u64) -> io::Result<()> {
        // A crash can leave part of a block, or zeros.
        while let Ok(head) =
            <[u8; BLOCK_HEAD_BYTES]>::try_from(self.bytes_at(at, BLOCK_HEAD_BYTES)?)
        {
            if head == [0; BLOCK_HEAD_BYTES] {
                self.damage = (!self.has_only_zeros_from(at)?).then_some(at);
                break;
            }
            let number =
                |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, &it| sum << 8 | u64::from(it));
            let (tick, len) = (number(&head[1..9]), number(&head[9..13]) as u32);
            if check(&head[..17]) != head[17..]
                || self.blocks.last().is_some_and(|last| last.tick > tick)
            {
                self.damage = Some(at);
                break;
            }
            let start = at + BLOCK_HEAD_BYTES as u64;
            at = start + u64::from(len);
            if at <= end {
                let check = [head[13], head[14], head[15], head[16]];
                self.blocks.push(Block { tag: head[0], tick, at: start, len, check });
            }
        }
        if self.damage.is_none()
            && !self.blocks.is_empty()
            && self.read(self.blocks.len() - 1).is_err()
        {
            self.blocks.pop();
        }
        Ok(())
    }

    fn has_only_zeros_from(&mut self, at: u64) -> io::Result<bool> {
        self.input.seek(SeekFrom::Start(at))?;
        let mut bytes = BufReader::new(&mut self.input).bytes();
        Ok(bytes.find(|byte| !matches!(byte, Ok(0))).transpose()?.is_none())
    }

    fn bytes_at(&mut self, at: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.input.seek(SeekFrom::Start(at))?;
        self.input.by_ref().take(most as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// A block with its content, or `None` after the last.
    pub fn read(&mut self, index: usize) -> Result<Option<(Block, Vec<u8>)>, RecordingError> {
        let damaged =
            |at| RecordingError::Damaged(format!("the block at byte {at} fails its check"));
        let Some(&block) = self.blocks.get(index) else {
            return self.damage.map(damaged).map_or(Ok(None), Err);
        };
        let packed = self.bytes_at(block.at, block.len as usize)?;
        let content = (check(&packed) == block.check).then(|| {
            miniz_oxide::inflate::decompress_to_vec_with_limit(&packed, MAX_RECORDED_BLOCK_BYTES)
                .ok()
        });
        Ok(Some((block, content.flatten().ok_or_else(|| damaged(block.at))?)))
    }

    pub fn opening(&mut self) -> Result<Vec<u8>, RecordingError> {
        Ok(self.read(0)?.map(|(_, content)| content).unwrap_or_default())
    }

    /// The last place at or before a tick from which playing can start.
    pub fn key_before(&self, tick: u64) -> Option<usize> {
        self.blocks.iter().rposition(|block| block.tag == tag::KEY && block.tick <= tick)
    }

    pub fn first_key(&self) -> Option<usize> {
        self.blocks.iter().position(|block| block.tag == tag::KEY)
    }

    pub fn last_tick(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.tick)
    }

    pub fn is_finished(&self) -> bool {
        self.blocks.last().is_some_and(|block| block.tag == tag::END)
    }
}
