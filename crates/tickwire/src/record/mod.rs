//! Recordings: versioned files that carry their schema, can seek, and play up to the last second that
//! was written. `docs/recordings.md` is the guide.
//!
//! [`Playback`] plays those of snapshot games, and [`Replay`](crate::lockstep::Replay) those of
//! lockstep matches.

pub(crate) mod file;
mod frame;
mod key;
mod playback;
mod queue;
pub(crate) mod recorder;
mod shadow;
mod shadow_row;

pub use self::file::{RecordingError, is_recording};
pub use self::playback::Playback;
pub(crate) use self::playback::RecordedTick;
