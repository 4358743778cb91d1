//! The ways out of a shard.

use std::borrow::Borrow;

use super::{Context, Shard};
use crate::hash::KeyHash;
use crate::policy::Eviction;
use crate::removal::Cause;
use crate::store::{Index, Slot, Timers};

impl<K, V> Shard<K, V> {
    /// The entry to give up next: one that has expired, or else the policy's choice.
    #[inline]
    pub(super) fn victim(&mut self, now: u64) -> Option<(Slot, Cause)> {
        match self.timers.as_mut().and_then(|timers| timers.next_due(now)) {
            Some(slot) => Some((slot, Cause::Expired)),
            None => Some((self.policy.victim(&mut self.slab)?, Cause::Evicted)),
        }
    }

    /// Removes the next victim and returns its weight, which stays drawn from the budget.
    pub(crate) fn evict(&mut self, now: u64, cx: &mut Context<K, V>) -> Option<u64> {
        let (slot, cause) = self.victim(now)?;
        Some(self.take_out(slot, cause, cx))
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
        self.is_compact = false;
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

    pub(super) fn remove_expired(&mut self, limit: usize, now: u64, cx: &mut Context<K, V>) {
        for _ in 0..limit {
            match self.timers.as_mut().and_then(|timers| timers.next_due(now)) {
                Some(slot) => self.discard(slot, Cause::Expired, cx),
                None => break,
            }
        }
    }

    /// Removes an entry and returns its weight to the budget.
    pub(super) fn discard(&mut self, slot: Slot, cause: Cause, cx: &mut Context<K, V>) {
        cx.budget.release(self.take_out(slot, cause, cx));
    }

    /// Removes an entry and returns its weight, which stays drawn from the budget.
    pub(super) fn take_out(&mut self, slot: Slot, cause: Cause, cx: &mut Context<K, V>) -> u64 {
        let weight = self.slab.weight_of(slot);
        self.index.remove(self.slab.hash(slot), slot);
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
        weight
    }

    #[inline]
    pub(super) fn record(&mut self, key: K, value: V, cause: Cause, cx: &mut Context<K, V>) {
        self.evictions += u64::from(cause == Cause::Evicted);
        self.expirations += u64::from(cause == Cause::Expired);
        cx.removals.push(key, value, cause);
    }
}
