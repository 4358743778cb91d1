//! Eviction policies.
//!
//! The slab owns the entries and the queues. A policy only decides which queue an entry joins,
//! what a hit does and who goes next, so it needs no word of removals, expiry or changes of weight.

mod adaptive;
mod fifo;
mod frequency;
mod ghosts;
mod lru;
mod name;
mod s3_fifo;
mod sampled_lru;
mod sieve;
mod w_tinylfu;

pub use name::{ParsePolicyError, Policy};

use crate::hash::KeyHash;
use crate::store::{Mark, QueueId, Slab, Slot};

pub(crate) trait Eviction {
    /// Returns the first mark of a key that is about to be added, before room is made for it.
    fn on_miss<T>(&mut self, slab: &mut Slab<T>, hash: KeyHash, weight: u64) -> Mark;

    /// An entry was read or overwritten.
    fn on_hit<T>(&mut self, slab: &mut Slab<T>, slot: Slot);

    /// Records a hit for a reader that shares the shard, or returns `false` if that takes the lock.
    #[inline]
    fn on_shared_hit<T>(&self, _slab: &Slab<T>, _slot: Slot) -> bool {
        false
    }

    /// Chooses an entry, which the caller then removes. `None` only if the slab is empty.
    fn victim<T>(&mut self, slab: &mut Slab<T>) -> Option<Slot>;

    /// Starts fetching the history that adding or evicting this key will touch.
    #[inline]
    fn prefetch(&self, _hash: KeyHash) {}

    /// Forgets all history, and frees the memory that held it.
    fn reset(&mut self) {}
}

/// The policy chosen at run time. An enum rather than a trait object, so that hits are inlined.
#[repr(u8)]
pub(crate) enum AnyPolicy {
    Lru(lru::Lru),
    Fifo(fifo::Fifo),
    SampledLru(sampled_lru::SampledLru),
    Sieve(sieve::Sieve),
    S3Fifo(s3_fifo::S3Fifo),
    WTinyLfu(w_tinylfu::WTinyLfu),
    Adaptive(adaptive::Adaptive),
}

impl AnyPolicy {
    pub(crate) fn new(policy: Policy, seed: u64) -> Self {
        match policy {
            Policy::Lru => Self::Lru(lru::Lru),
            Policy::Fifo => Self::Fifo(fifo::Fifo),
            Policy::SampledLru { samples } => {
                Self::SampledLru(sampled_lru::SampledLru::new(samples, seed))
            }
            Policy::Sieve => Self::Sieve(Default::default()),
            Policy::S3Fifo => Self::S3Fifo(Default::default()),
            Policy::WTinyLfu => Self::WTinyLfu(Default::default()),
            Policy::Adaptive => Self::Adaptive(Default::default()),
        }
    }
}

macro_rules! dispatch {
    ($any:ident.$method:ident($($argument:expr),*)) => {
        match $any {
            AnyPolicy::Lru(policy) => policy.$method($($argument),*),
            AnyPolicy::Fifo(policy) => policy.$method($($argument),*),
            AnyPolicy::SampledLru(policy) => policy.$method($($argument),*),
            AnyPolicy::Sieve(policy) => policy.$method($($argument),*),
            AnyPolicy::S3Fifo(policy) => policy.$method($($argument),*),
            AnyPolicy::WTinyLfu(policy) => policy.$method($($argument),*),
            AnyPolicy::Adaptive(policy) => policy.$method($($argument),*),
        }
    };
}

impl Eviction for AnyPolicy {
    #[inline]
    fn on_miss<T>(&mut self, slab: &mut Slab<T>, hash: KeyHash, weight: u64) -> Mark {
        dispatch!(self.on_miss(slab, hash, weight))
    }

    #[inline(always)]
    fn on_hit<T>(&mut self, slab: &mut Slab<T>, slot: Slot) {
        dispatch!(self.on_hit(slab, slot));
    }

    #[inline]
    fn on_shared_hit<T>(&self, slab: &Slab<T>, slot: Slot) -> bool {
        dispatch!(self.on_shared_hit(slab, slot))
    }

    #[inline]
    fn victim<T>(&mut self, slab: &mut Slab<T>) -> Option<Slot> {
        dispatch!(self.victim(slab))
    }

    #[inline]
    fn prefetch(&self, hash: KeyHash) {
        dispatch!(self.prefetch(hash));
    }

    fn reset(&mut self) {
        dispatch!(self.reset());
    }
}

/// Takes a use from the front of a CLOCK queue and turns past it. `None` if it has none to take.
#[inline]
fn clock_step<T>(slab: &mut Slab<T>, queue: QueueId) -> Option<()> {
    let slot = slab.front(queue)?;
    let uses = slab.mark(slot).uses().checked_sub(1)?;
    slab.update_mark(slot, |mark| mark.with_uses(uses));
    slab.rotate(queue);
    Some(())
}

/// Turns a CLOCK queue until its front has no uses left, and returns that entry.
#[inline]
fn clock_hand<T>(slab: &mut Slab<T>, queue: QueueId) -> Option<Slot> {
    while clock_step(slab, queue).is_some() {}
    slab.front(queue)
}
