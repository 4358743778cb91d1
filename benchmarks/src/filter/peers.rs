//! The contenders, each sized for the same keys and rate.

use fastbloom::{AtomicBloomFilter, BloomFilter};
use foldhash::fast::FixedState;
use naysayer_filter::Filter;

use super::RATE;
use super::keys::{Integers, Keys, nanos_on_threads};

/// The fewest whole bits a key with which sbbf-rs keeps 1%.
const SBBF_BITS_PER_KEY: usize = 11;

pub(super) struct Filters {
    pub(super) ours: Filter,
    pub(super) atomic: AtomicBloomFilter<FixedState>,
    pub(super) plain: BloomFilter<FixedState>,
    pub(super) sbbf: sbbf_rs_safe::Filter,
    full: bool,
}

impl Filters {
    pub(super) fn new(capacity: usize) -> anyhow::Result<Self> {
        let hasher = FixedState::default;
        Ok(Self {
            ours: Filter::new(capacity as u64, RATE)?,
            atomic: AtomicBloomFilter::with_false_pos(RATE)
                .hasher(hasher())
                .expected_items(capacity),
            plain: BloomFilter::with_false_pos(RATE)
                .hasher(hasher())
                .expected_items(capacity),
            sbbf: sbbf_rs_safe::Filter::new(SBBF_BITS_PER_KEY, capacity),
            full: false,
        })
    }

    /// Leaves each filter holding exactly the keys `0..capacity`. Nothing is inserted afterwards.
    pub(super) fn fill(&mut self) {
        if std::mem::replace(&mut self.full, true) {
            return;
        }
        let capacity = self.ours.capacity();
        self.ours.clear();
        self.ours.extend(0..capacity);

        self.sbbf.reset();
        for key in 0..capacity {
            self.sbbf.insert_hash(Integers::xxh3(&key));
        }

        self.atomic.clear();
        nanos_on_threads(2, capacity as usize, |keys| {
            keys.for_each(|key| _ = self.atomic.insert(&(key as u64)));
        });
        self.plain = BloomFilter::from_vec(self.atomic.iter().collect())
            .hasher(FixedState::default())
            .hashes(self.atomic.num_hashes());
    }
}
