//! S3-FIFO: Yang et al., "FIFO Queues are All You Need for Cache Eviction", SOSP 2023.

use super::Eviction;
use super::ghosts::Ghosts;
use crate::hash::KeyHash;
use crate::store::{Mark, QueueId, Slab, Slot};

const SMALL: QueueId = QueueId::ALL[0];
const MAIN: QueueId = QueueId::ALL[1];
const HITS_TO_PROMOTE: u32 = 2;

#[derive(Default)]
pub(crate) struct S3Fifo {
    /// The ghost queue. A key is in it if few enough others have been demoted since.
    ghosts: Ghosts,
    /// Ghosts are stamped in batches of this many, so that 16 bits span the queue many times over.
    batch: usize,
    stamp: u16,
    in_batch: usize,
    has_evicted: bool,
}

impl S3Fifo {
    fn demote(&mut self, hash: KeyHash, entries: usize) {
        self.batch = entries / 1024 + 1;
        self.in_batch += 1;
        if self.in_batch >= self.batch {
            (self.stamp, self.in_batch) = (self.stamp.wrapping_add(1), 0);
        }
        self.ghosts.fit(2 * entries);
        self.ghosts.insert(hash, self.stamp);
    }
}

fn small_share<T>(slab: &Slab<T>) -> u64 {
    (slab.share / 10).max(1)
}

impl Eviction for S3Fifo {
    fn on_miss<T>(&mut self, slab: &mut Slab<T>, hash: KeyHash, _: u64) -> Mark {
        let is_ghost = self.ghosts.take(hash).is_some_and(|stamp| {
            let since = usize::from(self.stamp.wrapping_sub(stamp)) * self.batch;
            since <= slab.len() - slab.len() / 10
        });
        let is_filling_main = !self.has_evicted && slab.queue_weight(SMALL) >= small_share(slab);
        Mark::new(if is_ghost || is_filling_main {
            MAIN
        } else {
            SMALL
        })
    }

    #[inline]
    fn on_hit<T>(&mut self, slab: &mut Slab<T>, slot: Slot) {
        self.on_shared_hit(slab, slot);
    }

    #[inline]
    fn on_shared_hit<T>(&self, slab: &Slab<T>, slot: Slot) -> bool {
        if slab.mark(slot).uses() < Mark::MAX_USES {
            slab.update_mark(slot, |mark| mark.with_uses(mark.uses() + 1));
        }
        true
    }

    fn victim<T>(&mut self, slab: &mut Slab<T>) -> Option<Slot> {
        self.has_evicted = true;
        if slab.queue_weight(SMALL) >= small_share(slab) || slab.front(MAIN).is_none() {
            while let Some(slot) = slab.front(SMALL) {
                if slab.mark(slot).uses() < HITS_TO_PROMOTE {
                    self.demote(slab.hash(slot), slab.len());
                    return Some(slot);
                }
                slab.update_mark(slot, |mark| mark.with_uses(0));
                slab.move_to_back(slot, MAIN);
            }
        }
        super::clock_hand(slab, MAIN)
    }

    #[inline]
    fn prefetch(&self, hash: KeyHash) {
        self.ghosts.prefetch(hash);
    }

    fn reset(&mut self) {
        *self = Self::default();
    }
}
