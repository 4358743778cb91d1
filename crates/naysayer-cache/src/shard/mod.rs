//! The cache itself, without locks: both public caches are thin wrappers around it.

#[cfg(test)]
mod audit;
mod remove;
mod write;

use std::borrow::Borrow;

pub(crate) use self::write::{Neighbours, Write};

use crate::budget::Budget;
use crate::hash::KeyHash;
use crate::policy::{AnyPolicy, Eviction, Policy};
use crate::removal::Removals;
use crate::settings::Settings;
use crate::stats::Stats;
use crate::store::{Index, Slab, Slot, Timers};

/// What an operation on a shard needs from the cache around it.
pub(crate) struct Context<'a, K, V> {
    pub(crate) settings: &'a Settings<K, V>,
    pub(crate) budget: &'a Budget,
    pub(crate) removals: Removals<K, V>,
}

impl<'a, K, V> Context<'a, K, V> {
    #[inline]
    pub(crate) fn new(settings: &'a Settings<K, V>, budget: &'a Budget) -> Self {
        Self {
            settings,
            budget,
            removals: Removals::new(),
        }
    }

    /// Calls the listener. No lock may be held, here or when the result is dropped.
    #[inline]
    pub(crate) fn report(&self) {
        self.settings.report(&self.removals);
    }
}

/// The fields are in order of how often they are written. Every lookup writes the first few, which
/// share the lock's cache line, so only that line has to move from core to core.
#[repr(C)]
pub(crate) struct Shard<K, V> {
    hits: u64,
    misses: u64,
    policy: AnyPolicy,
    index: Index,
    /// `None` until an entry can expire, so that other caches never read the clock.
    timers: Option<Box<Timers>>,
    slab: Slab<(K, V)>,
    evictions: u64,
    expirations: u64,
    /// Whether the room to grow has been given back since the bound was set.
    is_compact: bool,
}

impl<K, V> Shard<K, V> {
    pub(crate) fn new(settings: &Settings<K, V>, policy: Policy, share: u64, seed: u64) -> Self {
        Self {
            index: Index::default(),
            slab: Slab::new(share, settings.weigher.is_some()),
            policy: AnyPolicy::new(policy, seed),
            timers: settings.expires().then(Box::default),
            hits: 0,
            misses: 0,
            evictions: 0,
            expirations: 0,
            is_compact: false,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.slab.len()
    }

    pub(crate) fn weight(&self) -> u64 {
        self.slab.weight()
    }

    pub(crate) fn set_share(&mut self, share: u64) {
        self.is_compact &= share == self.slab.share;
        self.slab.share = share;
    }

    pub(crate) fn stats(&self) -> Stats {
        Stats {
            hits: self.hits,
            misses: self.misses,
            evictions: self.evictions,
            expirations: self.expirations,
            entries: self.len(),
            weight: self.weight(),
        }
    }

    #[inline]
    fn value(&self, slot: Slot) -> &V {
        &self.slab.item(slot).1
    }

    /// The time, or 0 if nothing here can expire.
    #[inline]
    pub(crate) fn now(&self, settings: &Settings<K, V>) -> u64 {
        self.timers.as_ref().map_or(0, |_| settings.now())
    }

    #[inline]
    fn is_expired(&self, slot: Slot, now: u64) -> bool {
        self.timers
            .as_ref()
            .is_some_and(|timers| timers.is_due(slot, now))
    }

    /// The entries that have not expired.
    pub(crate) fn iter(
        &self,
        settings: &Settings<K, V>,
    ) -> impl Iterator<Item = (&K, &V)> + use<'_, K, V> {
        let now = self.now(settings);
        let live = self
            .slab
            .slots()
            .filter(move |&slot| !self.is_expired(slot, now));
        live.map(|slot| self.slab.item(slot))
            .map(|(key, value)| (key, value))
    }

    #[inline(always)]
    fn find<Q: Eq + ?Sized>(&self, hash: KeyHash, key: &Q) -> Option<Slot>
    where
        K: Borrow<Q>,
    {
        self.index
            .find(hash, |slot| self.slab.item(slot).0.borrow() == key)
    }

    /// Looks a key up and leaves no trace.
    pub(crate) fn peek<Q: Eq + ?Sized>(
        &self,
        hash: KeyHash,
        key: &Q,
        settings: &Settings<K, V>,
    ) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let slot = self.find(hash, key)?;
        (!self.is_expired(slot, self.now(settings))).then(|| self.value(slot))
    }

    /// Looks a key up, as a use of it. An expired entry is left for a write to clear away.
    #[inline(always)]
    pub(crate) fn get<Q: Eq + ?Sized>(
        &mut self,
        hash: KeyHash,
        key: &Q,
        settings: &Settings<K, V>,
    ) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        match self.find(hash, key) {
            Some(slot) if self.timers.is_none() || self.renew(slot, settings) => {
                self.hits += 1;
                self.policy.on_hit(&mut self.slab, slot);
                Some(self.value(slot))
            }
            _ => {
                self.misses += 1;

                None
            }
        }
    }

    /// [`get`](Self::get) for a reader that shares the shard, or `None` if it takes the lock.
    /// The caller counts the hit or miss.
    #[inline(always)]
    pub(crate) fn get_shared<Q: Eq + ?Sized>(
        &self,
        hash: KeyHash,
        key: &Q,
        settings: &Settings<K, V>,
    ) -> Option<Option<&V>>
    where
        K: Borrow<Q>,
    {
        let Some(slot) = self.find(hash, key) else {
            return Some(None);
        };
        if self.timers.is_some()
            && (settings.time_to_idle.is_some() || self.is_expired(slot, settings.now()))
        {
            return None;
        }
        self.policy
            .on_shared_hit(&self.slab, slot)
            .then(|| Some(self.value(slot)))
    }

    /// Restarts an entry's idle time, or returns `false` if it has expired.
    #[inline(never)]
    fn renew(&mut self, slot: Slot, settings: &Settings<K, V>) -> bool {
        let now = settings.now();
        self.timers
            .as_mut()
            .is_none_or(|timers| timers.renew(slot, now, settings.idle_until(now)))
    }
}
