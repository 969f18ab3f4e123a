//! Rollback hooks, for a game that keeps state in its own ECS or in a physics engine.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use tickwire::OutsideChange;

use crate::foreign::{self, Memory, entity_number, required, tw_entity};
use crate::handle::{tw_handle, with};
use crate::status::{Failure, TW_ERROR_TOO_LARGE, tw_status};

/// What a game has to copy to its own ECS or its physics engine. The lists are ascending, and are good until the
/// handle's next `tw_take_outside_changes`.
#[repr(C)]
pub struct tw_outside_changes {
    /// They are no longer in the world. After a rollback they may come back.
    gone: *const tw_entity,
    gone_count: usize,
    /// They are new, or their components or `is_simulated` may differ from what the step has left.
    changed: *const tw_entity,
    changed_count: usize,
    reserved: [u64; 4],
}

#[derive(Default)]
pub(crate) struct RollbackHooks {
    /// What the last `tw_outside_changes` points at.
    gone: Vec<tw_entity>,
    changed: Vec<tw_entity>,
    /// There is one block for each tick, so a second would take the place of the first.
    has_block: bool,
}

impl RollbackHooks {
    pub fn begin_tick(&mut self) {
        self.has_block = false;
    }
}

/// As each tick begins: gives the entities that have come or gone since the last call, and those that anything but a
/// step has changed: a rollback, a snapshot, a client's write, or the game between ticks. The first call gives all.
#[unsafe(no_mangle)]
pub extern "C" fn tw_take_outside_changes(
    handle: tw_handle,
    changes: Option<&mut MaybeUninit<tw_outside_changes>>,
) -> tw_status {
    with(handle, |peer| {
        let (out, mut tick) = (required(changes, "changes")?, peer.end.tick()?);
        let RollbackHooks { gone, changed, .. } = &mut peer.hooks;
        gone.clear();
        changed.clear();
        for change in tick.take_outside_changes() {
            match change {
                OutsideChange::Gone(entity) => gone.push(entity_number(entity)),
                OutsideChange::Changed(entity) => changed.push(entity_number(entity)),
            }
        }
        out.write(tw_outside_changes {
            gone: gone.as_ptr(),
            gone_count: gone.len(),
            changed: changed.as_ptr(),
            changed_count: changed.len(),
            reserved: [0; 4],
        });
        Ok(())
    })
}

/// First in each tick, and once: rolls back the `size` bytes at `block`, a state that is outside the world. A client
/// keeps a copy for each tick that the server has not confirmed. In a tick that `is_rollback`, it puts the right copy
/// in `block` and sets `size`. That is set also when `capacity` is too small: call again with more room. On a server it
/// does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_save_or_restore(
    handle: tw_handle,
    block: *mut c_void,
    capacity: usize,
    size: Option<&mut usize>,
) -> tw_status {
    with(handle, |peer| {
        let (size, mut tick) = (required(size, "size")?, peer.end.tick()?);
        // SAFETY: the header asks for that much room.
        let room = unsafe { foreign::slice_mut(block, capacity, "block") }?;
        let present = room.get(..*size).ok_or_else(|| {
            Failure::argument(format_args!("`size` is {size}, and `capacity` only {capacity}"))
        })?;
        if peer.hooks.has_block {
            return Err(Failure::not_allowed(
                "this tick has had its `tw_save_or_restore`: put all the state in one block",
            ));
        }
        if !tick.is_authority() {
            // An `Arc`, so that the clone which the client keeps is not a second copy.
            let mut copy = Arc::<Memory>::from(present);
            tick.save_or_restore(&mut copy);
            if tick.rolled_back_to().is_some() {
                *size = copy.len();
                let problem = || format!("the block has {capacity} bytes, and {size} are needed");
                room.get_mut(..copy.len())
                    .ok_or_else(|| Failure::new(TW_ERROR_TOO_LARGE, problem()))?
                    .copy_from_slice(&copy);
            }
        }
        peer.hooks.has_block = true;
        Ok(())
    })
}
