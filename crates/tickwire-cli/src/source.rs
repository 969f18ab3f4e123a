//! What `play` and `cost` take: a trace, or a recording of a snapshot game.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use tickwire::Tick;
use tickwire::record::{Playback, is_recording};

use crate::terminal::note;
use crate::trace::Reader;

pub enum Source {
    Trace(Box<Reader>),
    Recording(Box<Playback>),
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        // Only a plain file can be looked at and then read again.
        let Some(mut file) = path.is_file().then(|| File::open(path).ok()).flatten() else {
            return Ok(Self::Trace(Reader::open(path)?.into()));
        };
        let mut start = Vec::new();
        file.by_ref().take(16).read_to_end(&mut start).and_then(|_| file.rewind())?;
        if !is_recording(&start) {
            return Ok(Self::Trace(Reader::open(path)?.into()));
        }
        let playback = Playback::open(BufReader::new(file)).with_context(|| format!("{path:?}"))?;
        if !playback.is_finished() {
            note!("{path:?} was not finished, and ends at tick {}", playback.last_tick());
        }
        Ok(Self::Recording(playback.into()))
    }
}

/// A tick's time in microseconds: its timestamp, or else by the tick rate.
pub fn micros(tick: Tick, timestamp: Option<i64>, tick_rate: u32) -> i64 {
    let by_rate = u128::from(tick.get()) * 1_000_000 / u128::from(tick_rate);
    timestamp.unwrap_or(by_rate.try_into().unwrap_or(i64::MAX))
}
