//! A lockstep game's state, which lives in C's memory.

use std::cell::Cell;
use std::error::Error;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use tickwire::lockstep::State;
use tickwire::schema::Type;

use crate::foreign;
use crate::game::{Entry, Game};
use crate::status::{Failure, Outcome};
use crate::table::{TW_STATE, tw_protocol};

/// More than any relay or recording takes, so a larger size is a mistake in `save`.
const MAX_STATE_BYTES: usize = 1 << 30;

thread_local! {
    /// Why a state could not be saved during the call that is running. `State::save` has no way to say.
    static UNSAVED: Cell<Option<Failure>> = const { Cell::new(None) };
}

pub(crate) enum ForeignState {
    /// A struct with a table. It is at `address` during a call from C.
    Described { entry: Arc<Entry>, address: Address },
    /// A state to roll back to. Putting it in place is a copy of the whole struct.
    Copy { entry: Arc<Entry>, memory: Box<[MaybeUninit<u8>]> },
    /// Whatever the game's own functions can tell, which may be nothing.
    Opaque { hooks: Hooks, address: Address },
}

#[derive(Clone, Copy)]
pub(crate) struct Address(*mut c_void);

// SAFETY: it is followed only during the call that gave it, on that call's thread.
unsafe impl Send for Address {}

#[derive(Clone, Copy)]
pub(crate) struct Hooks {
    save: Option<unsafe extern "C" fn(*const c_void, *mut u8, usize) -> usize>,
    load: Option<unsafe extern "C" fn(*mut c_void, *const u8, usize) -> bool>,
    checksum: Option<unsafe extern "C" fn(*const c_void) -> u64>,
}

/// How a game keeps its state.
pub(crate) enum StateStorage {
    Described(Arc<Entry>),
    Opaque(Hooks),
}

impl StateStorage {
    pub fn new(protocol: &tw_protocol, game: &Game) -> Outcome<Self> {
        let hooks = Hooks { save: protocol.save, load: protocol.load, checksum: protocol.checksum };
        match game.only(TW_STATE, "the state")? {
            _ if hooks.save.is_some() != hooks.load.is_some() => {
                Err(Failure::argument("`save` and `load` go together"))
            }
            Some(_) if hooks.are_any() => {
                Err(Failure::argument("a `TW_STATE` takes no `save`, `load` or `checksum`"))
            }
            Some(entry) => Ok(Self::Described(entry.clone())),
            None => Ok(Self::Opaque(hooks)),
        }
    }

    /// A game with no state has the type that a Rust game with none has, so that the two can play.
    pub fn state_type(&self) -> Option<Type> {
        match self {
            Self::Described(entry) => Some(entry.codec.ty().clone()),
            Self::Opaque(hooks) => Type::of::<()>().ok().filter(|_| !hooks.are_any()),
        }
    }

    /// Lends the game's state to `body`, and puts back whatever that leaves in its place. With the result comes
    /// the reason, if the state could not be saved.
    ///
    /// # Safety
    /// `address` must be null or point at the game's state, which nothing else uses meanwhile.
    pub unsafe fn lend<T>(
        &self,
        address: *mut c_void,
        body: impl FnOnce(&mut ForeignState) -> T,
    ) -> Outcome<(T, Option<Failure>)> {
        let (mut state, is_needed) = match self {
            Self::Described(entry) => {
                (ForeignState::Described { entry: entry.clone(), address: Address(address) }, true)
            }
            &Self::Opaque(hooks) => {
                (ForeignState::Opaque { hooks, address: Address(address) }, hooks.are_any())
            }
        };
        if is_needed && address.is_null() {
            return Err(Failure::argument("`state` is null"));
        }
        let result = body(&mut state);
        if let ForeignState::Copy { memory, .. } = state {
            // SAFETY: the copy was made from a struct of the same type, so it has that size.
            unsafe { foreign::slice_mut(address, memory.len(), "state") }?.copy_from_slice(&memory);
        }
        Ok((result, UNSAVED.take()))
    }
}

impl Hooks {
    fn are_any(self) -> bool {
        self.save.is_some() || self.checksum.is_some()
    }

    fn save(self, Address(state): Address) -> Outcome<Option<Vec<u8>>> {
        let Some(save) = self.save else { return Ok(None) };
        // SAFETY: `lend` vouches for the state, and no room is offered.
        let size = unsafe { save(state, std::ptr::null_mut(), 0) };
        if size > MAX_STATE_BYTES {
            let problem =
                format!("`save` asks for {size} bytes, and the limit is {MAX_STATE_BYTES}");
            return Err(Failure::argument(problem));
        }
        let mut saved = vec![0; size];
        // SAFETY: the same, with the room that it has asked for.
        match unsafe { save(state, saved.as_mut_ptr(), size) } {
            again if again == size => Ok(Some(saved)),
            again => {
                Err(Failure::argument(format!("`save` gave a size of {size}, and then {again}")))
            }
        }
    }
}

impl ForeignState {
    fn described(&self) -> Option<(&Arc<Entry>, &foreign::Memory)> {
        match self {
            // SAFETY: `lend` vouches for the struct, whose size is in its table.
            Self::Described { entry, address } => Some((
                entry,
                unsafe { foreign::slice(address.0.cast(), entry.size, "state") }.ok()?,
            )),
            Self::Copy { entry, memory } => Some((entry, memory)),
            Self::Opaque { .. } => None,
        }
    }
}

impl State for ForeignState {
    fn save(&self) -> Option<Vec<u8>> {
        let saved = if let &Self::Opaque { hooks, address } = self {
            hooks.save(address)
        } else {
            let (entry, memory) = self.described()?;
            entry.read(memory).and_then(|value| Ok(Some(entry.codec.encode(&value)?)))
        };
        saved.map_err(|failure| UNSAVED.set(Some(failure))).ok()?
    }

    fn load(&mut self, saved: &[u8]) -> Result<(), Box<dyn Error>> {
        if let &mut Self::Opaque { hooks, address } = self {
            let load = hooks.load.ok_or("the protocol has no `load`")?;
            // SAFETY: `lend` vouches for the state, and the bytes are ours.
            let is_loaded = unsafe { load(address.0, saved.as_ptr(), saved.len()) };
            return Ok(is_loaded.then_some(()).ok_or("the game's `load` returned false")?);
        }
        let (entry, memory) = self.described().ok_or("there is no state")?;
        let (entry, mut memory) = (entry.clone(), Box::<foreign::Memory>::from(memory));
        if let Some(field) = entry.shape.write(&mut memory, &entry.codec.decode(saved)?) {
            return Err(format!("`{field}` has no room for it").into());
        }
        *self = Self::Copy { entry, memory };
        Ok(())
    }

    fn checksum(&self) -> Option<u64> {
        let &Self::Opaque { hooks, address } = self else { return None };
        // SAFETY: `lend` vouches for the state.
        Some(unsafe { hooks.checksum?(address.0) })
    }

    fn duplicate(&self) -> Option<Self> {
        self.described()
            .map(|(entry, memory)| Self::Copy { entry: entry.clone(), memory: memory.into() })
    }
}
