//! The experiments' traffic.

use std::iter;

use fastrand::Rng;

use super::{LabOptions, Zipf};
use crate::trace::KeyId;
use crate::{Error, Progress, Trace};

/// For each key that exists, so many do not and may be asked for.
pub(super) const ABSENT_PER_KEY: u64 = 10;
/// How often each hot key is requested before the scan.
pub(super) const WARM_ROUNDS: usize = 5;
/// The scan's length, in capacities of the cache.
pub(super) const SCAN_CAPACITIES: usize = 10;

/// A seeded sequence of keys, which can be written out and replayed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Workload {
    /// Skewed requests for keys that exist.
    Skewed,
    /// Rounds over a hot set, one long scan, and the hot set once more.
    Scan,
    /// Skewed requests, mostly for keys that do not exist.
    MostlyAbsent,
    /// Each key that exists, once.
    Present,
}

impl Workload {
    /// Every workload, with a name for its file.
    pub const FILES: [(&str, Self); 4] = [
        ("skewed.txt", Self::Skewed),
        ("scan.txt", Self::Scan),
        ("mostly-absent.txt", Self::MostlyAbsent),
        ("present.txt", Self::Present),
    ];

    /// The keys, in order.
    pub fn keys(self, options: &LabOptions) -> Result<Box<dyn Iterator<Item = String>>, Error> {
        options.check()?;
        Ok(match self {
            Self::Skewed => Box::new(skewed(options, 0.0)),
            Self::MostlyAbsent => Box::new(skewed(options, options.absent_share)),
            Self::Present => Box::new((1..=options.keys).map(present_key)),
            Self::Scan => {
                let plan = ScanPlan::new(options);
                let ids = plan.warm_up().chain(plan.scan()).chain(plan.hot_keys());
                Box::new(ids.map(|id| present_key(u64::from(id) + 1)))
            }
        })
    }

    pub(super) fn trace(
        self,
        options: &LabOptions,
        progress: &dyn Progress,
    ) -> Result<Trace, Error> {
        progress.begin("Generating requests", Some(options.requests));
        Trace::collect(self.keys(options)?, progress)
    }
}

pub(super) fn present_key(rank: u64) -> String {
    format!("user:{rank}")
}

pub(super) fn absent_key(rank: u64) -> String {
    format!("nobody:{rank}")
}

fn skewed(options: &LabOptions, absent_share: f64) -> impl Iterator<Item = String> + use<> {
    let present = Zipf::new(options.keys, options.skew);
    let absent = Zipf::new(options.keys * ABSENT_PER_KEY, options.skew);
    let mut rng = Rng::with_seed(options.seed);
    (0..options.requests).map(move |_| {
        if rng.f64() < absent_share {
            absent_key(absent.sample(&mut rng))
        } else {
            present_key(present.sample(&mut rng))
        }
    })
}

/// A hot set that fills half of the cache, and a scan of other keys.
#[derive(Clone, Copy)]
pub(super) struct ScanPlan {
    pub(super) capacity: usize,
    seed: u64,
}

impl ScanPlan {
    pub(super) fn new(options: &LabOptions) -> Self {
        Self {
            capacity: options.capacity(),
            seed: options.seed,
        }
    }

    pub(super) fn hot_keys(self) -> std::ops::Range<KeyId> {
        0..(self.capacity / 2) as KeyId
    }

    pub(super) fn warm_up(self) -> impl Iterator<Item = KeyId> {
        let mut rng = Rng::with_seed(self.seed);
        iter::repeat_n(self.hot_keys(), WARM_ROUNDS).flat_map(move |round| {
            let mut round: Vec<KeyId> = round.collect();
            rng.shuffle(&mut round);
            round
        })
    }

    pub(super) fn scan(self) -> std::ops::Range<KeyId> {
        let start = self.hot_keys().end;
        start..start + (self.capacity * SCAN_CAPACITIES) as KeyId
    }
}
