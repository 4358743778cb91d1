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
    demotions: u32,
    has_evicted: bool,
}

fn small_share<T>(slab: &Slab<T>) -> u64 {
    (slab.share / 10).max(1)
}

impl Eviction for S3Fifo {
    fn on_miss<T>(&mut self, slab: &mut Slab<T>, hash: KeyHash, _: u64) -> Mark {
        let age = self.ghosts.take(hash, self.demotions);
        let is_ghost = age.is_some_and(|age| age as usize <= slab.len() - slab.len() / 10);
        let is_filling_main = !self.has_evicted && slab.queue_weight(SMALL) >= small_share(slab);
        Mark::new(if is_ghost || is_filling_main {
            MAIN
        } else {
            SMALL
        })
    }

    #[inline]
    fn on_hit<T>(&mut self, slab: &mut Slab<T>, slot: Slot) {
        slab.update_mark(slot, |mark| mark.with_uses(mark.uses() + 1));
    }

    fn victim<T>(&mut self, slab: &mut Slab<T>) -> Option<Slot> {
        self.has_evicted = true;
        if slab.queue_weight(SMALL) >= small_share(slab) || slab.front(MAIN).is_none() {
            while let Some(slot) = slab.front(SMALL) {
                if slab.mark(slot).uses() < HITS_TO_PROMOTE {
                    self.demotions = self.demotions.wrapping_add(1);
                    self.ghosts.fit(2 * slab.len());
                    self.ghosts.insert(slab.hash(slot), 0, self.demotions);
                    return Some(slot);
                }
                slab.update_mark(slot, |mark| mark.with_uses(0));
                slab.move_to_back(slot, MAIN);
            }
        }
        super::clock_hand(slab, MAIN)
    }

    fn reset(&mut self) {
        *self = Self::default();
    }
}
