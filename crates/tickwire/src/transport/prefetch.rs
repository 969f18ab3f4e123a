//! Asking the processor for memory before it is needed.
//!
//! A server comes back to each connection once a frame, when none of it is in the cache any more.
//! Waiting for one line after another costs about as much as the work itself.

use std::collections::VecDeque;

const LINE_BYTES: usize = 64;
/// A longer queue is read in order, which the processor foresees by itself.
const QUEUE_BYTES: usize = 4 * LINE_BYTES;

/// Starts to load `value`, but not what it points to. It changes nothing but timing.
#[inline]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    prefetch_bytes(std::ptr::from_ref(value).cast(), size_of_val(value));
}

/// Starts to load the first of `count` items, which need not have been written yet.
#[inline]
pub(super) fn prefetch_start<T>(first: *const T, count: usize) {
    if count > 0 {
        prefetch_bytes(first.cast(), (count * size_of::<T>()).min(QUEUE_BYTES));
    }
}

/// Starts to load the oldest items of `queue`, and the place of the next.
#[inline]
pub(super) fn prefetch_front<T>(queue: &VecDeque<T>) {
    let (older, newer) = queue.as_slices();
    prefetch_start(older.as_ptr(), (older.len() + 1).min(queue.capacity()));
    prefetch_start(newer.as_ptr(), (newer.len() + 1).min(queue.capacity()));
}

/// Has an empty queue start at the front of its memory again, so that it keeps to the same lines.
#[inline]
pub(super) fn rewind<T>(queue: &mut VecDeque<T>) {
    if queue.is_empty() {
        queue.clear();
    }
}

#[inline]
fn prefetch_bytes(start: *const u8, len: usize) {
    let skew = start.addr() % LINE_BYTES;
    let first = start.wrapping_sub(skew);
    for line in 0..(skew + len).div_ceil(LINE_BYTES) {
        prefetch_line(first.wrapping_add(line * LINE_BYTES));
    }
}

#[cfg(all(target_arch = "x86_64", target_feature = "sse"))]
#[expect(unsafe_code, reason = "safe Rust has no prefetch, and it saves over a tenth in `fanout`")]
#[inline]
fn prefetch_line(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: the target has SSE, and the instruction is a hint that cannot fault at any address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse")))]
fn prefetch_line(_address: *const u8) {}
