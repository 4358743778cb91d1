//! First in, first out.

use super::Eviction;
use crate::hash::KeyHash;
use crate::store::{Mark, QueueId, Slab, Slot};

const QUEUE: QueueId = QueueId::ALL[0];

pub(crate) struct Fifo;

impl Eviction for Fifo {
    #[inline]
    fn on_miss<T>(&mut self, _: &mut Slab<T>, _: KeyHash, _: u64) -> Mark {
        Mark::new(QUEUE)
    }

    #[inline]
    fn on_hit<T>(&mut self, _: &mut Slab<T>, _: Slot) {}

    #[inline]
    fn on_shared_hit<T>(&self, _: &Slab<T>, _: Slot) -> bool {
        true
    }

    #[inline]
    fn victim<T>(&mut self, slab: &mut Slab<T>) -> Option<Slot> {
        slab.front(QUEUE)
    }
}
