//! Redis's approximate LRU (`evict.c`), on a clock that ticks once for each access.

use super::Eviction;
use crate::hash::KeyHash;
use crate::store::{Mark, QueueId, Slab, Slot};

const QUEUE: QueueId = QueueId::ALL[0];
const POOL_SIZE: usize = 16;

/// An entry as it was when drawn. If its slot has another mark now, it has been used or has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Candidate {
    slot: Slot,
    mark: Mark,
}

pub(crate) struct SampledLru {
    now: u32,
    samples: u8,
    random: fastrand::Rng,
    /// The idlest entries drawn so far, idlest last.
    pool: Vec<Candidate>,
}

impl SampledLru {
    pub(super) fn new(samples: u8, seed: u64) -> Self {
        Self {
            now: 0,
            samples: samples.max(1),
            random: fastrand::Rng::with_seed(seed),
            pool: Vec::new(),
        }
    }

    #[inline]
    fn tick(&mut self) -> u32 {
        self.now = self.now.wrapping_add(1);
        self.now
    }

    fn offer(&mut self, candidate: Candidate) {
        let age = candidate.mark.age(self.now);
        let position = self
            .pool
            .partition_point(|other| other.mark.age(self.now) < age);
        if self.pool.get(position) == Some(&candidate) {
            return;
        }
        if self.pool.len() < POOL_SIZE {
            self.pool.insert(position, candidate);
        } else if position > 0 {
            self.pool.copy_within(1..position, 0);
            self.pool[position - 1] = candidate;
        }
    }
}

impl Eviction for SampledLru {
    fn on_miss<T>(&mut self, _: &mut Slab<T>, _: KeyHash, _: u64) -> Mark {
        Mark::new(QUEUE).stamped(self.tick())
    }

    #[inline]
    fn on_hit<T>(&mut self, slab: &mut Slab<T>, slot: Slot) {
        slab.update_mark(slot, |mark| mark.stamped(self.tick()));
    }

    fn victim<T>(&mut self, slab: &mut Slab<T>) -> Option<Slot> {
        while slab.len() > 0 {
            for _ in 0..self.samples {
                let slot = self.random.u32(slab.slots());
                self.offer(Candidate {
                    slot,
                    mark: slab.mark(slot),
                });
            }
            while let Some(Candidate { slot, mark }) = self.pool.pop() {
                if slab.slots().contains(&slot) && slab.mark(slot) == mark {
                    return Some(slot);
                }
            }
        }
        None
    }

    fn reset(&mut self) {
        self.pool = Vec::new();
    }
}
