//! The cache itself, without locks: both public caches are thin wrappers around it.

use std::borrow::Borrow;
use std::time::Duration;

use crate::budget::Budget;
use crate::hash::KeyHash;
use crate::policy::{AnyPolicy, Eviction, Policy};
use crate::removal::{Cause, Removals};
use crate::settings::Settings;
use crate::stats::Stats;
use crate::store::{Deadline, Index, Slab, Slot, Timers};

/// Expired entries that each write clears away. More than one, so that a backlog shrinks.
const EXPIRED_PER_WRITE: usize = 2;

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
    pub(crate) fn finish(self) -> Removals<K, V> {
        self.settings.report(&self.removals);
        self.removals
    }
}

/// The other shards, from which one that holds too little can take weight.
pub(crate) trait Neighbours<K, V> {
    /// Evicts an entry from a shard that holds more than `floor`, and returns its weight, which
    /// stays drawn from the budget.
    fn evict_above(&self, floor: u64, cx: &mut Context<K, V>) -> Option<u64>;
}

/// A cache of one shard has no neighbours.
impl<K, V> Neighbours<K, V> for () {
    #[inline]
    fn evict_above(&self, _: u64, _: &mut Context<K, V>) -> Option<u64> {
        None
    }
}

/// An entry to be stored.
pub(crate) struct Write<K, V> {
    pub(crate) hash: KeyHash,
    pub(crate) key: K,
    pub(crate) value: V,
    /// Overrides the cache's time to live.
    pub(crate) lifetime: Option<Duration>,
}

pub(crate) struct Shard<K, V> {
    index: Index,
    slab: Slab<(K, V)>,
    policy: AnyPolicy,
    /// `None` until an entry can expire, so that other caches never read the clock.
    timers: Option<Box<Timers>>,
    hits: u64,
    misses: u64,
    evictions: u64,
    expirations: u64,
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
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.slab.len()
    }

    pub(crate) fn weight(&self) -> u64 {
        self.slab.weight()
    }

    pub(crate) fn set_share(&mut self, share: u64) {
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
    pub(crate) fn value(&self, slot: Slot) -> &V {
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

    #[inline]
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

    /// Looks a key up, as a use of it.
    #[inline]
    pub(crate) fn get<Q: Eq + ?Sized>(
        &mut self,
        hash: KeyHash,
        key: &Q,
        cx: &mut Context<K, V>,
    ) -> Option<Slot>
    where
        K: Borrow<Q>,
    {
        match self.find(hash, key) {
            Some(slot) if self.timers.is_none() || self.renew(slot, cx) => {
                self.hits += 1;
                self.policy.on_hit(&mut self.slab, slot);
                Some(slot)
            }
            _ => {
                self.misses += 1;
                None
            }
        }
    }

    /// Restarts an entry's idle time, or removes it and returns `false` if it has expired.
    #[inline(never)]
    fn renew(&mut self, slot: Slot, cx: &mut Context<K, V>) -> bool {
        let now = self.now(cx.settings);
        if self.is_expired(slot, now) {
            self.discard(slot, Cause::Expired, cx);
            return false;
        }
        if let Some(timers) = &mut self.timers {
            timers.postpone_idle(slot, cx.settings.idle_until(now));
        }
        true
    }

    #[inline]
    pub(crate) fn insert(
        &mut self,
        write: Write<K, V>,
        neighbours: &impl Neighbours<K, V>,
        cx: &mut Context<K, V>,
    ) where
        K: Eq,
    {
        let Write {
            hash,
            key,
            value,
            lifetime,
        } = write;
        if lifetime.is_some() && self.timers.is_none() {
            self.timers = Some(Box::new(Timers::unset(self.len())));
        }
        let weight = cx.settings.weigh(&key, &value);
        let now = self.now(cx.settings);
        let mut deadline = Deadline::NONE;
        if self.timers.is_some() {
            deadline = cx.settings.deadline(&key, &value, lifetime, now);
            self.remove_expired(EXPIRED_PER_WRITE, now, cx);
        }
        let fits = weight <= cx.budget.max();
        let entry = Entry {
            hash,
            key,
            value,
            weight,
            deadline,
        };

        // The caller's code has all run by now, so nothing below can unwind halfway.
        match self.find(hash, &entry.key) {
            Some(slot) if self.is_expired(slot, now) => self.discard(slot, Cause::Expired, cx),
            Some(slot) if fits => return self.replace(slot, entry, now, neighbours, cx),
            Some(slot) => self.discard(slot, Cause::Replaced, cx),
            None => {}
        }
        if fits {
            self.add(entry, now, neighbours, cx);
        } else {
            self.record(entry.key, entry.value, Cause::Evicted, cx);
        }
    }

    #[inline]
    fn add(
        &mut self,
        entry: Entry<K, V>,
        now: u64,
        neighbours: &impl Neighbours<K, V>,
        cx: &mut Context<K, V>,
    ) {
        let Entry {
            hash,
            key,
            value,
            weight,
            deadline,
        } = entry;
        let mark = self.policy.on_miss(&mut self.slab, hash, weight);
        let mut room = if self.len() < Slot::MAX as usize {
            cx.budget.take(weight)
        } else {
            0
        };
        let slot = loop {
            if room >= weight {
                let slot = self.slab.push((key, value), hash, mark, weight);
                if self.index.suits(self.len()) {
                    self.index.insert(hash, slot);
                } else {
                    self.index = Index::of(self.slab.hashes());
                }
                break slot;
            }
            if let Some(freed) = self.take_from(neighbours, weight, cx) {
                room += freed;
            } else if let Some((victim, cause)) = self.victim(now) {
                room += self.detach(victim);
                if room < weight {
                    self.vacate(victim, cause, cx);
                    continue;
                }
                let (old_key, old_value) =
                    self.slab.reuse(victim, (key, value), hash, mark, weight);
                self.index.insert(hash, victim);
                self.record(old_key, old_value, cause, cx);
                break victim;
            } else {
                // Other threads hold all the shards that could make room.
                cx.budget.release(room);
                return self.record(key, value, Cause::Evicted, cx);
            }
        };
        cx.budget.release(room - weight);
        if let Some(timers) = &mut self.timers {
            timers.set(slot, deadline);
        }
    }

    /// Overwrites a value in place, then settles the difference in weight.
    fn replace(
        &mut self,
        slot: Slot,
        entry: Entry<K, V>,
        now: u64,
        neighbours: &impl Neighbours<K, V>,
        cx: &mut Context<K, V>,
    ) {
        let old_value = std::mem::replace(&mut self.slab.item_mut(slot).1, entry.value);
        self.record(entry.key, old_value, Cause::Replaced, cx);
        let mut room = self.slab.weight_of(slot);
        self.slab.reweigh(slot, entry.weight);
        self.policy.on_hit(&mut self.slab, slot);
        if let Some(timers) = &mut self.timers {
            timers.set(slot, entry.deadline);
        }
        if room < entry.weight {
            room += cx.budget.take(entry.weight - room);
        }
        // At worst the entry is its own victim, which frees all that it needs.
        while room < entry.weight {
            let freed = match self.weight() - entry.weight {
                0 => neighbours.evict_above(0, cx),
                _ => self.take_from(neighbours, 0, cx),
            };
            room += freed.or_else(|| self.evict(now, cx)).unwrap_or(0);
        }
        cx.budget.release(room - entry.weight);
    }

    /// Evicts from another shard if this one is empty, or would stay well short of its share.
    /// Without that, the shards' sizes would drift apart as entries of unequal weight come and go.
    #[inline]
    fn take_from(
        &self,
        neighbours: &impl Neighbours<K, V>,
        incoming: u64,
        cx: &mut Context<K, V>,
    ) -> Option<u64> {
        let share = self.slab.share;
        if self.len() == 0 {
            neighbours
                .evict_above(share, cx)
                .or_else(|| neighbours.evict_above(0, cx))
        } else if self.weight().saturating_add(incoming) <= share - share / 8 {
            neighbours.evict_above(share, cx)
        } else {
            None
        }
    }

    /// The entry to give up next: one that has expired, or else the policy's choice.
    #[inline]
    fn victim(&mut self, now: u64) -> Option<(Slot, Cause)> {
        match self.timers.as_mut().and_then(|timers| timers.next_due(now)) {
            Some(slot) => Some((slot, Cause::Expired)),
            None => Some((self.policy.victim(&mut self.slab)?, Cause::Evicted)),
        }
    }

    /// Removes the next victim and returns its weight, which stays drawn from the budget.
    pub(crate) fn evict(&mut self, now: u64, cx: &mut Context<K, V>) -> Option<u64> {
        let (slot, cause) = self.victim(now)?;
        let weight = self.detach(slot);
        self.vacate(slot, cause, cx);
        Some(weight)
    }

    /// Removes a key's entry if `condition` holds of its value.
    pub(crate) fn remove_if<Q: Eq + ?Sized>(
        &mut self,
        hash: KeyHash,
        key: &Q,
        condition: impl FnOnce(&V) -> bool,
        cx: &mut Context<K, V>,
    ) where
        K: Borrow<Q>,
    {
        let Some(slot) = self.find(hash, key) else {
            return;
        };
        if self.is_expired(slot, self.now(cx.settings)) {
            self.discard(slot, Cause::Expired, cx);
        } else if condition(self.value(slot)) {
            self.discard(slot, Cause::Removed, cx);
        }
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool, cx: &mut Context<K, V>) {
        self.purge_expired(cx);
        // Backwards, so that the entry moved into a gap has been seen already.
        for slot in self.slab.slots().rev() {
            let (key, value) = self.slab.item(slot);
            if !keep(key, value) {
                self.discard(slot, Cause::Removed, cx);
            }
        }
    }

    pub(crate) fn clear(&mut self, cx: &mut Context<K, V>) {
        self.purge_expired(cx);
        cx.budget.release(self.weight());
        self.index = Index::default();
        self.policy.reset();
        if let Some(timers) = &mut self.timers {
            **timers = Timers::default();
        }
        for (key, value) in self.slab.drain() {
            cx.removals.push(key, value, Cause::Removed);
        }
    }

    pub(crate) fn purge_expired(&mut self, cx: &mut Context<K, V>) {
        self.remove_expired(usize::MAX, self.now(cx.settings), cx);
    }

    fn remove_expired(&mut self, limit: usize, now: u64, cx: &mut Context<K, V>) {
        for _ in 0..limit {
            match self.timers.as_mut().and_then(|timers| timers.next_due(now)) {
                Some(slot) => self.discard(slot, Cause::Expired, cx),
                None => break,
            }
        }
    }

    /// Removes an entry and returns its weight to the budget.
    fn discard(&mut self, slot: Slot, cause: Cause, cx: &mut Context<K, V>) {
        cx.budget.release(self.detach(slot));
        self.vacate(slot, cause, cx);
    }

    /// The first half of a removal: after it the slot is reused or [vacated](Self::vacate).
    #[inline]
    fn detach(&mut self, slot: Slot) -> u64 {
        self.index.remove(self.slab.hash(slot), slot);
        self.slab.unlink(slot);
        self.slab.weight_of(slot)
    }

    fn vacate(&mut self, slot: Slot, cause: Cause, cx: &mut Context<K, V>) {
        let (key, value) = self.slab.swap_remove(slot);
        if let Some(timers) = &mut self.timers {
            timers.swap_remove(slot);
        }
        let last = self.len() as Slot;
        if !self.index.suits(self.len()) {
            self.index = Index::of(self.slab.hashes());
        } else if slot != last {
            let moved = self.slab.hash(slot);
            self.index.remove(moved, last);
            self.index.insert(moved, slot);
        }
        self.record(key, value, cause, cx);
    }

    #[inline]
    fn record(&mut self, key: K, value: V, cause: Cause, cx: &mut Context<K, V>) {
        self.evictions += u64::from(cause == Cause::Evicted);
        self.expirations += u64::from(cause == Cause::Expired);
        cx.removals.push(key, value, cause);
    }
}

/// A [`Write`] that has been weighed and given its deadline.
struct Entry<K, V> {
    hash: KeyHash,
    key: K,
    value: V,
    weight: u64,
    deadline: Deadline,
}
