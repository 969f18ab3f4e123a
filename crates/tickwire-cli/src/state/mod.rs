//! The commands that deal with a game's state: `play`, `watch` and `record`.

mod play;
mod record;
mod watch;

use std::collections::BTreeSet;

use tickwire::Change;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve a trace or a recording to whoever joins
    Play(play::Play),
    /// Join any tickwire server, and write its state as a trace
    Watch(watch::Watch),
    /// Join any tickwire server or relay, and write a recording
    Record(record::Record),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Play(play) => play.run(),
            Self::Watch(watch) => watch.run(),
            Self::Record(record) => record.run(),
        }
    }
}

/// The ids of the entities that some changes concern.
pub fn touched(changes: impl FnMut() -> Option<Change>) -> BTreeSet<u32> {
    std::iter::from_fn(changes).filter_map(|change| change.entity()?.id()).collect()
}
