//! One load per key, one step at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};

use naysayer_cache::{Cache, Lookup, Memo, Ticket, Waiter};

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
fn a_shared_value_is_not_stored_and_a_dropped_ticket_releases_its_waiters() {
    let cache = Bytes::new(10);
    let load = ticket(cache.get_or_reserve(KEY));
    let joined = waiter(cache.get_or_reserve(KEY));
    load.share(1);
    assert_eq!(joined.wait(), Some(1));

    let load = ticket(cache.get_or_reserve(KEY));
    let joined = waiter(cache.get_or_reserve(KEY));
    drop(load);
    assert_eq!((joined.wait(), cache.len()), (None, 0));
}

#[test]
fn remove_if_leaves_a_load_alone() {
    let cache = Bytes::new(10);
    let load = ticket(cache.get_or_reserve(KEY));
    assert_eq!(cache.remove_if(KEY, |_| true), None);
    load.fill(1);
    assert_eq!(cache.peek(KEY), Some(1));
}

#[test]
fn a_ticket_and_a_waiter_outlive_the_cache_on_other_threads() {
    let cache = Bytes::new(10);
    let load = ticket(cache.get_or_reserve(KEY));
    let joined = waiter(cache.get_or_reserve(KEY));
    drop(cache);
    let waiting = std::thread::spawn(|| joined.wait());
    std::thread::spawn(|| load.fill(1)).join().unwrap();
    assert_eq!(waiting.join().unwrap(), Some(1));
}

#[test]
fn a_waiter_wakes_the_task_that_polled_it_last() {
    #[derive(Default)]
    struct Wakes(AtomicU32);
    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }
    fn assert_send<T: Send>(future: T) -> T {
        future
    }

    let cache = Bytes::new(10);
    let load = ticket(cache.get_or_reserve(KEY));
    let mut future = pin!(assert_send(cache.get_or_load_async(KEY, async { 2 })));
    let tasks: [Arc<Wakes>; 2] = Default::default();
    let mut poll = |task| {
        future
            .as_mut()
            .poll(&mut Context::from_waker(&Waker::from(Arc::clone(task))))
    };
    assert!(tasks.iter().all(|task| poll(task).is_pending()));
    load.fill(1);
    assert_eq!(poll(&tasks[1]), Poll::Ready(1));
    assert_eq!(tasks.each_ref().map(|task| task.0.load(Relaxed)), [0, 1]);
}

#[test]
fn a_loader_that_panics_releases_its_waiters() {
    let cache = Bytes::new(10);
    let mut joined = None;
    let load = || {
        joined = Some(waiter(cache.get_or_reserve(KEY)));
        panic!("the load failed");
    };
    assert!(catch_unwind(AssertUnwindSafe(|| cache.get_or_load(KEY, load))).is_err());
    assert_eq!(joined.unwrap().wait(), None);
    assert_eq!(cache.get_or_load(KEY, || 2), 2);
}

#[test]
fn a_weigher_that_panics_strands_nobody() {
    let cache: Bytes = Cache::builder()
        .weigher(|_, &value| 10 / u64::from(value))
        .build();
    let load = ticket(cache.get_or_reserve(KEY));
    let joined = waiter(cache.get_or_reserve(KEY));
    assert!(catch_unwind(AssertUnwindSafe(|| load.fill(0))).is_err());
    assert_eq!(joined.wait(), Some(0));
    assert_eq!((cache.get_or_load(KEY, || 2), cache.weight()), (2, 5));
}

#[test]
fn a_failed_load_stores_nothing() {
    let cache = Bytes::new(10);
    assert_eq!(cache.try_get_or_load(KEY, || Err("down")), Err("down"));
    assert_eq!(cache.try_get_or_load(KEY, || Ok::<_, ()>(1)), Ok(1));
    assert_eq!(cache.try_get_or_load(KEY, || Err("down")), Ok(1));
}

#[test]
fn a_load_that_asks_for_its_own_key_does_not_hang() {
    let cache = Bytes::new(10);
    assert_eq!(cache.get_or_load(KEY, || cache.get_or_load(KEY, || 1)), 1);
    assert_eq!(cache.peek(KEY), Some(1));
}

#[test]
fn a_memo_can_be_a_static_or_borrow_from_its_scope() {
    static CHOOSE: LazyLock<Memo<(u32, u32), u64>> = LazyLock::new(|| {
        Memo::new(10_000, |choose, (n, k)| match k == 0 || k == n {
            true => 1,
            false => choose.call((n - 1, k - 1)) + choose.call((n - 1, k)),
        })
    });
    assert_eq!(CHOOSE.call((60, 30)), 118_264_581_564_861_424);

    let calls = AtomicU32::new(0);
    let length = Memo::new(10, |_, text: &str| {
        (calls.fetch_add(1, Relaxed), text.len())
    });
    assert_eq!([length.call("abc"), length.call("abc")], [(0, 3); 2]);
    length.cache().clear();
    assert_eq!(length.call("abc"), (1, 3));
}
