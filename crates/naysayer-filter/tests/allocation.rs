//! What is allocated, and what happens when the allocator refuses.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io;

use naysayer_filter::{Error, Filter, ReadError};

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
    static REFUSING: Cell<bool> = const { Cell::new(false) };
}

struct Watched;

// SAFETY: it hands every request to the system's allocator, or fails it as an allocator may.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if REFUSING.get() {
            return std::ptr::null_mut();
        }
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the memory came from `System.alloc` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn allocated_by<T>(work: impl FnOnce() -> T) -> (usize, T) {
    let before = ALLOCATED.get();
    let outcome = work();
    (ALLOCATED.get() - before, outcome)
}

#[test]
fn planning_inserts_and_lookups_allocate_nothing() {
    for rate in [0.01, 1e-6] {
        let (bytes, mut filter) = allocated_by(|| Filter::new(10_000, rate).unwrap());
        assert_eq!(bytes as u64, filter.size_in_bytes());
        let (bytes, found) = allocated_by(|| {
            let mut answers = [false; 2_000];
            filter.insert(&("alice", 7));
            filter.insert_batch(["a", "b"]);
            filter.insert_each(0..1_000, &mut answers);
            filter.extend(1_000..2_000);
            filter.contains_batch(0..2_000, &mut answers);
            filter.contains(&("alice", 7)) && answers == [true; 2_000]
        });
        assert_eq!((bytes, found), (0, true));
    }
}

#[test]
fn writing_takes_constant_memory() {
    let filter = Filter::new(10_000_000, 0.01).unwrap();
    let (bytes, ()) = allocated_by(|| filter.write_to(io::sink()).unwrap());
    assert!(bytes <= 128 << 10, "{bytes}");
}

#[test]
fn a_header_alone_allocates_nothing_large() {
    let mut stored = Vec::new();
    Filter::new(1_000_000, 0.01)
        .unwrap()
        .write_to(&mut stored)
        .unwrap();
    let start = &stored[..200];
    let (bytes, outcomes) =
        allocated_by(|| [Filter::read_from(start), Filter::read_within(start, 200)]);
    assert!(matches!(
        outcomes,
        [Err(ReadError::Truncated), Err(ReadError::Truncated)]
    ));
    assert!(bytes < 2_000, "{bytes}");
}

#[test]
fn refused_memory_is_an_error() {
    REFUSING.set(true);
    let outcome = Filter::new(10, 0.01);
    REFUSING.set(false);
    assert!(matches!(outcome, Err(Error::OutOfMemory { bytes: 64, .. })));
}
