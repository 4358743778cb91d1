//! SIEVE: Zhang et al., "SIEVE is Simpler than LRU", NSDI 2024.
//!
//! The paper's one list is kept as three queues, from old to new: the entries behind the hand,
//! those ahead of it, and those that arrived since it last moved.

use super::Eviction;
use crate::hash::KeyHash;
use crate::store::{Mark, QueueId, Slab, Slot};

/// New entries wait here, because making room for one may wrap the hand and so swap the other two.
const ARRIVED: QueueId = QueueId::ALL[2];

pub(crate) struct Sieve {
    /// The entries that the hand has passed, all older than those ahead of it.
    behind: QueueId,
    ahead: QueueId,
}

impl Default for Sieve {
    fn default() -> Self {
        Self {
            behind: QueueId::ALL[0],
            ahead: QueueId::ALL[1],
        }
    }
}

impl Sieve {
    /// Sends the hand back to the oldest entry if it has passed the newest.
    fn wrap_around<T>(&mut self, slab: &Slab<T>) {
        if slab.front(self.ahead).is_none() {
            std::mem::swap(&mut self.behind, &mut self.ahead);
        }
    }
}

impl Eviction for Sieve {
    fn on_miss<T>(&mut self, _: &mut Slab<T>, _: KeyHash, _: u64) -> Mark {
        Mark::new(ARRIVED)
    }

    #[inline]
    fn on_hit<T>(&mut self, slab: &mut Slab<T>, slot: Slot) {
        self.on_shared_hit(slab, slot);
    }

    #[inline]
    fn on_shared_hit<T>(&self, slab: &Slab<T>, slot: Slot) -> bool {
        if slab.mark(slot).uses() == 0 {
            slab.update_mark(slot, |mark| mark.with_uses(1));
        }
        true
    }

    fn victim<T>(&mut self, slab: &mut Slab<T>) -> Option<Slot> {
        self.wrap_around(slab);
        while let Some(slot) = slab.front(ARRIVED) {
            slab.move_to_back(slot, self.ahead);
        }
        loop {
            self.wrap_around(slab);
            let slot = slab.front(self.ahead)?;
            if slab.mark(slot).uses() == 0 {
                return Some(slot);
            }
            slab.update_mark(slot, |mark| mark.with_uses(0));
            slab.move_to_back(slot, self.behind);
        }
    }
}
