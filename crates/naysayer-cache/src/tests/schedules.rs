//! Races, under hundreds of seeded schedules. A deadlock or an endless wait fails the test.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;

use shuttle::future::block_on;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::sync::atomic::AtomicU32;
use shuttle::thread;

use crate::locks::Locks;
use crate::{Cache, Lookup, Policy};

const SCHEDULES: usize = 400;
const KEY: u32 = 7;

/// Random schedules find short races; PCT finds those that need one thread to stall for long.
fn explore(test: impl Fn() + Clone + Send + Sync + 'static) {
    let config = shuttle::Config::new;
    shuttle::Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), config()).run(test.clone());
    shuttle::Runner::new(PctScheduler::new_from_seed(1, 3, SCHEDULES), config()).run(test);
}

/// Runs `work(0)`, `work(1)` and so on at once.
fn race(threads: u32, work: impl Fn(u32) + Send + Sync + 'static) {
    let work = Arc::new(work);
    let spawn = |number| {
        let work = Arc::clone(&work);
        thread::spawn(move || work(number))
    };
    let threads: Vec<_> = (0..threads).map(spawn).collect();
    threads
        .into_iter()
        .for_each(|thread| thread.join().unwrap());
}

/// Two handles to a new cache: one to race on, and one to check afterwards.
fn handles(max_entries: u64) -> (Cache<u32, u32>, Cache<u32, u32>) {
    let cache = Cache::builder()
        .max_weight(max_entries)
        .shards(2)
        .seed(1)
        .build();
    (cache.clone(), cache)
}

#[test]
fn threads_and_tasks_share_one_load() {
    explore(|| {
        let (shared, cache) = handles(10);
        let loads = AtomicU32::new(0);
        race(4, move |number| {
            let load = || loads.fetch_add(1, SeqCst);
            let value = match number % 2 {
                0 => shared.get_or_load(&KEY, load),
                _ => block_on(shared.get_or_load_async(&KEY, async { load() })),
            };
            assert_eq!(value, 0);
        });
        assert_eq!(cache.stats().hits + cache.stats().misses, 4);
        cache.audit();
    });
}

/// The guard's protocol: commit a row, then invalidate it.
#[test]
fn no_stale_value_is_seen_after_an_invalidation() {
    let invalidations: [fn(&Cache<u32, u32>); 4] = [
        |cache| _ = cache.remove(&KEY),
        |cache| cache.insert(KEY, 1),
        |cache| cache.retain(|_, &row| row > 0),
        Cache::clear,
    ];
    for invalidate in invalidations {
        explore(move || {
            let (shared, cache) = handles(10);
            let (row, invalidated) = (AtomicU32::new(0), AtomicU32::new(0));
            race(3, move |number| {
                if number == 0 {
                    row.store(1, SeqCst);
                    invalidate(&shared);
                    invalidated.store(1, SeqCst);
                }
                for _ in 0..2 {
                    let oldest_allowed = invalidated.load(SeqCst);
                    assert!(shared.get_or_load(&KEY, || row.load(SeqCst)) >= oldest_allowed);
                }
            });
            assert_ne!(cache.peek(&KEY), Some(0));
            cache.audit();
        });
    }
}

#[test]
fn loaders_survive_an_insert_and_a_leader_that_gives_up() {
    let leaders: [fn(&Cache<u32, u32>); 2] = [
        |cache| _ = cache.try_get_or_load(&KEY, || Err(())),
        // A task that is dropped at its first wait, as loader or as waiter.
        |cache| {
            let mut task = pin!(cache.get_or_load_async(&KEY, pending()));
            _ = block_on(poll_fn(|cx| Poll::Ready(task.as_mut().poll(cx))));
        },
    ];
    for lead in leaders {
        explore(move || {
            let (shared, cache) = handles(10);
            race(4, move |number| match number {
                0 => lead(&shared),
                1 => assert_ne!(shared.get_or_load(&KEY, || 1), 0),
                2 => assert_ne!(block_on(shared.get_or_load_async(&KEY, async { 2 })), 0),
                _ => shared.insert(KEY, 3),
            });
            assert_eq!(cache.peek(&KEY), Some(3));
            cache.audit();
        });
    }
}

#[test]
fn a_lookup_never_joins_a_load_older_than_it_allows() {
    explore(|| {
        let (shared, cache) = handles(10);
        race(3, move |now| {
            match shared.get_or_reserve_since(&KEY, now.into(), now.into()) {
                Lookup::Hit(_) => unreachable!("nothing is stored"),
                Lookup::Wait(waiter) => assert!(block_on(waiter).unwrap() >= now),
                Lookup::Load(ticket) => ticket.share(now),
            }
        });
        cache.audit();
    });
}

#[test]
fn the_bound_holds_while_shards_trade_weight() {
    explore(|| {
        let builder = Cache::builder().max_weight(8).shards(4).seed(1);
        let cache = builder.weigher(|_, &weight: &u32| weight.into()).build();
        let shared = cache.clone();
        race(3, move |number| {
            for (key, weight) in [(number, 2), (number + 3, 7), (number, 5)] {
                shared.insert(key, weight);
                assert!(shared.weight() <= 8);
            }
            if number == 0 {
                shared.resize(5);
                assert!(shared.weight() <= 5);
            }
        });
        cache.audit();
    });
}

#[test]
fn unlocked_reads_are_counted_and_see_the_latest_write() {
    explore(|| {
        let cache = Cache::builder().policy(Policy::Fifo).shards(1).build();
        cache.insert(KEY, 0);
        let (shared, written) = (cache.clone(), AtomicU32::new(0));
        race(3, move |number| {
            for round in 1..=3 {
                if number == 0 {
                    shared.insert(KEY, round);
                    written.store(round, SeqCst);
                } else {
                    let oldest_allowed = written.load(SeqCst);
                    assert!(shared.get(&KEY) >= Some(oldest_allowed));
                }
            }
        });
        assert_eq!(cache.stats().hits, 6);
    });
}

#[test]
fn a_lock_holder_never_overlaps_a_reader_or_another_holder() {
    const HOLDER: u32 = 100;
    static READS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    explore(|| {
        let locks: Locks<AtomicU32> = [AtomicU32::new(0)].into_iter().collect();
        let hold = |inside: &AtomicU32| {
            assert_eq!(inside.fetch_add(HOLDER, SeqCst), 0);
            inside.fetch_sub(HOLDER, SeqCst);
        };
        race(4, move |number| {
            for _ in 0..3 {
                if number == 0 {
                    locks.try_lock(0).inspect(|inside| hold(inside));
                } else if let Some(inside) = locks.try_read(0) {
                    assert!(inside.fetch_add(1, SeqCst) < HOLDER);
                    inside.fetch_sub(1, SeqCst);
                    READS.fetch_add(1, SeqCst);
                } else {
                    let inside = locks.lock(0);
                    hold(&inside);
                    inside.unlock_after_lookup();
                }
            }
        });
    });
    assert!(READS.load(SeqCst) > 0, "the lock never opened");
}
