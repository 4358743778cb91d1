//! The cache for one thread.

use std::borrow::Borrow;
use std::convert::Infallible;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use crate::budget::Budget;
use crate::hash::KeyHash;

use crate::settings::Settings;
use crate::shard::{Context, Shard, Write};
use crate::{Builder, DefaultHashBuilder, Stats};

/// A bounded cache for one thread: one shard of a [`Cache`](crate::Cache), without the lock.
///
/// Lookups return references, and the policy's order is exact.
///
/// ```
/// use naysayer_cache::{LocalCache, Policy};
///
/// let mut cache = LocalCache::builder().max_weight(2).policy(Policy::Lru).build_local();
/// cache.insert('a', 1);
/// cache.insert('b', 2);
/// assert_eq!(cache.get(&'a'), Some(&1));
/// cache.insert('c', 3);
/// assert_eq!(cache.get(&'b'), None);
/// ```
pub struct LocalCache<K, V, S = DefaultHashBuilder> {
    shard: Shard<K, V>,
    settings: Settings<K, V>,
    budget: Budget,
    hasher: S,
}

impl<K, V> LocalCache<K, V> {
    /// A cache of at most `max_entries` entries, with the default policy.
    pub fn new(max_entries: u64) -> Self {
        Self::builder().max_weight(max_entries).build_local()
    }

    /// Starts configuring a cache. Finish with [`Builder::build_local`].
    pub fn builder() -> Builder<K, V> {
        Builder::default()
    }
}

impl<K, V, S> LocalCache<K, V, S> {
    pub(crate) fn from_parts(
        shard: Shard<K, V>,
        settings: Settings<K, V>,
        max_weight: u64,
        hasher: S,
    ) -> Self {
        Self {
            shard,
            settings,
            budget: Budget::new(max_weight),
            hasher,
        }
    }

    /// Runs `change`, then reports what it removed.
    #[inline(always)]
    fn update<T>(&mut self, change: impl FnOnce(&mut Shard<K, V>, &mut Context<K, V>) -> T) -> T {
        let mut cx = Context::new(&self.settings, &self.budget);
        let result = change(&mut self.shard, &mut cx);
        cx.report();
        result
    }

    /// The number of entries, counting those that have expired but are not yet removed.
    pub fn len(&self) -> usize {
        self.shard.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The total weight of the entries.
    pub fn weight(&self) -> u64 {
        self.shard.weight()
    }

    /// The bound on [`weight`](Self::weight).
    pub fn max_weight(&self) -> u64 {
        self.budget.max()
    }

    /// Changes the bound, and evicts down to it.
    pub fn resize(&mut self, max_weight: u64) {
        self.budget.set_max(max_weight);
        self.shard.set_share(max_weight);
        self.update(|shard, cx| {
            let now = shard.now(cx.settings);
            while cx.budget.is_overdrawn() {
                cx.budget.release(shard.evict(now, cx).unwrap_or(0));
            }
        });
    }

    /// The counters.
    pub fn stats(&self) -> Stats {
        self.shard.stats()
    }

    /// Removes every entry.
    pub fn clear(&mut self) {
        self.update(Shard::clear);
    }

    /// Removes the entries for which `keep` returns `false`.
    pub fn retain(&mut self, keep: impl FnMut(&K, &V) -> bool) {
        self.update(|shard, cx| shard.retain(keep, cx));
    }

    /// Removes every expired entry now. They are never returned in any case.
    pub fn purge_expired(&mut self) {
        self.update(Shard::purge_expired);
    }

    /// The entries, in no particular order, without counting as uses.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.shard.iter(&self.settings)
    }
}

impl<K: Hash + Eq, V, S: BuildHasher> LocalCache<K, V, S> {
    #[inline]
    fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> KeyHash {
        KeyHash::new(self.hasher.hash_one(key))
    }

    /// The key's value. Counts as a use of it, and as a hit or a miss.
    #[inline]
    pub fn get<Q>(&mut self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.shard.get(self.hash(key), key, &self.settings)
    }

    /// The key's value, with no effect on eviction, idle time or statistics.
    pub fn peek<Q>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.shard.peek(self.hash(key), key, &self.settings)
    }

    /// Whether [`peek`](Self::peek) would find a value.
    pub fn contains_key<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.peek(key).is_some()
    }

    /// Stores a value, evicting others as needed.
    ///
    /// A value heavier than the whole bound is not stored, but still displaces the old one.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) {
        self.write(key, value, None);
    }

    /// Like [`insert`](Self::insert), with a time to live that overrides the cache's.
    pub fn insert_with_ttl(&mut self, key: K, value: V, time_to_live: Duration) {
        self.write(key, value, Some(time_to_live));
    }

    #[inline]
    fn write(&mut self, key: K, value: V, lifetime: Option<Duration>) {
        let hash = self.hash(&key);
        self.update(|shard, cx| {
            shard.insert(
                Write {
                    hash,
                    key,
                    value,
                    lifetime,
                },
                &(),
                cx,
            );
        });
    }

    /// The key's value, from `load` if it is not stored.
    ///
    /// It is returned by value because a value too heavy for the cache is not stored.
    pub fn get_or_load<Q>(&mut self, key: &Q, load: impl FnOnce() -> V) -> V
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
        V: Clone,
    {
        let Ok(value) = self.try_get_or_load(key, || Ok::<_, Infallible>(load()));
        value
    }

    /// [`get_or_load`](Self::get_or_load) with a load that can fail.
    ///
    /// # Errors
    ///
    /// `load` failed, and nothing was stored.
    pub fn try_get_or_load<Q, E>(
        &mut self,
        key: &Q,
        load: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
        V: Clone,
    {
        match self.get(key) {
            Some(value) => Ok(value.clone()),
            None => load().inspect(|value| self.insert(key.to_owned().into(), value.clone())),
        }
    }

    /// Removes the key's value and returns it.
    pub fn remove<Q>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.remove_if(key, |_| true)
    }

    /// Removes the key's value and returns it, if `condition` holds of it.
    pub fn remove_if<Q>(&mut self, key: &Q, condition: impl FnOnce(&V) -> bool) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.hash(key);
        let mut cx = Context::new(&self.settings, &self.budget);
        self.shard.remove_if(hash, key, condition, &mut cx);
        cx.report();
        cx.removals.into_removed_value()
    }
}

impl<K, V, S> fmt::Debug for LocalCache<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalCache")
            .field("weight", &self.weight())
            .field("max_weight", &self.max_weight())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
impl<K: Eq, V, S> LocalCache<K, V, S> {
    pub(crate) fn audit(&self) {
        self.shard.audit();
        assert_eq!(self.weight(), self.budget.used());
        assert!(self.weight() <= self.max_weight());
    }
}
