//! W-TinyLFU: Einziger et al., "TinyLFU: A Highly Efficient Cache Admission Policy", 2017.
//!
//! An LRU window of 1% stands before a segmented LRU, of which 80% is protected.

use super::Eviction;
use super::frequency::Frequencies;
use crate::hash::KeyHash;
use crate::store::{Mark, QueueId, Slab, Slot};

const WINDOW: QueueId = QueueId::ALL[0];
const PROBATION: QueueId = QueueId::ALL[1];
const PROTECTED: QueueId = QueueId::ALL[2];

#[derive(Default)]
pub(crate) struct WTinyLfu {
    frequencies: Frequencies,
}

fn window_share<T>(slab: &Slab<T>) -> u64 {
    (slab.share / 100).max(1)
}

/// Moves the oldest entries of `queue` to probation until it weighs no more than `limit`.
fn trim<T>(slab: &mut Slab<T>, queue: QueueId, limit: u64) {
    while slab.queue_weight(queue) > limit
        && let Some(slot) = slab.front(queue)
    {
        slab.move_to_back(slot, PROBATION);
    }
}

impl Eviction for WTinyLfu {
    fn on_miss<T>(&mut self, slab: &mut Slab<T>, hash: KeyHash, _: u64) -> Mark {
        self.frequencies.record(hash, slab.len());
        // The window overflows only when keys were added with no need to evict.
        trim(slab, WINDOW, window_share(slab));
        Mark::new(WINDOW)
    }

    #[inline(never)]
    fn on_hit<T>(&mut self, slab: &mut Slab<T>, slot: Slot) {
        // Hits in the window are one burst, and say little about how often a key is wanted.
        if slab.mark(slot).queue() == WINDOW {
            slab.requeue(slot, WINDOW);
        } else {
            self.frequencies.record(slab.hash(slot), slab.len());
            slab.move_to_back(slot, PROTECTED);
            let main = slab.share.saturating_sub(window_share(slab));
            trim(slab, PROTECTED, main - main / 5);
        }
    }

    fn victim<T>(&mut self, slab: &mut Slab<T>) -> Option<Slot> {
        let incumbent = slab.front(PROBATION).or_else(|| slab.front(PROTECTED));
        let (Some(candidate), Some(incumbent)) = (slab.front(WINDOW), incumbent) else {
            return incumbent.or_else(|| slab.front(WINDOW));
        };
        if slab.queue_weight(WINDOW) < window_share(slab) {
            return Some(incumbent);
        }
        let frequency = |slot| self.frequencies.estimate(slab.hash(slot));
        if frequency(candidate) <= frequency(incumbent) {
            return Some(candidate);
        }
        slab.move_to_back(candidate, PROBATION);
        Some(incumbent)
    }

    fn reset(&mut self) {
        *self = Self::default();
    }
}
