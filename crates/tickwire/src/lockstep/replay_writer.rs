//! Writing a recording of a match, for a session or a relay. A block has the number of the ticks up to its end.

use std::io::{self, Write};

use super::message::pack;
use super::terms::MatchSetup;
use crate::Time;
use crate::record::file::{BlockWriter, FLUSH_INTERVAL, Kind, tag};

const BLOCK_BYTES: usize = 1 << 20;

pub(super) struct ReplayWriter {
    file: BlockWriter,
    pub is_open: bool,
    waiting: Vec<u8>,
    waiting_since: Time,
    pub ticks: u64,
}

impl ReplayWriter {
    pub fn new(out: impl Write + Send + 'static) -> Self {
        let file = BlockWriter::new(out, Kind::Lockstep);
        Self { file, is_open: false, waiting: Vec::new(), waiting_since: Time::NEVER, ticks: 0 }
    }

    /// A keyframe must follow unless it starts with the match.
    pub fn open(&mut self, setup: &MatchSetup, ticks: u64) -> io::Result<()> {
        (self.is_open, self.ticks) = (true, ticks);
        self.file.write(tag::OPENING, ticks, &pack(setup))
    }

    /// `bytes` are whole ticks, which bring their number to `ticks`.
    pub fn add(&mut self, bytes: &[u8], ticks: u64, now: Time) -> io::Result<()> {
        self.waiting.extend_from_slice(bytes);
        (self.ticks, self.waiting_since) = (ticks, self.waiting_since.min(now));
        self.flush_if_due(now)
    }

    pub fn add_keyframe(&mut self, keyframe: &[u8]) -> io::Result<()> {
        self.flush()?;
        self.file.write(tag::KEY, self.ticks, keyframe)
    }

    pub fn flush_if_due(&mut self, now: Time) -> io::Result<()> {
        let is_due = now - self.waiting_since >= FLUSH_INTERVAL || self.waiting.len() > BLOCK_BYTES;
        if is_due { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        self.waiting_since = Time::NEVER;
        if waiting.is_empty() { Ok(()) } else { self.file.write(tag::TICKS, self.ticks, &waiting) }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.is_open) {
            return Ok(());
        }
        self.flush()?;
        self.file.write(tag::END, self.ticks, &[])
    }

    /// After a failure nothing more is written, so the file does not pass for a whole one.
    pub fn abandon(mut self) {
        self.is_open = false;
    }
}

impl Drop for ReplayWriter {
    fn drop(&mut self) {
        if let Err(error) = self.finish() {
            tracing::warn!(%error, "the end of a recording is lost");
        }
    }
}
