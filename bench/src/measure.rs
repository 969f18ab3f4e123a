//! CPU time, memory and percentiles.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

/// What some work cost.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cost {
    /// Of all threads of the process, in the kernel too.
    pub cpu: Duration,
    pub wall: Duration,
    /// These two count only the calling thread.
    pub allocations: u64,
    /// Heap bytes that it kept, or gave back if negative.
    pub heap_bytes: i64,
}

impl Cost {
    /// Runs `work`, and adds its cost.
    pub fn add<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (allocations, heap_bytes, start) =
            (ALLOCATIONS.get(), HEAP_BYTES.get(), ProcessTime::now());
        let (began, result) = (Instant::now(), work());
        self.wall += began.elapsed();
        self.cpu += start.elapsed();
        self.allocations += ALLOCATIONS.get() - allocations;
        self.heap_bytes += HEAP_BYTES.get() - heap_bytes;
        result
    }
}

/// The value that `share` of `values` do not exceed. It is infinite if there are none.
pub fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::INFINITY)
}

// Not atomics, which would slow down the libraries that allocate most.
thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static HEAP_BYTES: Cell<i64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(allocations: u64, bytes: i64) {
    ALLOCATIONS.set(ALLOCATIONS.get() + allocations);
    HEAP_BYTES.set(HEAP_BYTES.get() + bytes);
}

// SAFETY: each call goes to the system's allocator unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as i64);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as i64);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(1, size as i64 - layout.size() as i64);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(0, -(layout.size() as i64));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}
