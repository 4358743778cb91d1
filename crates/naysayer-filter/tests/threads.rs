//! Filters that threads share. Each check must hold under every schedule, and Miri explores them:
//! `cargo +nightly miri test -p naysayer-filter --test threads`.

use std::sync::Barrier;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;

use naysayer_filter::{ClassicFilter, Filter, GrowingFilter};

const THREADS: u64 = if cfg!(miri) { 3 } else { 8 };
const KEYS: u64 = if cfg!(miri) { 60 } else { 4_000 };
const ROUNDS: u64 = if cfg!(miri) { 1 } else { 40 };

fn together<T: Send>(work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(THREADS as usize);
    let run = |thread| {
        start.wait();
        work(thread)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS)
            .map(|thread| scope.spawn(move || run(thread)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

fn share_of(thread: u64) -> impl Iterator<Item = u64> {
    (thread..KEYS).step_by(THREADS as usize)
}

#[test]
fn disjoint_keys_give_the_bits_of_a_serial_build() {
    for (seed, rate) in (0..ROUNDS).flat_map(|seed| [(seed, 0.01), (seed, 1e-6)]) {
        let builder = Filter::builder().capacity(KEYS).rate(rate).seed(seed);
        let (shared, mut serial) = (builder.build().unwrap(), builder.build().unwrap());
        serial.extend(0..KEYS);
        together(|thread| match thread % 3 {
            0 => share_of(thread).for_each(|key| _ = shared.insert(&key)),
            1 => _ = shared.insert_batch(share_of(thread)),
            _ => {
                let mut part = builder.build().unwrap();
                part.extend(share_of(thread));
                shared.union(&part).unwrap();
            }
        });
        assert_eq!(shared, serial);
    }
}

#[test]
fn a_classic_filter_loses_no_key_to_a_race() {
    let filter = ClassicFilter::new(KEYS, 0.01).unwrap();
    together(|thread| share_of(thread).for_each(|key| _ = filter.insert(&key.to_le_bytes())));
    assert!((0..KEYS).all(|key| filter.contains(&key.to_le_bytes())));
}

#[test]
fn of_threads_racing_to_insert_a_key_at_least_one_is_told_it_was_new() {
    for seed in 0..ROUNDS {
        let filter = Filter::builder()
            .capacity(KEYS)
            .rate(1e-9)
            .seed(seed)
            .build()
            .unwrap();
        let told = together(|_| {
            let insert = |key| {
                let was_new = filter.insert(&key);
                assert!(
                    filter.contains(&key),
                    "present once insert returns, whatever it said"
                );
                was_new
            };
            (0..KEYS).map(insert).collect::<Vec<_>>()
        });
        assert!((0..KEYS as usize).all(|key| told.iter().any(|thread| thread[key])));
    }
}

#[test]
fn a_copy_written_during_inserts_is_valid_and_holds_every_earlier_key() {
    let filter = Filter::new(KEYS * 20, 0.01).unwrap();
    let announced = AtomicU64::new(0);
    together(|thread| {
        for step in 0..ROUNDS {
            if thread == 0 {
                filter.insert_batch(step * KEYS / 2..(step + 1) * KEYS / 2);
                announced.store((step + 1) * KEYS / 2, Release);
                continue;
            }
            let earlier = announced.load(Acquire);
            let mut bytes = Vec::new();
            filter.write_to(&mut bytes).unwrap();
            let copy = Filter::read_from(bytes.as_slice()).unwrap();
            assert!((earlier.saturating_sub(KEYS / 2)..earlier).all(|key| copy.contains(&key)));
        }
    });
}

#[test]
fn a_filter_that_grows_under_threads_loses_no_key() {
    // Enough for a second stage, even under Miri.
    let keys_each = KEYS.max(360);
    let filter = GrowingFilter::new(1, 0.01).unwrap();
    let first_size = filter.size_in_bytes();
    together(|thread| {
        for key in thread * keys_each..(thread + 1) * keys_each {
            filter.insert(&key).unwrap();
            assert!(filter.contains(&key));
        }
    });
    assert!(filter.size_in_bytes() > first_size);
    assert!((0..THREADS * keys_each).all(|key| filter.contains(&key)));
    assert!(filter.estimated_rate() < 0.01);
}
