//! Asking for memory before it is needed.
//!
//! With many entities or connections, a tick is mostly waiting for memory, a read at a time. Asked
//! for ahead, many reads overlap.

use std::collections::VecDeque;

const LINE_BYTES: usize = 64;
const QUEUE_BYTES: usize = 4 * LINE_BYTES;

/// Any address will do, since nothing is read.
#[inline(always)]
#[allow(
    unsafe_code,
    reason = "there is no safe way to prefetch, and it gains a third in `crowd` and a tenth in `fanout`"
)]
pub(crate) fn prefetch_line(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the instruction never faults, and changes no register and no memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    _ = address;
}

/// An address in each cache line of a value.
#[inline(always)]
pub(crate) fn lines_of<T: ?Sized>(value: &T) -> impl Iterator<Item = usize> + use<T> {
    let start = std::ptr::from_ref(value).cast::<u8>().addr();
    (start / LINE_BYTES..(start + size_of_val(value)).div_ceil(LINE_BYTES))
        .map(|line| line * LINE_BYTES)
}

/// The first of `count` items, which need not have been written yet. The processor foresees the rest of a queue.
#[inline]
pub(crate) fn prefetch_start<T>(first: *const T, count: usize) {
    let (start, len) = (first.addr(), (count * size_of::<T>()).min(QUEUE_BYTES));
    if len > 0 {
        (start / LINE_BYTES..(start + len).div_ceil(LINE_BYTES))
            .for_each(|line| prefetch_line(line * LINE_BYTES));
    }
}

/// The oldest items of `queue`, and the place of the next.
#[inline]
pub(crate) fn prefetch_front<T>(queue: &VecDeque<T>) {
    let (older, newer) = queue.as_slices();
    prefetch_start(older.as_ptr(), (older.len() + 1).min(queue.capacity()));
    prefetch_start(newer.as_ptr(), (newer.len() + 1).min(queue.capacity()));
}

/// Has an empty queue start at the front of its memory again, so that it keeps to the same lines.
#[inline]
pub(crate) fn rewind<T>(queue: &mut VecDeque<T>) {
    if queue.is_empty() {
        queue.clear();
    }
}

/// Up to 4 KiB of it. The processor fetches ahead by itself in what is longer.
#[inline(always)]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    lines_of(value).take(64).for_each(prefetch_line);
}

/// The same for an item, if there is one.
#[inline(always)]
pub(crate) fn prefetch_item<T>(items: &[T], index: usize) {
    if let Some(item) = items.get(index) {
        prefetch(item);
    }
}
