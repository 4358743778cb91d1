//! The weight that all shards draw on.

use std::sync::atomic::Ordering::Relaxed;

use crate::sync::atomic::AtomicU64;

/// One budget for the whole cache, so that nothing is evicted while there is room anywhere.
///
/// A full cache that swaps one entry for another of the same weight only reads these counters.
/// They guard no other memory, so relaxed ordering is enough.
#[repr(align(128))]
pub(crate) struct Budget {
    max: AtomicU64,
    used: AtomicU64,
}

impl Budget {
    pub(crate) fn new(max: u64) -> Self {
        Self {
            max: AtomicU64::new(max),
            used: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(crate) fn max(&self) -> u64 {
        self.max.load(Relaxed)
    }

    pub(crate) fn set_max(&self, max: u64) {
        self.max.store(max, Relaxed);
    }

    pub(crate) fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// True only between lowering the bound and evicting down to it.
    pub(crate) fn is_overdrawn(&self) -> bool {
        self.used() > self.max()
    }

    /// Takes as much of `wanted` as is free, and returns how much that was.
    #[inline]
    pub(crate) fn take(&self, wanted: u64) -> u64 {
        let max = self.max();
        let granted = |used| wanted.min(max.saturating_sub(used));
        self.used
            .fetch_update(Relaxed, Relaxed, |used| {
                (used < max).then(|| used + granted(used))
            })
            .map_or(0, granted)
    }

    #[inline]
    pub(crate) fn release(&self, weight: u64) {
        if weight > 0 {
            self.used.fetch_sub(weight, Relaxed);
        }
    }
}
