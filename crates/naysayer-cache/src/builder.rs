//! Configuration.

use std::fmt;
use std::hash::BuildHasher;
use std::time::Duration;

use crate::hash::DefaultHashBuilder;
use crate::settings::Settings;
use crate::shard::Shard;
use crate::shards::Shards;
use crate::{Cache, Cause, LocalCache, Policy};

/// A policy needs some hundreds of entries to tell hot keys from cold ones.
const MIN_ENTRIES_PER_SHARD: u64 = 512;
/// With a weigher the number of entries is unknown, so each is taken to be a kibibyte.
const MIN_WEIGHT_PER_SHARD: u64 = MIN_ENTRIES_PER_SHARD << 10;
/// The default does not follow the number of CPUs, so a seeded cache acts alike on every machine.
const MAX_DEFAULT_SHARDS: u64 = 128;
const MAX_SHARDS: usize = 1 << 16;

/// Configures a [`Cache`] or a [`LocalCache`]. Every combination of settings is valid.
///
/// The weigher, the clock and `expire_after` run under a lock: keep them quick, and do not use
/// the cache from them.
#[must_use]
pub struct Builder<K, V, S = DefaultHashBuilder> {
    settings: Settings<K, V>,
    max_weight: u64,
    policy: Policy,
    shards: Option<usize>,
    hasher: S,
}

impl<K, V> Default for Builder<K, V> {
    fn default() -> Self {
        Self {
            settings: Settings::new(),
            max_weight: u64::MAX,
            policy: Policy::default(),
            shards: None,
            hasher: DefaultHashBuilder::default(),
        }
    }
}

impl<K, V> Builder<K, V> {
    /// Fixes the seed of the hasher and of sampling, so that the same calls give the same results.
    ///
    /// Whoever knows the seed can choose keys that collide: leave it random for untrusted keys.
    pub fn seed(mut self, seed: u64) -> Self {
        self.hasher = DefaultHashBuilder::with_seed(seed);
        self
    }
}

impl<K, V, S> Builder<K, V, S> {
    /// Bounds the total weight of the entries. Without a [`weigher`](Self::weigher) each weighs 1,
    /// so this bounds their number. The default is no bound; 0 stores nothing.
    ///
    /// Memory is taken only as the cache fills.
    pub fn max_weight(mut self, max_weight: u64) -> Self {
        self.max_weight = max_weight;
        self
    }

    /// Weighs each entry once, when it is stored. A weight of 0 counts as 1.
    ///
    /// To bound memory, add [`Cache::ENTRY_OVERHEAD`] to the bytes that key and value own on the
    /// heap.
    pub fn weigher(mut self, weigher: impl Fn(&K, &V) -> u64 + Send + Sync + 'static) -> Self {
        self.settings.weigher = Some(Box::new(weigher));
        self
    }

    /// Chooses what is evicted. The default is [`Policy::Adaptive`].
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policy = policy;
        self
    }

    /// Expires each entry this long after it was written.
    pub fn time_to_live(mut self, duration: Duration) -> Self {
        self.settings.time_to_live = Some(duration);
        self
    }

    /// Expires each entry this long after it was last written or hit, if it has not expired sooner.
    pub fn time_to_idle(mut self, duration: Duration) -> Self {
        self.settings.time_to_idle = Some(duration);
        self
    }

    /// Gives each entry its own time to live when it is written or loaded. `None` leaves it to
    /// [`time_to_live`](Self::time_to_live).
    pub fn expire_after(
        mut self,
        lifetime: impl Fn(&K, &V) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        self.settings.expire_after = Some(Box::new(lifetime));
        self
    }

    /// Replaces the clock that expiry reads, which is [`Instant`](std::time::Instant) by default.
    /// `now` returns the time since any fixed moment.
    pub fn clock(mut self, now: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        self.settings.clock = Box::new(now);
        self
    }

    /// Calls `listener` once for each entry that leaves the cache, except when the cache is dropped.
    ///
    /// It runs on the thread that caused the removal, with no lock held, so it may use the cache.
    pub fn on_removal(mut self, listener: impl Fn(&K, &V, Cause) + Send + Sync + 'static) -> Self {
        self.settings.listener = Some(Box::new(listener));
        self
    }

    /// Sets the number of locks of a [`Cache`], rounded up to a power of two from 1 to 65,536.
    ///
    /// Each shard runs the policy on its own keys, so only one shard gives the policy's exact order.
    /// The default is one for every 512 entries, or 2¹⁹ of weight with a weigher, up to 128.
    pub fn shards(mut self, shards: usize) -> Self {
        self.shards = Some(shards.min(MAX_SHARDS).next_power_of_two());
        self
    }

    /// Replaces the hasher. All 64 bits of its output must be well mixed.
    pub fn hasher<H: BuildHasher>(self, hasher: H) -> Builder<K, V, H> {
        Builder {
            settings: self.settings,
            max_weight: self.max_weight,
            policy: self.policy,
            shards: self.shards,
            hasher,
        }
    }

    fn default_shards(&self) -> usize {
        let per_shard = match self.settings.weigher {
            Some(_) => MIN_WEIGHT_PER_SHARD,
            None => MIN_ENTRIES_PER_SHARD,
        };
        1 << (self.max_weight / per_shard)
            .clamp(1, MAX_DEFAULT_SHARDS)
            .ilog2()
    }
}

impl<K, V, S: BuildHasher> Builder<K, V, S> {
    /// Builds a cache that threads can share.
    pub fn build(self) -> Cache<K, V, S> {
        let count = self.shards.unwrap_or_else(|| self.default_shards());
        let seed = self.sampling_seed();
        Cache::from_parts(
            Shards::new(self.settings, self.policy, self.max_weight, count, seed),
            self.hasher,
        )
    }

    /// Builds a cache for one thread: one shard and no lock.
    pub fn build_local(self) -> LocalCache<K, V, S> {
        let shard = Shard::new(
            &self.settings,
            self.policy,
            self.max_weight,
            self.sampling_seed(),
        );
        LocalCache::from_parts(shard, self.settings, self.max_weight, self.hasher)
    }

    /// As random, or as fixed, as the hasher.
    fn sampling_seed(&self) -> u64 {
        self.hasher.hash_one(0u64)
    }
}

impl<K, V, S> fmt::Debug for Builder<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("max_weight", &self.max_weight)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
