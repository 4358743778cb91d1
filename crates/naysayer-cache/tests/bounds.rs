//! Capacity, weight, expiry and the listener, as a user meets them.

use std::hash::{BuildHasherDefault, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use naysayer_cache::{Cache, Policy};

/// Values are their own weights.
fn weighted(max_weight: u64, shards: usize, policy: Policy) -> Cache<u64, u64> {
    let builder = Cache::builder()
        .max_weight(max_weight)
        .shards(shards)
        .policy(policy);
    builder.weigher(|_, &weight| weight).seed(1).build()
}

#[test]
fn n_keys_fit_in_capacity_n_whatever_the_sharding() {
    for &policy in Policy::ALL {
        for (capacity, shards) in [(1, 1), (1, 64), (100, 64), (5000, 8), (5000, 1024)] {
            let cache = Cache::builder()
                .max_weight(capacity)
                .shards(shards)
                .policy(policy)
                .build();
            (0..capacity).for_each(|key| cache.insert(key, key));
            assert!((0..capacity).all(|key| cache.get(&key) == Some(key)));
            cache.insert(capacity, 0);
            assert_eq!(
                (cache.len() as u64, cache.peek(&capacity)),
                (capacity, Some(0))
            );
        }
    }
}

#[test]
fn an_oversized_value_displaces_the_old_one_and_nothing_else() {
    for &policy in Policy::ALL {
        let cache = weighted(100, 4, policy);
        cache.insert(1, 10);
        cache.insert(2, 10);
        cache.insert(1, 101);
        assert_eq!((cache.get(&1), cache.get(&2)), (None, Some(10)));
    }
}

#[test]
fn one_entry_may_take_the_whole_budget() {
    let cache = weighted(100, 16, Policy::default());
    (0..100).for_each(|key| cache.insert(key, 1));
    cache.insert(100, 100);
    assert_eq!(cache.iter().collect::<Vec<_>>(), [(100, 100)]);
}

#[test]
fn extreme_weights_are_counted_without_overflow() {
    for &policy in Policy::ALL {
        let cache = weighted(u64::MAX, 1, policy);
        for (key, weight) in [
            (1, 0),
            (2, u64::MAX - 1),
            (1, u64::MAX),
            (2, u64::MAX),
            (1, 0),
        ] {
            cache.insert(key, weight);
        }
        assert_eq!((cache.len(), cache.weight()), (1, 1));
    }
}

/// A shard that filled first must not keep its lead: keys of other shards would hardly be cached.
#[test]
fn shards_stay_balanced_under_uneven_weights() {
    let cache = weighted(100_000, 16, Policy::Lru);
    let mut random = fastrand::Rng::with_seed(1);
    cache.insert(0, 99_000);
    (1..200_000).for_each(|key| cache.insert(key, random.u64(1..=19)));
    assert!((194_000..200_000).all(|key| cache.contains_key(&key)));
}

#[test]
fn keys_that_all_collide_are_still_told_apart() {
    #[derive(Default)]
    struct Constant;
    impl Hasher for Constant {
        fn write(&mut self, _: &[u8]) {}
        fn finish(&self) -> u64 {
            u64::MAX
        }
    }
    for &policy in Policy::ALL {
        let builder = Cache::builder().max_weight(400).policy(policy).shards(4);
        let cache = builder
            .hasher(BuildHasherDefault::<Constant>::new())
            .build();
        (0..1000u32).for_each(|key| cache.insert(key, key));
        assert_eq!(
            (0..1000)
                .filter(|key| cache.remove(key) == Some(*key))
                .count(),
            400
        );
    }
}

#[test]
fn an_entrys_own_lifetime_overrides_the_caches() {
    let seconds = Arc::new(AtomicU64::new(0));
    let now = Arc::clone(&seconds);
    let cache: Cache<&str, Option<u64>> = Cache::builder()
        .clock(move || Duration::from_secs(now.load(Relaxed)))
        .time_to_live(Duration::from_secs(10))
        .expire_after(|_, lifetime: &Option<u64>| lifetime.map(Duration::from_secs))
        .build();
    cache.insert("short", Some(5));
    cache.insert("default", None);
    cache.get_or_load(&"loaded", || Some(20));
    cache.insert_with_ttl("for ever", Some(1), Duration::MAX);
    let live_at = [4, 5, 10, 20, u64::MAX].map(|time| {
        seconds.store(time, Relaxed);
        cache.iter().count()
    });
    assert_eq!(live_at, [4, 3, 2, 1, 1]);
}

#[test]
fn the_default_clock_runs() {
    let cache = Cache::builder()
        .time_to_live(Duration::from_millis(1))
        .build();
    cache.insert(1, 1);
    cache.insert_with_ttl(2, 2, Duration::from_secs(3600));
    std::thread::sleep(Duration::from_millis(2));
    assert_eq!((cache.get(&1), cache.get(&2)), (None, Some(2)));
}

/// With one shard, either would deadlock if it ran under the lock.
#[test]
fn listeners_and_destructors_may_use_the_cache() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    static CACHE: LazyLock<Cache<u32, Arc<Nosy>>> = LazyLock::new(|| {
        Cache::builder()
            .max_weight(2)
            .on_removal(|_, _, _| look())
            .build()
    });
    struct Nosy;
    impl Drop for Nosy {
        fn drop(&mut self) {
            look();
        }
    }
    fn look() {
        assert!(CACHE.stats().entries <= 2);
        CALLS.fetch_add(1, Relaxed);
    }

    [1, 1, 2, 3]
        .into_iter()
        .for_each(|key| CACHE.insert(key, Arc::new(Nosy)));
    CACHE.get_or_load(&4, || Arc::new(Nosy));
    CACHE.remove(&4);
    CACHE.retain(|_, _| false);
    (5..7).for_each(|key| CACHE.insert(key, Arc::new(Nosy)));
    CACHE.resize(1);
    CACHE.clear();
    assert_eq!(CALLS.load(Relaxed), 2 * 7);
}

/// Shuttle chooses interleavings; this runs the real atomics, with more threads than seats.
#[test]
fn many_real_threads_lose_no_count_and_see_no_wrong_value() {
    const THREADS: u64 = 80;
    const LOOKUPS: u64 = 10_000;
    let cache: Cache<u64, String> = Cache::builder().max_weight(64).shards(2).build();
    std::thread::scope(|scope| {
        for seed in 0..THREADS {
            let (cache, mut random) = (&cache, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..LOOKUPS {
                    let keys = if random.u32(..1000) == 0 { 1000 } else { 32 };
                    let key = random.u64(..keys);
                    assert_eq!(cache.get_or_load(&key, || key.to_string()).parse(), Ok(key));
                }
            });
        }
    });
    let stats = cache.stats();
    assert_eq!(
        (stats.hits + stats.misses, stats.entries),
        (THREADS * LOOKUPS, 64)
    );
}
