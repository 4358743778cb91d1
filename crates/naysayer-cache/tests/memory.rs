//! Heap use. The allocator counts for the whole process, so this file has a single test.

use std::alloc::System;

use naysayer_cache::{Cache, Policy};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

type Bytes = Cache<Box<[u8]>, Box<[u8]>>;

fn held(region: &Region<System>) -> u64 {
    let change = region.change();
    (change.bytes_allocated - change.bytes_deallocated) as u64
}

#[test]
fn memory_follows_the_contents() {
    const BUDGET: u64 = 4 << 20;
    for &policy in Policy::ALL {
        let region = Region::new(ALLOCATOR);
        let cache = Bytes::builder()
            .policy(policy)
            .seed(1)
            .shards(8)
            .weigher(|key, value| Bytes::ENTRY_OVERHEAD + (key.len() + value.len()) as u64)
            .build();
        assert!(
            held(&region) < 8192,
            "{policy}: an unbounded cache starts small"
        );

        cache.resize(BUDGET);
        // Small entries make the tables large. They must shrink again when large entries follow.
        for (keys, length) in [(0..100_000u64, 0), (100_000..140_000, 1000)] {
            for key in keys {
                cache.get_or_load(&key.to_le_bytes()[..], || vec![0; length].into());
            }
            let used = held(&region) as f64 / BUDGET as f64;
            assert!(
                (0.7..1.05).contains(&used),
                "{policy}: {used} of the budget"
            );
        }

        cache.clear();
        assert!(
            held(&region) < 16_384,
            "{policy}: clearing gives the memory back"
        );
    }
}
