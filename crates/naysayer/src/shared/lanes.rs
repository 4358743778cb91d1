//! Each thread's own way to the live generation.
//!
//! Borrowing a shared pointer takes two atomic writes and counting takes a third, which together cost
//! three times what the filter does. A lane has its own pointer and counts, behind one such write.
//! A lookup never waits for a lane: if it is taken, the lookup goes the usual way.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use spin::relax::Yield;

use super::counters::{STRIPES, stripe};
use crate::generation::Generation;
use crate::status::Counters;

pub(crate) struct Lanes(Box<[CachePadded<Lane>; STRIPES]>);

struct Lane {
    live: SpinMutex<Arc<Generation>, Yield>,
    /// Written only under `live`'s lock, as is the next.
    probes: AtomicU64,
    denials: AtomicU64,
}

/// Hold it only for a probe of the filter, since a new generation has to wait for it.
pub(crate) struct LaneGuard<'a> {
    lane: &'a Lane,
    live: SpinMutexGuard<'a, Arc<Generation>, Yield>,
}

impl Lanes {
    pub(super) fn new(live: &Arc<Generation>) -> Self {
        Self(Box::new(std::array::from_fn(|_| {
            CachePadded::new(Lane {
                live: SpinMutex::new(Arc::clone(live)),
                probes: AtomicU64::new(0),
                denials: AtomicU64::new(0),
            })
        })))
    }

    #[inline(always)]
    pub(crate) fn enter(&self) -> Option<LaneGuard<'_>> {
        let lane = &self.0[stripe()];
        let live = lane.live.try_lock()?;
        Some(LaneGuard { lane, live })
    }

    /// Leads every lane to `live`. They are all closed while `publish` runs, so that no lookup finds
    /// the old generation once announcements go to the new.
    pub(crate) fn switch(&self, live: &Arc<Generation>, publish: impl FnOnce()) {
        let closed = self.0.each_ref().map(|lane| lane.live.lock());
        publish();
        for mut lane in closed {
            *lane = Arc::clone(live);
        }
    }

    pub(super) fn add_counts_to(&self, counters: &mut Counters) {
        for lane in &*self.0 {
            counters.probes += lane.probes.load(Relaxed);
            counters.filter += lane.denials.load(Relaxed);
        }
    }
}

impl LaneGuard<'_> {
    #[inline(always)]
    pub(crate) fn live(&self) -> &Generation {
        &self.live
    }

    #[inline(always)]
    pub(crate) fn count_probe(self) {
        increment(&self.lane.probes);
    }

    #[inline(always)]
    pub(crate) fn count_denial(self) {
        increment(&self.lane.denials);
    }
}

#[inline(always)]
fn increment(count: &AtomicU64) {
    count.store(count.load(Relaxed) + 1, Relaxed);
}
