//! One load per key, one step at a time.

use naysayer_cache::{Cache, Lookup, Policy, Ticket, Waiter};

type Bytes = Cache<Box<[u8]>, u32>;
const KEY: &[u8] = b"key";

fn ticket<K, V>(lookup: Lookup<K, V>) -> Ticket<K, V> {
    let Lookup::Load(ticket) = lookup else {
        panic!("expected to load")
    };
    ticket
}

fn waiter<K, V>(lookup: Lookup<K, V>) -> Waiter<V> {
    let Lookup::Wait(waiter) = lookup else {
        panic!("expected to wait")
    };
    waiter
}

#[test]
fn a_change_cancels_the_load_in_flight() {
    let changes: [fn(&Bytes); 3] = [
        |cache| assert_eq!(cache.remove(KEY), None),
        Bytes::clear,
        |cache| cache.retain(|_, _| true),
    ];
    for change in changes {
        let cache = Bytes::new(10);
        let stale = ticket(cache.get_or_reserve(KEY));
        let early = waiter(cache.get_or_reserve(KEY));
        change(&cache);
        let fresh = ticket(cache.get_or_reserve(KEY));
        let late = waiter(cache.get_or_reserve(KEY));
        stale.fill(1);
        assert_eq!(cache.peek(KEY), None);
        fresh.fill(2);
        assert_eq!(
            (early.wait(), late.wait(), cache.peek(KEY)),
            (Some(1), Some(2), Some(2))
        );
    }
}

#[test]
fn a_load_that_is_too_old_is_superseded() {
    let cache = Bytes::new(10);
    let old = ticket(cache.get_or_reserve_since(KEY, 10, 0));
    let joined = waiter(cache.get_or_reserve_since(KEY, 20, 10));
    let new = ticket(cache.get_or_reserve_since(KEY, 21, 11));
    new.fill(2);
    old.fill(1);
    assert_eq!((joined.wait(), cache.peek(KEY)), (Some(1), Some(2)));
}

#[test]
fn a_budget_of_zero_still_shares_loads() {
    let cache = Bytes::new(0);
    let load = ticket(cache.get_or_reserve(KEY));
    let joined = waiter(cache.get_or_reserve(KEY));
    load.fill(1);
    assert_eq!((joined.wait(), cache.len()), (Some(1), 0));
}

#[test]
fn loaded_entries_keep_the_bound() {
    for &policy in Policy::ALL {
        let cache: Cache<u64, u64> = Cache::builder()
            .max_weight(500)
            .weigher(|_, weight| *weight)
            .shards(4)
            .policy(policy)
            .build();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let key = random.u64(..300);
            assert_eq!(cache.get_or_load(&key, || key % 20 + 1), key % 20 + 1);
            cache.remove(&random.u64(..3000));
            assert!(cache.weight() <= 500);
        }
        assert_eq!(
            cache.iter().map(|(_, weight)| weight).sum::<u64>(),
            cache.weight()
        );
    }
}
