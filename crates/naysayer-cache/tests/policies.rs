//! What each policy evicts.

use naysayer_cache::{Cache, LocalCache, Policy};

/// Hits as a percentage, inserting on each miss.
fn hit_percent(policy: Policy, capacity: u64, trace: &[u64]) -> f64 {
    let mut cache: LocalCache<u64, ()> = LocalCache::builder()
        .max_weight(capacity)
        .policy(policy)
        .seed(1)
        .build_local();
    trace.iter().for_each(|key| cache.get_or_load(key, || ()));
    cache.stats().hit_ratio() * 100.0
}

/// Keys below `keys`, with probability falling as one over the rank.
fn skewed(keys: u64, requests: usize) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..requests)
        .map(|_| (keys as f64).powf(random.f64()) as u64)
        .collect()
}

/// LRU, FIFO and SIEVE as their definitions read, on a list from old to new.
fn textbook_hits(policy: Policy, capacity: usize, trace: &[u64]) -> Vec<bool> {
    let mut list: Vec<(u64, bool)> = Vec::new();
    let mut hand = 0;
    let request = |&key: &u64| {
        if let Some(at) = list.iter().position(|&(held, _)| held == key) {
            match policy {
                Policy::Lru => list[at..].rotate_left(1),
                Policy::Sieve => list[at].1 = true,
                _ => {}
            }
            return true;
        }
        if list.len() == capacity {
            while std::mem::take(&mut list[hand].1) {
                hand = (hand + 1) % capacity;
            }
            list.remove(hand);
            hand = if hand == list.len() { 0 } else { hand };
        }
        list.push((key, false));
        false
    };
    trace.iter().map(request).collect()
}

#[test]
fn lru_fifo_and_sieve_are_exact() {
    let trace = skewed(500, 20_000);
    for policy in [Policy::Lru, Policy::Fifo, Policy::Sieve] {
        for capacity in [1, 2, 3, 10, 100] {
            let cache = Cache::builder()
                .max_weight(capacity as u64)
                .policy(policy)
                .build();
            let is_hit = |&key| {
                cache
                    .get(&key)
                    .or_else(|| {
                        cache.insert(key, ());
                        None
                    })
                    .is_some()
            };
            assert!(
                trace
                    .iter()
                    .map(is_hit)
                    .eq(textbook_hits(policy, capacity, &trace)),
                "{policy}, {capacity}"
            );
        }
    }
}

#[test]
fn lru_and_fifo_differ_on_a_key_that_stays_in_use() {
    let trace = [1, 2, 1, 3, 1, 4, 1, 5];
    assert_eq!(hit_percent(Policy::Lru, 2, &trace), 37.5);
    assert_eq!(hit_percent(Policy::Fifo, 2, &trace), 25.0);
}

#[test]
fn overwriting_renews_an_entry_under_lru_and_not_under_fifo() {
    for (policy, survivor) in [(Policy::Lru, 'a'), (Policy::Fifo, 'b')] {
        let builder = LocalCache::builder().max_weight(5).policy(policy);
        let mut cache = builder.weigher(|_, &weight| weight).build_local();
        for (key, weight) in [('a', 1), ('b', 2), ('a', 2), ('c', 2)] {
            cache.insert(key, weight);
        }
        assert_eq!((cache.len(), cache.peek(&survivor)), (2, Some(&2)));
    }
}

#[test]
fn peeking_does_not_save_an_entry() {
    let mut cache = LocalCache::builder()
        .max_weight(2)
        .policy(Policy::Lru)
        .build_local();
    cache.insert(1, ());
    cache.insert(2, ());
    assert!(cache.peek(&1).is_some());
    cache.insert(3, ());
    assert!(!cache.contains_key(&1));
}

#[test]
fn more_samples_come_closer_to_lru() {
    let kept_of_newest = [1, 3, 10].map(|samples| {
        let builder = LocalCache::builder().max_weight(1000).seed(1);
        let mut cache = builder.policy(Policy::SampledLru { samples }).build_local();
        (0..1500).for_each(|key| cache.insert(key, ()));
        (500..1500).filter(|key| cache.contains_key(key)).count()
    });
    assert!(
        kept_of_newest.is_sorted() && kept_of_newest[0] < 800 && kept_of_newest[2] > 900,
        "{kept_of_newest:?}"
    );
}

#[test]
fn the_modern_policies_beat_lru_on_skewed_keys_and_on_loops() {
    let cycle: Vec<u64> = (0..2000).cycle().take(100_000).collect();
    for (trace, gain) in [(skewed(50_000, 100_000), 4.0), (cycle, 30.0)] {
        let lru = hit_percent(Policy::Lru, 1000, &trace);
        for policy in [Policy::S3Fifo, Policy::WTinyLfu, Policy::Adaptive] {
            let hits = hit_percent(policy, 1000, &trace);
            assert!(hits > lru + gain, "{policy}: {hits} against {lru}");
        }
    }
}

#[test]
fn adaptive_stays_near_lru_where_only_recency_matters() {
    let sweeps = (0..4000)
        .chain((0..4000).rev())
        .cycle()
        .take(200_000)
        .collect();
    let used_twice = (0..100_000).flat_map(|key| [key + 300, key]).collect();
    let traces: [Vec<u64>; 2] = [sweeps, used_twice];
    for trace in traces {
        let [lru, adaptive] =
            [Policy::Lru, Policy::Adaptive].map(|policy| hit_percent(policy, 1000, &trace));
        assert!(
            lru > 20.0 && adaptive > lru - 1.5,
            "{adaptive} against {lru}"
        );
    }
}

#[test]
fn a_hot_set_survives_a_scan() {
    for capacity in [100, 1000, 20_000] {
        for earlier_keys in [0, 3 * capacity] {
            let cache: Cache<u64, ()> = Cache::builder().max_weight(capacity).seed(1).build();
            let hot = 0..capacity / 2;
            let before = 1_000_000..1_000_000 + earlier_keys;
            let scan = 2_000_000..2_000_000 + 10 * capacity;
            let passes = std::iter::repeat_n(hot.clone(), 3).flatten();
            before
                .chain(passes)
                .chain(scan)
                .for_each(|key| cache.get_or_load(&key, || ()));
            let kept = hot.filter(|key| cache.contains_key(key)).count() as u64;
            assert!(
                kept * 100 >= capacity / 2 * 95,
                "{kept} in {capacity} after {earlier_keys}"
            );
        }
    }
}

#[test]
fn a_seed_fixes_the_contents_and_the_default_is_random() {
    let trace = skewed(20_000, 20_000);
    let contents = |cache: Cache<u64, ()>| {
        trace.iter().for_each(|key| cache.get_or_load(key, || ()));
        cache.iter().collect::<Vec<_>>()
    };
    for &policy in Policy::ALL {
        let builder = || Cache::builder().max_weight(2048).policy(policy);
        assert!(contents(builder().seed(1).build()) == contents(builder().seed(1).build()));
        assert!(contents(builder().build()) != contents(builder().build()));
    }
}

#[test]
fn names_round_trip_and_mistakes_are_explained() {
    for &policy in Policy::ALL
        .iter()
        .chain(&[Policy::SampledLru { samples: 10 }])
    {
        assert_eq!(policy.to_string().parse(), Ok(policy));
    }
    assert_eq!("S3-FIFO".parse(), Ok(Policy::S3Fifo));
    let error = |text: &str| text.parse::<Policy>().unwrap_err().to_string();
    assert_eq!(
        error("sampled-lru:0"),
        r#"sampled-lru takes 1 to 255 samples, not "0""#
    );
    assert!(error("arc").starts_with(r#"unknown policy "arc"; the policies are lru, fifo, "#));
}
