//! Pointers from C. Only C makes these types, so what the header asks of a caller holds inside them.

use std::ffi::{CStr, CString, c_char, c_void};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::time::Duration;

use tickwire::{ClientId, Entity};

use crate::status::{Failure, Outcome, TW_ERROR_ENTITY, TW_ERROR_TOO_LARGE};

/// An entity. It is the same number on every machine, and never zero.
pub type tw_entity = u64;
/// No entity: for resources, and for events that go to all.
pub const TW_NO_ENTITY: tw_entity = 0;

/// One connection to a server. It is never zero, and no later one has the same.
pub type tw_client = u64;
/// No client.
pub const TW_NO_CLIENT: tw_client = 0;

/// A struct that a function reads. `TW_IN` makes one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tw_in {
    /// Its name in the protocol's table.
    type_name: Text,
    data: *const c_void,
    size: usize,
}

/// A struct that a function fills. `TW_OUT` makes one. What its table does not list is left as it is.
#[repr(C)]
pub struct tw_out {
    /// Its name in the protocol's table.
    type_name: Text,
    data: *mut c_void,
    size: usize,
}

/// A C struct may have padding, and fields that were never set.
pub(crate) type Memory = [MaybeUninit<u8>];

/// Null, or text that ends in a zero.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(*const c_char);

impl Text {
    /// # Safety
    /// It must be null, or end in a zero.
    pub unsafe fn new(text: *const c_char) -> Self {
        Self(text)
    }

    pub fn optional(&self, what: &str) -> Outcome<Option<&str>> {
        // SAFETY: the header asks for text that ends in a zero.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_str());
        text.transpose().map_err(|_| Failure::argument(format_args!("`{what}` is not UTF-8")))
    }

    pub fn get(&self, what: &str) -> Outcome<&str> {
        required(self.optional(what)?, what)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }
}

impl tw_in {
    pub(crate) fn name(&self) -> Outcome<&str> {
        self.type_name.get("type_name")
    }

    pub(crate) fn memory(&self) -> Outcome<&Memory> {
        // SAFETY: the header asks for `size` bytes at `data`.
        unsafe { slice(self.data.cast(), self.size, "data") }
    }

    /// # Safety
    /// The memory must hold `T`s.
    pub(crate) unsafe fn items<T>(&self) -> Outcome<&[T]> {
        if !self.size.is_multiple_of(size_of::<T>()) {
            return Err(Failure::argument("the size is not that of an array of `tw_arg`"));
        }
        // SAFETY: the caller vouches for the type, and the header asks for `size` bytes at `data`.
        unsafe { slice(self.data.cast(), self.size / size_of::<T>(), "data") }
    }
}

impl tw_out {
    pub(crate) fn name(&self) -> Outcome<&str> {
        self.type_name.get("type_name")
    }

    pub(crate) fn memory(&mut self) -> Outcome<&mut Memory> {
        // SAFETY: the header asks for `size` bytes at `data` that may be written.
        unsafe { slice_mut(self.data.cast(), self.size, "data") }
    }
}

pub(crate) fn required<T>(pointer: Option<T>, what: &str) -> Outcome<T> {
    pointer.ok_or_else(|| Failure::argument(format_args!("`{what}` is null")))
}

/// Whether there is anything to point at.
pub(crate) fn check_slice<T>(first: *const T, len: usize, what: &str) -> Outcome<bool> {
    let problem = match len.checked_mul(size_of::<T>()) {
        Some(0) => return Ok(false),
        _ if first.is_null() => "is null",
        _ if !first.is_aligned() => "is not aligned",
        Some(bytes) if isize::try_from(bytes).is_ok() => return Ok(true),
        _ => "has a size that no memory has",
    };
    Err(Failure::argument(format_args!("`{what}` {problem}")))
}

/// # Safety
/// `first` must be null or point at `len` items, for `'a`.
pub(crate) unsafe fn slice<'a, T>(first: *const T, len: usize, what: &str) -> Outcome<&'a [T]> {
    if !check_slice(first, len, what)? {
        return Ok(&[]);
    }
    // SAFETY: the caller vouches for all that `check_slice` can't see.
    Ok(unsafe { std::slice::from_raw_parts(first, len) })
}

/// # Safety
/// As for [`slice`], and nothing else may use the items meanwhile.
pub(crate) unsafe fn slice_mut<'a>(
    first: *mut c_void,
    len: usize,
    what: &str,
) -> Outcome<&'a mut Memory> {
    let first = first.cast::<MaybeUninit<u8>>();
    if !check_slice(first, len, what)? {
        return Ok(&mut []);
    }
    // SAFETY: the caller vouches for all that `check_slice` can't see.
    Ok(unsafe { std::slice::from_raw_parts_mut(first, len) })
}

/// Copies to the start of a caller's buffer.
pub(crate) fn fill(buffer: &mut Memory, bytes: &[u8]) -> Outcome {
    let (needed, given) = (bytes.len(), buffer.len());
    let problem = || format!("the buffer has {given} bytes, and {needed} are needed");
    let room =
        buffer.get_mut(..needed).ok_or_else(|| Failure::new(TW_ERROR_TOO_LARGE, problem()))?;
    room.write_copy_of_slice(bytes);
    Ok(())
}

/// A zero would hide the rest of the text from C, so it is written as `\0`.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

pub(crate) fn entity(number: tw_entity) -> Outcome<Entity> {
    let Some(id) = number.checked_sub(1) else { return Ok(Entity::NONE) };
    let unknown = |_| Failure::new(TW_ERROR_ENTITY, format_args!("{number} is not an entity"));
    u32::try_from(id).map(Entity::from_id).map_err(unknown)
}

pub(crate) fn entity_number(entity: Entity) -> tw_entity {
    entity.id().map_or(TW_NO_ENTITY, |id| u64::from(id) + 1)
}

pub(crate) fn optional_client(number: tw_client) -> Option<ClientId> {
    (number != TW_NO_CLIENT).then(|| ClientId::from_bits(number))
}

pub(crate) fn client(number: tw_client) -> Outcome<ClientId> {
    optional_client(number).ok_or_else(|| Failure::argument("`client` is zero"))
}

/// In a C struct, what is left out is zero.
pub(crate) fn unless_zero<T: Default + PartialEq>(number: T) -> Option<T> {
    (number != T::default()).then_some(number)
}

pub(crate) fn millis(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

const LONGEST_MS: f64 = 86_400_000.0;

pub(crate) fn span(millis: f64, what: &str) -> Outcome<Duration> {
    let problem =
        || Failure::argument(format_args!("`{what}` is {millis}, and must be from 0 to a day"));
    (0.0..=LONGEST_MS)
        .contains(&millis)
        .then(|| Duration::from_secs_f64(millis / 1e3))
        .ok_or_else(problem)
}

/// For a distance or a size.
pub(crate) fn not_negative<T: Into<f64> + Copy + Display>(number: T, what: &str) -> Outcome<T> {
    let problem =
        || Failure::argument(format_args!("`{what}` is {number}, and must be zero or more"));
    (number.into() >= 0.0).then_some(number).ok_or_else(problem)
}

/// Moves a caller's cursor to the lowest entity above it. Returns whether there is one.
pub(crate) fn step_cursor(cursor: &mut tw_entity, entities: impl Iterator<Item = Entity>) -> bool {
    let next = entities.map(entity_number).filter(|it| it > cursor).min();
    *cursor = next.unwrap_or(TW_NO_ENTITY);
    next.is_some()
}

/// A later release gives these a meaning, and must be able to count on zeros from older programs.
pub(crate) fn check_reserved(reserved: &[u64], flags: u32, known_flags: u32) -> Outcome {
    if reserved.iter().any(|&word| word != 0) {
        return Err(Failure::argument(
            "`reserved` is not zero: start from a struct that is all zeros",
        ));
    }
    match flags & !known_flags {
        0 => Ok(()),
        unknown => Err(Failure::argument(format_args!(
            "`flags` has {unknown:#x}, which does not belong here"
        ))),
    }
}

/// Calls a builder's method if there is a value for it.
pub(crate) trait SetIfSome: Sized {
    fn set_if_some<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }

    fn when(self, is_wanted: bool, set: impl FnOnce(Self) -> Self) -> Self {
        if is_wanted { set(self) } else { self }
    }
}

impl<T> SetIfSome for T {}
