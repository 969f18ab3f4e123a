//! Going over from what the server's step makes of a component to what a client writes.
//!
//! The step moves an entity until the client's writes have come, and again while the client is silent,
//! so the entity never freezes. The difference between the two then fades.

use crate::Time;
use crate::schema::blend::{Offset, ease_out};
use crate::schema::flat::Flat;
use crate::schema::layout::Layout;

/// The fade takes this many times as long as the step was alone, so it never turns a body back.
const FADE_SPANS: f64 = 2.0;
const FADE_SECS: (f64, f64) = (0.2, 2.0);

#[derive(Debug)]
pub(super) enum Takeover {
    /// The server's step has moved it since then.
    Pending(Time),
    /// The client does. With what is left of the difference: since when it fades, and for how long.
    Done(Option<(Offset, Time, f64)>),
}

impl Takeover {
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done(_))
    }

    /// The records are exact: what the client has written for now, and what the step has made.
    pub fn finish(&mut self, layout: &Layout, [written, stepped]: [&Flat; 2], now: Time) {
        if let Self::Pending(since) = *self {
            let secs = (FADE_SPANS * now.secs_since(since)).clamp(FADE_SECS.0, FADE_SECS.1);
            let offset = Offset::between(layout, written.all(), stepped.all());
            *self = Self::Done(offset.map(|offset| (offset, now, secs)));
        }
    }

    /// What to show in place of `written`, if that is anything else.
    pub fn blend(
        &mut self,
        layout: &Layout,
        written: impl FnOnce() -> Flat,
        now: Time,
    ) -> Option<Flat> {
        let Self::Done(fade) = self else { return None };
        fade.take_if(|(_, since, secs)| now.secs_since(*since) >= *secs);
        let (offset, since, secs) = fade.as_ref()?;
        Some(offset.added_to(layout, written().all(), ease_out(now.secs_since(*since) / secs)))
    }
}
