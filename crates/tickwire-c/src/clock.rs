//! Pauses and the time scale.

use std::mem::MaybeUninit;

use crate::foreign::required;
use crate::handle::{tw_handle, with};
use crate::peer::End;
use crate::status::tw_status;

/// How the game's clock runs at a server or a client.
#[repr(C)]
pub struct tw_clock {
    /// 1 is the normal pace.
    time_scale: f64,
    /// On a client: how far the last `tw_view` was from the tick before the newest to the newest, from 0 to 1.
    tick_fraction: f64,
    is_paused: bool,
    reserved: [u64; 4],
}

/// On a server or a session: stops the game for everyone at the same tick, or has it go on. Calls and messages still
/// flow.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_paused(handle: tw_handle, is_paused: bool) -> tw_status {
    with(handle, |peer| {
        match (&mut peer.end, is_paused) {
            (End::Server(server), true) => _ = server.pause(),
            (End::Server(server), false) => server.resume(),
            (End::Session(game), true) => game.session.pause()?,
            (End::Session(game), false) => game.session.resume()?,
            (other, _) => return Err(other.is_not("a server or a session")),
        }
        Ok(())
    })
}

/// Makes ticks come `scale` times as often for everyone, from 0.01 to 10. Each keeps its `dt`.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_time_scale(server: tw_handle, scale: f64) -> tw_status {
    with(server, |peer| Ok(peer.end.server()?.set_time_scale(scale).map(drop)?))
}

/// A change shows here once this machine has come to its tick.
#[unsafe(no_mangle)]
pub extern "C" fn tw_get_clock(
    handle: tw_handle,
    clock: Option<&mut MaybeUninit<tw_clock>>,
) -> tw_status {
    with(handle, |peer| {
        let out = required(clock, "clock")?;
        let (time_scale, tick_fraction, is_paused) = match &peer.end {
            End::Server(server) => (server.time_scale(), 0.0, server.is_paused()),
            End::Client(client) => {
                (client.time_scale(), client.tick_fraction(), client.is_paused())
            }
            other => return Err(other.has_no_world()),
        };
        out.write(tw_clock { time_scale, tick_fraction, is_paused, reserved: [0; 4] });
        Ok(())
    })
}
