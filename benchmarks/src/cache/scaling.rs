//! Whether an operation takes the same time in a thousand entries and in ten million.
//!
//! Hits on a few hot keys stay in the CPU's caches at any size, so they are compared directly.
//! Evictions cannot, so what they gain in time is counted in trips to memory.

use std::hint::black_box;

use naysayer_cache::{LocalCache, Policy};

use crate::measure::{interleave, nanos_each};
use crate::report::{Bound, Report};

const SMALL: u64 = 1000;
const LARGE: u64 = 10_000_000;
const HOT_KEYS: u64 = 100;
const OPERATIONS: usize = 200_000;
const ROUNDS: usize = 5;

pub(super) fn run(report: &mut Report) {
    if !report.section("Cache scaling: a thousand entries and ten million") {
        return;
    }
    let mut memory = Chase::new(32 * LARGE as usize);
    for &policy in Policy::ALL {
        let [mut small, mut large] = [SMALL, LARGE].map(|capacity| Full::new(policy, capacity));

        let [few, many, trip] = interleave(
            ROUNDS,
            [&mut || small.churn(), &mut || large.churn(), &mut || {
                memory.trip()
            }],
        );
        report.figure(&format!("{policy}: get or insert in a thousand"), few, "ns");
        report.figure(
            &format!("{policy}: get or insert in ten million"),
            many,
            "ns",
        );
        report.target(
            &format!("{policy}: the difference, at {trip:.0} ns a trip to memory"),
            (many - few) / trip,
            "trips",
            Bound::AtMost(5.0),
        );

        let [few, many] = interleave(ROUNDS, [&mut || small.hot_hits(), &mut || large.hot_hits()]);
        report.target(
            &format!("{policy}: a hot hit in ten million over one in a thousand"),
            many / few,
            "×",
            Bound::AtMost(2.0),
        );
    }
}

struct Full {
    cache: LocalCache<u64, u64>,
    random: fastrand::Rng,
}

impl Full {
    fn new(policy: Policy, capacity: u64) -> Self {
        let mut cache = LocalCache::builder()
            .max_weight(capacity)
            .policy(policy)
            .build_local();
        (0..capacity).for_each(|key| cache.insert(key, key));
        Self {
            cache,
            random: fastrand::Rng::with_seed(1),
        }
    }

    /// Keys from twice the capacity, so that half the requests evict.
    fn churn(&mut self) -> f64 {
        self.request(2 * self.cache.max_weight())
    }

    fn hot_hits(&mut self) -> f64 {
        self.request(HOT_KEYS)
    }

    fn request(&mut self, keys: u64) -> f64 {
        nanos_each(OPERATIONS, || {
            for _ in 0..OPERATIONS {
                black_box(self.cache.get_or_load(&self.random.u64(..keys), || 1));
            }
        })
    }
}

/// A random cycle through memory, one cache line at a time.
struct Chase {
    lines: Vec<[usize; 8]>,
    at: usize,
}

impl Chase {
    fn new(bytes: usize) -> Self {
        let mut lines: Vec<_> = (0..bytes / 64).map(|line| [line; 8]).collect();
        // Sattolo's shuffle, which leaves a single cycle.
        let mut random = fastrand::Rng::with_seed(1);
        for line in (1..lines.len()).rev() {
            lines.swap(line, random.usize(..line));
        }
        Self { lines, at: 0 }
    }

    fn trip(&mut self) -> f64 {
        nanos_each(OPERATIONS, || {
            (0..OPERATIONS).for_each(|_| self.at = self.lines[self.at][0])
        })
    }
}
