//! The locks and atomics that the crate uses.

use std::sync::PoisonError;
pub(crate) use std::sync::atomic::AtomicU64;
pub(crate) use std::sync::{Condvar, MutexGuard};

/// A mutex that ignores poisoning.
///
/// The caller's code (`Eq`, `Clone`, a weigher, a predicate) runs only between complete changes,
/// so a panic in it leaves the data whole.
pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(std::sync::TryLockError::Poisoned(error)) => Some(error.into_inner()),
            Err(std::sync::TryLockError::WouldBlock) => None,
        }
    }
}
