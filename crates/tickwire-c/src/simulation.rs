//! The simulated network, for a game's own tests.

use std::mem::MaybeUninit;
use std::sync::Arc;

use tickwire::sim::{Link, Network};

use crate::foreign::span;
use crate::handle::{create, tw_handle, visit, with};
use crate::peer::{End, Peer};
use crate::status::{Failure, tw_status};

/// Makes a network in virtual time, for the `network` of `tw_options`. The same seed gives the same run.
/// Its addresses look like "10.0.0.1:7777".
#[unsafe(no_mangle)]
pub extern "C" fn tw_simulate(
    seed: u64,
    network: Option<&mut MaybeUninit<tw_handle>>,
) -> tw_status {
    create(network, || Ok(Peer::new(End::Network(Network::new(seed)), Arc::default())))
}

/// Lets time pass on a simulated network. `tw_wait` does so too.
#[unsafe(no_mangle)]
pub extern "C" fn tw_advance(network: tw_handle, ms: f64) -> tw_status {
    with(network, |peer| {
        peer.end.network()?.advance(span(ms, "ms")?);
        Ok(())
    })
}

/// Sets both directions of one machine's link to a simulated network. `loss` is from 0 to 1.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_link(
    network: tw_handle,
    machine: tw_handle,
    delay_ms: f64,
    jitter_ms: f64,
    loss: f64,
) -> tw_status {
    with(network, |peer| {
        if !(0.0..=1.0).contains(&loss) {
            return Err(Failure::argument(format_args!(
                "`loss` is {loss}, and must be from 0 to 1"
            )));
        }
        let link =
            Link::new().delay(span(delay_ms, "delay_ms")?).jitter(span(jitter_ms, "jitter_ms")?);
        peer.end
            .network()?
            .set_link(visit(machine, |peer| peer.end.local_addr())?, link.loss(loss));
        Ok(())
    })
}
