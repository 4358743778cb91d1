//! The cache that threads and tasks share.

use std::borrow::Borrow;
use std::convert::Infallible;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use crate::load::{Claim, Reservation, Stamps};
use crate::shard::Write;
use crate::shards::{Address, Shards};
use crate::store::{Slab, Timers};
use crate::{Builder, DefaultHashBuilder, Lookup, Stats, Ticket};

/// A bounded cache that threads and tasks share. Clones are handles to the same cache.
///
/// Lookups return a clone of the value, made under a lock, so wrap large values in an [`Arc`].
///
/// ```
/// use naysayer_cache::Cache;
///
/// let cache: Cache<String, usize> = Cache::new(10_000);
/// cache.insert("one".to_owned(), 1);
/// assert_eq!(cache.get("one"), Some(1));
/// assert_eq!(cache.get_or_load("three", || "three".len()), 5);
/// ```
pub struct Cache<K, V, S = DefaultHashBuilder> {
    shards: Arc<Shards<K, V>>,
    hasher: S,
}

impl<K, V> Cache<K, V> {
    /// The bytes that an entry takes in a full cache, apart from what its key and value own on the
    /// heap. It counts `K` and `V` themselves, links, index, the policy's history and spare room.
    ///
    /// A [weigher](Builder::weigher) that adds this makes the bound one on memory.
    pub const ENTRY_OVERHEAD: u64 =
        ((Slab::<(K, V)>::NODE_BYTES + size_of::<u64>()) * 9 / 8 + 28) as u64;

    /// What to add to [`ENTRY_OVERHEAD`](Self::ENTRY_OVERHEAD) if entries can expire.
    pub const EXPIRY_OVERHEAD: u64 = (Timers::ENTRY_BYTES * 9 / 8) as u64;

    /// A cache of at most `max_entries` entries, with the default policy.
    pub fn new(max_entries: u64) -> Self {
        Self::builder().max_weight(max_entries).build()
    }

    /// Starts configuring a cache.
    pub fn builder() -> Builder<K, V> {
        Builder::default()
    }
}

impl<K, V, S> Cache<K, V, S> {
    pub(crate) fn from_parts(shards: Shards<K, V>, hasher: S) -> Self {
        Self {
            shards: Arc::new(shards),
            hasher,
        }
    }

    /// The number of entries, counting those that have expired but are not yet removed.
    pub fn len(&self) -> usize {
        match self.shards.settings.weigher {
            None => self.weight() as usize,
            Some(_) => self.shards.each().map(|shard| shard.entries.len()).sum(),
        }
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.weight() == 0
    }

    /// The total weight of the entries.
    pub fn weight(&self) -> u64 {
        self.shards.budget.used()
    }

    /// The bound on [`weight`](Self::weight).
    pub fn max_weight(&self) -> u64 {
        self.shards.budget.max()
    }

    /// Changes the bound, and evicts down to it before returning. The number of shards stays.
    pub fn resize(&self, max_weight: u64) {
        self.shards.resize(max_weight);
    }

    /// Adds up the counters, one shard at a time.
    pub fn stats(&self) -> Stats {
        let sum = self
            .shards
            .each()
            .map(|shard| shard.entries.stats())
            .fold(Stats::default(), Stats::plus);
        // Weight that moves between shards during the sum would be counted twice.
        Stats {
            weight: self.weight(),
            ..sum
        }
    }

    /// Removes every entry and cancels every load in flight.
    pub fn clear(&self) {
        self.shards.update_each(|shard, cx| {
            shard.flights.cancel_all();
            shard.entries.clear(cx);
        });
    }

    /// Removes the entries for which `keep` returns `false`. It runs under a lock, so it must not
    /// use the cache.
    ///
    /// Every load in flight is cancelled, since its value might be one that `keep` would refuse.
    pub fn retain(&self, mut keep: impl FnMut(&K, &V) -> bool) {
        self.shards.update_each(|shard, cx| {
            shard.flights.cancel_all();
            shard.entries.retain(&mut keep, cx);
        });
    }

    /// Removes every expired entry now. They are never returned in any case, and writes clear
    /// them away bit by bit; this frees their memory in a cache that has gone quiet.
    pub fn purge_expired(&self) {
        self.shards
            .update_each(|shard, cx| shard.entries.purge_expired(cx));
    }

    /// Clones of the entries, in no particular order, without counting as uses.
    ///
    /// It copies one shard at a time and holds no lock between items. An entry that is present
    /// throughout is seen exactly once.
    pub fn iter(&self) -> impl Iterator<Item = (K, V)>
    where
        K: Clone,
        V: Clone,
    {
        self.shards.each().flat_map(|shard| {
            let entries = shard.entries.iter(&self.shards.settings);
            entries
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect::<Vec<_>>()
        })
    }
}

impl<K: Hash + Eq, V, S: BuildHasher> Cache<K, V, S> {
    #[inline]
    fn address<Q: Hash + ?Sized>(&self, key: &Q) -> Address {
        self.shards.address(self.hasher.hash_one(key))
    }

    /// The key's value. Counts as a use of it, and as a hit or a miss.
    #[inline]
    pub fn get<Q>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
        V: Clone,
    {
        let address = self.address(key);
        let (value, _) = self.shards.update(address, |shard, cx| {
            let slot = shard.entries.get(address.hash, key, cx)?;
            Some(shard.entries.value(slot).clone())
        });
        value
    }

    /// The key's value, with no effect on eviction, idle time or statistics.
    pub fn peek<Q>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
        V: Clone,
    {
        let address = self.address(key);
        let shard = self.shards.lock(address);
        shard
            .entries
            .peek(address.hash, key, &self.shards.settings)
            .cloned()
    }

    /// Whether [`peek`](Self::peek) would find a value.
    pub fn contains_key<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let address = self.address(key);
        let shard = self.shards.lock(address);
        shard
            .entries
            .peek(address.hash, key, &self.shards.settings)
            .is_some()
    }

    /// Stores a value, evicting others as needed, and cancels the key's load in flight.
    ///
    /// A value heavier than the whole bound is not stored, but still displaces the old one.
    #[inline]
    pub fn insert(&self, key: K, value: V) {
        self.write(key, value, None);
    }

    /// Like [`insert`](Self::insert), with a time to live that overrides the cache's.
    pub fn insert_with_ttl(&self, key: K, value: V, time_to_live: Duration) {
        self.write(key, value, Some(time_to_live));
    }

    #[inline]
    fn write(&self, key: K, value: V, lifetime: Option<Duration>) {
        let address = self.address(&key);
        let hash = address.hash;
        self.shards.update(address, |shard, cx| {
            shard.flights.cancel(hash, &key);
            shard.entries.insert(
                Write {
                    hash,
                    key,
                    value,
                    lifetime,
                },
                &*self.shards,
                cx,
            );
        });
    }

    /// Removes the key's value and returns it.
    ///
    /// It also cancels the key's load in flight: that load's value is not stored, and later
    /// callers start their own.
    pub fn remove<Q>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let address = self.address(key);
        let ((), removals) = self.shards.update(address, |shard, cx| {
            shard.flights.cancel(address.hash, key);
            shard.entries.remove_if(address.hash, key, |_| true, cx);
        });
        removals.into_removed_value()
    }

    /// Removes the key's value and returns it, if `condition` holds of it. A load in flight has no
    /// value yet, and goes on. `condition` runs under a lock, so it must not use the cache.
    pub fn remove_if<Q>(&self, key: &Q, condition: impl FnOnce(&V) -> bool) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let address = self.address(key);
        let ((), removals) = self.shards.update(address, |shard, cx| {
            shard.entries.remove_if(address.hash, key, condition, cx);
        });
        removals.into_removed_value()
    }
}

/// Loading. However many callers miss a key at once, one loads it and the others get its value.
impl<K: Hash + Eq, V: Clone, S: BuildHasher> Cache<K, V, S> {
    /// The key's value, from `load` if it is not stored and nobody else is loading it.
    ///
    /// No lock is held while `load` runs, so it may use the cache. It must not wait for its own
    /// key, directly or through another load: that never ends.
    #[inline]
    pub fn get_or_load<Q>(&self, key: &Q, load: impl FnOnce() -> V) -> V
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        let Ok(value) = self.try_get_or_load(key, || Ok::<_, Infallible>(load()));
        value
    }

    /// [`get_or_load`](Self::get_or_load) with a load that can fail.
    ///
    /// # Errors
    ///
    /// This caller's own `load` failed. Nothing is stored, and one of the waiters loads next, as
    /// also happens if `load` panics.
    #[inline]
    pub fn try_get_or_load<Q, E>(
        &self,
        key: &Q,
        load: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        let address = self.address(key);
        let reservation = loop {
            let answer = match self.claim(address, key, Stamps::NONE) {
                Claim::Hit(value) => Some(value),
                Claim::Wait(waiter) => waiter.wait(),
                Claim::Load(flight) => break Reservation::new(&*self.shards, address, flight),
            };
            if let Some(value) = answer {
                return Ok(value);
            }
        };
        load().inspect(|value| reservation.fill(value.clone()))
    }

    /// [`get_or_load`](Self::get_or_load) for tasks, on any runtime. `load` is polled only if this
    /// caller has to load. If the task is dropped meanwhile, one of the waiters loads next.
    pub async fn get_or_load_async<Q>(&self, key: &Q, load: impl Future<Output = V>) -> V
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        let load = async { Ok::<_, Infallible>(load.await) };
        let Ok(value) = self.try_get_or_load_async(key, load).await;
        value
    }

    /// [`get_or_load_async`](Self::get_or_load_async) with a load that can fail.
    ///
    /// # Errors
    ///
    /// As for [`try_get_or_load`](Self::try_get_or_load).
    pub async fn try_get_or_load_async<Q, E>(
        &self,
        key: &Q,
        load: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        loop {
            let answer = match self.get_or_reserve(key) {
                Lookup::Hit(value) => Some(value),
                Lookup::Wait(waiter) => waiter.await,
                Lookup::Load(ticket) => {
                    return load.await.inspect(|value| ticket.fill(value.clone()));
                }
            };
            if let Some(value) = answer {
                return Ok(value);
            }
        }
    }

    /// The step under `get_or_load` that never waits: a value, a load to wait for, or the duty to
    /// load. Reserve many keys to fetch them with one query, and end your own tickets before you
    /// wait for anyone else's.
    ///
    /// ```
    /// use naysayer_cache::{Cache, Lookup};
    ///
    /// let cache: Cache<u32, &str> = Cache::new(100);
    /// let Lookup::Load(ticket) = cache.get_or_reserve(&7) else { unreachable!() };
    /// let Lookup::Wait(waiter) = cache.get_or_reserve(&7) else { unreachable!() };
    /// ticket.fill("seven");
    /// assert_eq!(waiter.wait(), Some("seven"));
    /// ```
    #[inline]
    pub fn get_or_reserve<Q>(&self, key: &Q) -> Lookup<K, V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        self.get_or_reserve_since(key, Stamps::NONE.now, Stamps::NONE.oldest)
    }

    /// Like [`get_or_reserve`](Self::get_or_reserve), but joins only a load stamped `oldest` or
    /// later. An older one is cancelled, and this caller's load, stamped `now`, takes its place.
    ///
    /// Stamps are on any clock of the caller's. Loads started by other methods are stamped 0.
    /// Stored values have no stamp, and are hits whatever their age.
    #[inline]
    pub fn get_or_reserve_since<Q>(&self, key: &Q, now: u64, oldest: u64) -> Lookup<K, V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        let address = self.address(key);
        match self.claim(address, key, Stamps { now, oldest }) {
            Claim::Hit(value) => Lookup::Hit(value),
            Claim::Wait(waiter) => Lookup::Wait(waiter),
            Claim::Load(flight) => Lookup::Load(Ticket(Reservation::new(
                Arc::clone(&self.shards),
                address,
                flight,
            ))),
        }
    }

    #[inline]
    fn claim<Q>(&self, address: Address, key: &Q, stamps: Stamps) -> Claim<V>
    where
        K: Borrow<Q>,
        Q: Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        let (claim, _) = self.shards.update(address, |shard, cx| {
            match shard.entries.get(address.hash, key, cx) {
                Some(slot) => Claim::Hit(shard.entries.value(slot).clone()),
                None => shard.flights.join_or_start(address.hash, key, stamps),
            }
        });
        claim
    }
}

impl<K, V, S: Clone> Clone for Cache<K, V, S> {
    fn clone(&self) -> Self {
        Self {
            shards: Arc::clone(&self.shards),
            hasher: self.hasher.clone(),
        }
    }
}

impl<K, V, S> fmt::Debug for Cache<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("weight", &self.weight())
            .field("max_weight", &self.max_weight())
            .finish_non_exhaustive()
    }
}
