//! A caller's array of structs, which may have other data between them.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::foreign::{Memory, check_slice};
use crate::game::Entry;
use crate::status::{Failure, Outcome};

/// It lends one struct at a time, so that what lies between them is never touched.
pub(crate) struct Strided {
    first: *mut MaybeUninit<u8>,
    count: usize,
    size: usize,
    stride: usize,
}

impl Strided {
    /// # Safety
    /// `first` must be null, or point at `count` structs of `size` bytes that start `stride` bytes apart.
    pub unsafe fn new(
        entry: &Entry,
        first: *const c_void,
        count: usize,
        size: usize,
        stride: usize,
    ) -> Outcome<Self> {
        entry.check_size(size)?;
        if stride < size {
            return Err(Failure::argument(format_args!(
                "`stride` is {stride}, and must be at least the struct's {size} bytes"
            )));
        }
        let first = first.cast::<MaybeUninit<u8>>().cast_mut();
        check_slice(first, count.saturating_mul(stride), "values")?;
        Ok(Self { first, count, size, stride })
    }

    fn start_of(&self, index: usize) -> *mut MaybeUninit<u8> {
        assert!(index < self.count);
        if self.size == 0 {
            std::ptr::dangling_mut()
        } else {
            self.first.wrapping_add(index * self.stride)
        }
    }

    pub fn get(&self, index: usize) -> &Memory {
        // SAFETY: the caller of `new` vouches for this struct.
        unsafe { std::slice::from_raw_parts(self.start_of(index), self.size) }
    }

    /// # Safety
    /// The array must be one that may be written.
    pub unsafe fn get_mut(&mut self, index: usize) -> &mut Memory {
        // SAFETY: the caller of `new` vouches for this struct, and ours that it may be written.
        unsafe { std::slice::from_raw_parts_mut(self.start_of(index), self.size) }
    }
}
