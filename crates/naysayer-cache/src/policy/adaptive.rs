//! The default policy: a FIFO window before a CLOCK main queue, with admission by reuse distance.

use super::Eviction;
use super::ghosts::Ghosts;
use crate::hash::KeyHash;
use crate::store::{Mark, QueueId, Slab, Slot};

const WINDOW: QueueId = QueueId::ALL[0];
const MAIN: QueueId = QueueId::ALL[1];
const HITS_TO_PROMOTE: u32 = 2;

#[derive(Default)]
pub(crate) struct Adaptive {
    now: u32,
    ghosts: Ghosts,
}

impl Eviction for Adaptive {
    fn on_miss<T>(&mut self, slab: &mut Slab<T>, hash: KeyHash, _: u64) -> Mark {
        self.now = self.now.wrapping_add(1);
        let admitted = self.ghosts.take(hash, self.now).is_some_and(|age| {
            super::clock_hand(slab, MAIN).is_none_or(|rival| age < slab.mark(rival).age(self.now))
        });
        Mark::new(if admitted { MAIN } else { WINDOW }).stamped(self.now)
    }

    #[inline]
    fn on_hit<T>(&mut self, slab: &mut Slab<T>, slot: Slot) {
        slab.update_mark(slot, |mark| {
            mark.with_uses(mark.uses() + 1).stamped(self.now)
        });
    }

    fn victim<T>(&mut self, slab: &mut Slab<T>) -> Option<Slot> {
        while slab.queue_weight(WINDOW) >= slab.share / 10
            && let Some(slot) = slab.front(WINDOW)
        {
            if slab.mark(slot).uses() < HITS_TO_PROMOTE {
                self.ghosts.fit(3 * slab.len());
                self.ghosts
                    .insert(slab.hash(slot), slab.mark(slot).age(self.now), self.now);
                return Some(slot);
            }
            slab.update_mark(slot, |mark| mark.with_uses(0));
            slab.move_to_back(slot, MAIN);
        }
        super::clock_hand(slab, MAIN).or_else(|| slab.front(WINDOW))
    }

    fn reset(&mut self) {
        *self = Self::default();
    }
}
