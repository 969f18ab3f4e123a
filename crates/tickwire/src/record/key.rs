//! Keys: the whole world as it was before one tick, from which playing can start.
//!
//! A key is written in parts over many ticks, between the blocks of those ticks. A row that is about
//! to change goes in ahead of its turn, so all the parts show the same moment.

use std::io;

use super::RecordingError;
use super::file::{BLOCK_BYTES, BlockReader, BlockWriter, tag};
use super::frame::{Order, RowWriter};
use super::shadow::Shadow;
use super::shadow_row::ShadowRow;
use crate::schema::Schema;
use crate::wire::bytes::{ByteReader, put_varint};

/// The end of a key holds only a tick. A longer one is not worth unpacking.
const MAX_END_BYTES: u32 = 64;

pub(super) struct KeyWriter {
    tick: u64,
    /// The rows that the world had then, and the next whose turn it is.
    len: usize,
    next: usize,
    /// A bit for each row that is in.
    added: Vec<u64>,
    part: RowWriter,
    full_parts: Vec<Vec<u8>>,
}

impl KeyWriter {
    pub fn new(tick: u64, shadow: &Shadow) -> Self {
        Self {
            tick,
            len: shadow.rows.len(),
            next: 0,
            added: vec![0; shadow.rows.len().div_ceil(64)],
            part: RowWriter::new(Order::Any),
            full_parts: Vec::new(),
        }
    }

    /// Takes a row, unless it has had that one. Returns the bytes that it adds.
    pub fn add(&mut self, index: usize, row: &ShadowRow, schema: &Schema) -> usize {
        let (word, bit) = (index / 64, 1 << (index % 64));
        if index >= self.len || self.added[word] & bit != 0 {
            return 0;
        }
        self.added[word] |= bit;
        let before = self.part.len();
        if !row.is_empty() {
            self.part.put(row.entity, &ShadowRow::default(), row, schema);
        }
        let after = self.part.len();
        if after >= BLOCK_BYTES {
            self.end_part();
        }
        after - before
    }

    /// Takes the rows whose turn it is, until it reaches either limit.
    pub fn add_next(&mut self, rows: usize, mut bytes: usize, shadow: &Shadow, schema: &Schema) {
        let end = self.len.min(self.next + rows);
        while self.next < end && bytes > 0 {
            bytes = bytes.saturating_sub(self.add(self.next, &shadow.rows[self.next], schema));
            self.next += 1;
        }
    }

    /// How many more rows need their turn for a share of all to have had it.
    pub fn rows_until(&self, share: f64) -> usize {
        ((self.len as f64 * share.min(1.0)) as usize).saturating_sub(self.next)
    }

    fn end_part(&mut self) {
        let part = std::mem::replace(&mut self.part, RowWriter::new(Order::Any));
        self.full_parts.push(part.finish());
    }

    /// Writes what is ready, in blocks that have `block_tick`. Returns whether the key is now whole.
    pub fn write(&mut self, file: &mut BlockWriter, block_tick: u64) -> io::Result<bool> {
        let is_whole = self.next == self.len;
        if is_whole && self.part.len() > 0 {
            self.end_part();
        }
        for part in self.full_parts.drain(..) {
            file.write(tag::KEY_PART, block_tick, &part)?;
        }
        if is_whole {
            let mut content = Vec::new();
            put_varint(&mut content, self.tick);
            file.write(tag::KEY_END, block_tick, &content)?;
        }
        Ok(is_whole)
    }
}

/// A whole key in a file.
pub(super) struct StoredKey {
    pub tick: u64,
    /// Indices of blocks.
    pub parts: Vec<usize>,
}

/// Leaves out a key whose end is damaged, since an earlier one can stand in for it.
pub(super) fn find_keys(file: &mut BlockReader) -> Result<Vec<StoredKey>, RecordingError> {
    let (mut keys, mut parts) = (Vec::new(), Vec::new());
    if file.version == 1 {
        return Ok(keys);
    }
    // After a crash within the first key, no snapshot can be played.
    if !file.blocks.iter().any(|block| block.tag == tag::KEY_END) {
        file.blocks.truncate(1);
    }
    for index in 0..file.blocks.len() {
        match file.blocks[index].tag {
            tag::KEY_PART => parts.push(index),
            tag::KEY_END => {
                let parts = std::mem::take(&mut parts);
                keys.extend(tick_of_end(file, index)?.map(|tick| StoredKey { tick, parts }));
            }
            _ => {}
        }
    }
    Ok(keys)
}

fn tick_of_end(file: &mut BlockReader, index: usize) -> Result<Option<u64>, RecordingError> {
    if file.blocks[index].len > MAX_END_BYTES {
        return Ok(None);
    }
    match file.read(index) {
        Err(RecordingError::Damaged(_)) => Ok(None),
        block => Ok(block?.and_then(|(_, content)| ByteReader::new(&content).varint().ok())),
    }
}
