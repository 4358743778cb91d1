//! Threads and atomics. Unit tests get shuttle's, so that it can choose every interleaving.

#[cfg(not(test))]
use std as primitives;

#[cfg(test)]
use shuttle as primitives;

pub(crate) use self::primitives::sync::{Condvar, Mutex, MutexGuard, atomic};
pub(crate) use self::primitives::{hint, thread};

/// Keeps a value on a pair of cache lines of its own, since some CPUs fetch lines in pairs.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub(crate) T);

/// A number that no other thread has. Threads are numbered in the order that they first ask.
#[inline]
pub(crate) fn thread_number() -> usize {
    static THREADS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    primitives::thread_local!(static NUMBER: usize = THREADS.fetch_add(1, atomic::Ordering::Relaxed));
    NUMBER.with(|&number| number)
}
