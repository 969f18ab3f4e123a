//! The game's check of what a client writes, which a server calls back.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use tickwire::ClientWrite;
use tickwire::schema::Value;

use crate::foreign::{c_string, entity_number, tw_client, tw_entity};
use crate::game::Entry;
use crate::status::{Failure, Outcome, TW_ERROR_BUSY};
use crate::table::tw_protocol;

/// A table does not tell a struct's alignment. This is enough for any vector type.
const ALIGNMENT: usize = 64;

thread_local! {
    static IS_CHECKING: Cell<bool> = const { Cell::new(false) };
}

/// A client's write of a component, for the protocol's `check_write`. Its pointers are good until that returns.
#[repr(C)]
pub struct tw_write {
    entity: tw_entity,
    client: tw_client,
    /// The component's name in the protocol's table.
    type_name: *const c_char,
    /// Such a struct, with the last value that was accepted, or else the server's. What its table does not list is zero.
    old_value: *const c_void,
    /// Another, with what the client wants.
    new_value: *const c_void,
    /// The seconds between the two on the client, as far as the server's own clock bears that out.
    elapsed: f64,
    /// `new_value` has only the start of a text or a list. If it is accepted, other clients get all of it.
    is_truncated: bool,
    reserved: [u64; 4],
}

/// The check of one component.
pub(crate) struct WriteCheck {
    function: unsafe extern "C" fn(*mut c_void, *const tw_write) -> bool,
    context: Context,
    entry: Arc<Entry>,
    type_name: CString,
}

struct Context(*mut c_void);

// SAFETY: it is never followed, only handed back to the game on the thread that calls the server.
unsafe impl Send for Context {}
// SAFETY: the same.
unsafe impl Sync for Context {}

impl WriteCheck {
    /// `None` if the protocol accepts every write.
    pub fn new(protocol: &tw_protocol, entry: &Arc<Entry>) -> Option<Self> {
        Some(Self {
            function: protocol.check_write?,
            context: Context(protocol.check_context),
            entry: entry.clone(),
            type_name: c_string(&entry.name),
        })
    }

    pub fn accepts(&self, write: &ClientWrite<'_, Value>) -> bool {
        let size = self.entry.size;
        let stride = size.next_multiple_of(ALIGNMENT);
        let mut memory = vec![MaybeUninit::new(0); 2 * stride + ALIGNMENT];
        let start = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        let (old, new) = memory[start..].split_at_mut(stride);
        self.entry.shape.write(&mut old[..size], &write.old);
        let is_truncated = self.entry.shape.write(&mut new[..size], &write.new).is_some();
        let write = tw_write {
            entity: entity_number(write.entity),
            client: write.client.to_bits(),
            type_name: self.type_name.as_ptr(),
            old_value: old.as_ptr().cast(),
            new_value: new.as_ptr().cast(),
            elapsed: write.elapsed.as_secs_f64(),
            is_truncated,
            reserved: [0; 4],
        };
        IS_CHECKING.set(true);
        // SAFETY: the header asks for such a function, and all that `write` points at outlives the call.
        let is_accepted = unsafe { (self.function)(self.context.0, &write) };
        IS_CHECKING.set(false);
        is_accepted
    }
}

/// The server is in the middle of a packet then. Other handles are refused too, since they may share its network.
pub(crate) fn refuse_inside_check() -> Outcome {
    let problem = "`check_write` can't call the library: give it what it needs in `check_context`";
    if IS_CHECKING.get() { Err(Failure::new(TW_ERROR_BUSY, problem)) } else { Ok(()) }
}
