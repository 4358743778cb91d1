//! One interface over the concurrent caches.

use std::convert::Infallible;
use std::hash::Hash;

pub(super) trait Key: Hash + Eq + Clone + Send + Sync + 'static {}
impl<K: Hash + Eq + Clone + Send + Sync + 'static> Key for K {}

pub(super) trait Contender<K: Key>: Sync {
    fn get(&self, key: &K) -> Option<u64>;
    fn insert(&self, key: K);
    /// The cache's own call that runs one load per key.
    fn get_or_load(&self, key: &K) -> u64;

    /// Returns whether it was a hit.
    #[inline]
    fn get_or_insert(&self, key: &K) -> bool {
        let is_hit = self.get(key).is_some();
        if !is_hit {
            self.insert(key.clone());
        }
        is_hit
    }
}

pub(super) type Naysayer<K> = naysayer_cache::Cache<K, u64>;
pub(super) type Quick<K> = quick_cache::sync::Cache<K, u64>;
pub(super) type Moka<K> = moka::sync::Cache<K, u64, foldhash::fast::RandomState>;

pub(super) fn quick_with_shards<K: Key>(capacity: usize, shards: usize) -> Quick<K> {
    let options = quick_cache::OptionsBuilder::new()
        .estimated_items_capacity(capacity)
        .weight_capacity(capacity as u64)
        .shards(shards)
        .build()
        .expect("both capacities are set");
    Quick::with_options(
        options,
        quick_cache::UnitWeighter,
        Default::default(),
        Default::default(),
    )
}

/// With foldhash in place of its slower default, SipHash.
pub(super) fn moka<K: Key>(capacity: usize) -> Moka<K> {
    moka::sync::Cache::builder()
        .max_capacity(capacity as u64)
        .build_with_hasher(Default::default())
}

impl<K: Key> Contender<K> for Naysayer<K> {
    #[inline]
    fn get(&self, key: &K) -> Option<u64> {
        self.get(key)
    }

    #[inline]
    fn insert(&self, key: K) {
        self.insert(key, 1);
    }

    #[inline]
    fn get_or_load(&self, key: &K) -> u64 {
        self.get_or_load(key, || 1)
    }
}

impl<K: Key> Contender<K> for Quick<K> {
    #[inline]
    fn get(&self, key: &K) -> Option<u64> {
        self.get(key)
    }

    #[inline]
    fn insert(&self, key: K) {
        self.insert(key, 1);
    }

    #[inline]
    fn get_or_load(&self, key: &K) -> u64 {
        let Ok(value) = self.get_or_insert_with(key, || Ok::<_, Infallible>(1));
        value
    }
}

impl<K: Key> Contender<K> for Moka<K> {
    #[inline]
    fn get(&self, key: &K) -> Option<u64> {
        self.get(key)
    }

    #[inline]
    fn insert(&self, key: K) {
        self.insert(key, 1);
    }

    #[inline]
    fn get_or_load(&self, key: &K) -> u64 {
        self.get_with_by_ref(key, || 1)
    }
}
