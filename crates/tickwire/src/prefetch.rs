//! Asking for memory before it is needed.
//!
//! In a large world a tick is mostly waiting for memory, a read at a time. Asked for ahead, many reads overlap.

const LINE_BYTES: usize = 64;

/// Any address will do, since nothing is read.
#[inline(always)]
#[allow(unsafe_code, reason = "there is no safe way to prefetch, and it gains a third in `crowd`")]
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
