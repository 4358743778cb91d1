//! A filter for when the number of keys is not known.

use std::fmt;
use std::iter::zip;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::arch::Isa;
use crate::batch::{BLOCK, hash_in_blocks};
use crate::error::Error;
use crate::filter::Filter;
use crate::key::{Hashed, Key};
use crate::plan::{Plan, check_request};

/// Each stage holds this many times the keys of the one before. Doubling would waste less memory
/// and take twice the stages, and a lookup has to ask them all.
const GROWTH: u64 = 4;

/// Each stage gets this share of the rate that the stages before it have left unspent.
const RATE_SHARE: f64 = 0.2;

/// Smaller stages would cost a probe each and save next to nothing.
const LEAST_CAPACITY: u64 = 1024;

/// More than can be reached before a stage is too large to make.
pub(crate) const MAX_STAGES: usize = 16;

/// A filter that keeps its false-positive rate however many keys it is given.
///
/// It is a chain of [`Filter`]s. When the newest is full, one with four times the room and a lower
/// rate is added, so that the rates never sum to more than the one asked for. That costs memory and
/// a probe for each stage, so prefer a plain filter when the count is known.
///
/// Threads may share it. Only adding a stage takes a lock, and lookups never wait for it.
///
/// ```
/// let seen = naysayer_filter::GrowingFilter::new(1_000, 0.01)?;
/// for id in 0..100_000 {
///     seen.insert(&id)?;
/// }
/// assert!(seen.contains(&99_999));
/// assert!(seen.estimated_rate() < 0.01);
/// # Ok::<(), naysayer_filter::Error>(())
/// ```
pub struct GrowingFilter {
    stages: Box<[OnceLock<Filter>; MAX_STAGES]>,
    stage_count: AtomicUsize,
    /// Keys that were new, in all stages.
    len: Box<OwnLine>,
    growing: Mutex<()>,
    rate: f64,
    seed: u64,
    memory_limit: u64,
}

/// Keeps a counter that writers change off the cache lines that lookups read.
#[repr(align(128))]
struct OwnLine(AtomicU64);

impl GrowingFilter {
    /// Makes a filter that starts with room for `first_capacity` keys.
    ///
    /// # Errors
    ///
    /// As for [`Filter::new`].
    pub fn new(first_capacity: u64, rate: f64) -> Result<Self, Error> {
        Self::with_seed(first_capacity, rate, 0)
    }

    /// Makes a filter with a hash seed other than 0.
    ///
    /// # Errors
    ///
    /// As for [`Filter::new`].
    pub fn with_seed(first_capacity: u64, rate: f64, seed: u64) -> Result<Self, Error> {
        check_request(first_capacity, rate)?;
        let plan = Plan::new(first_capacity.max(LEAST_CAPACITY), rate * RATE_SHARE)?;
        let first = Filter::from_plan(plan, seed)?;
        Ok(Self::from_stages(vec![first], 0, rate, seed))
    }

    /// Stops the filter from growing past `bytes`: the last stage takes what is left, and then
    /// [`insert`](Self::insert) reports an error. The limit is not stored with the filter.
    #[must_use]
    pub fn with_memory_limit(mut self, bytes: u64) -> Self {
        self.memory_limit = bytes;
        self
    }

    /// There must be between one and [`MAX_STAGES`] stages.
    pub(crate) fn from_stages(stages: Vec<Filter>, len: u64, rate: f64, seed: u64) -> Self {
        let stage_count = AtomicUsize::new(stages.len());
        let mut stages = stages.into_iter().map(OnceLock::from);
        Self {
            stages: Box::new(std::array::from_fn(|_| stages.next().unwrap_or_default())),
            stage_count,
            len: Box::new(OwnLine(AtomicU64::new(len))),
            growing: Mutex::new(()),
            rate,
            seed,
            memory_limit: u64::MAX,
        }
    }

    /// Adds a key, and returns whether it was new, as [`Filter::insert`] does.
    ///
    /// # Errors
    ///
    /// If the key is new, the filter is full, and it cannot grow. The key is then not added.
    pub fn insert<K: Key + ?Sized>(&self, key: &K) -> Result<bool, Error> {
        self.insert_unless_in(0, Hashed::new(key, self.seed))
    }

    /// Adds every key, and writes whether each was new, in order, to the front of `was_new`.
    ///
    /// # Errors
    ///
    /// If the filter fills up and cannot grow. The remaining keys are still answered, but they are
    /// not added.
    ///
    /// # Panics
    ///
    /// If there are more keys than `was_new` has room for.
    pub fn insert_each(
        &self,
        keys: impl IntoIterator<Item: Key>,
        was_new: &mut [bool],
    ) -> Result<(), Error> {
        let mut outcome = Ok(());
        hash_in_blocks(Isa::best(), self.seed, keys, |start, hashes| {
            let was_new = &mut was_new[start..][..hashes.len()];
            let asked = self.mark_absent(hashes, was_new);
            if outcome.is_ok() {
                let mut absent = zip(hashes, was_new).filter(|(_, absent)| **absent);
                outcome = absent.try_for_each(|(&hash, was_new)| {
                    // This block's earlier keys went to the newest stage asked, or a later one.
                    *was_new = self.insert_unless_in(asked - 1, Hashed::from_raw(hash))?;
                    Ok(())
                });
            }
        });
        outcome
    }

    /// Returns the number of stages asked. It leaves the newest stage's lines in the cache.
    fn mark_absent(&self, hashes: &[u64], absent: &mut [bool]) -> usize {
        absent.fill(true);
        let mut found = [false; BLOCK];
        let mut asked = 0;
        for stage in self.stages() {
            stage.look_up_block(hashes, &mut found);
            zip(&mut *absent, &found).for_each(|(absent, found)| *absent &= !found);
            asked += 1;
        }
        asked
    }

    fn insert_unless_in(&self, first_stage: usize, key: Hashed) -> Result<bool, Error> {
        if self
            .stages()
            .skip(first_stage)
            .any(|stage| stage.contains(&key))
        {
            return Ok(false);
        }
        // The n-th new key goes to the stage that has the n-th place, so no race overfills one.
        let place = self.len.0.fetch_add(1, Relaxed);
        let stage = self.stage_with(place).inspect_err(|_| {
            self.len.0.fetch_sub(1, Relaxed);
        })?;
        stage.insert(&key);
        Ok(true)
    }

    /// Returns `false` if the key was never inserted, and `true` if it may have been.
    pub fn contains<K: Key + ?Sized>(&self, key: &K) -> bool {
        let key = Hashed::new(key, self.seed);
        self.stages().rev().any(|stage| stage.contains(&key))
    }

    fn stage_with(&self, mut place: u64) -> Result<&Filter, Error> {
        let mut previous = self.stages().next().expect("there is always a stage");
        for index in 1..MAX_STAGES {
            match place.checked_sub(previous.capacity()) {
                Some(further) => place = further,
                None => break,
            }
            previous = match self.stages[index].get() {
                Some(stage) => stage,
                None => self.grow(index, previous.plan())?,
            };
        }
        Ok(previous)
    }

    #[cold]
    fn grow(&self, index: usize, previous: Plan) -> Result<&Filter, Error> {
        let _only_one = self.growing.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(stage) = self.stages[index].get() {
            return Ok(stage);
        }
        let rate = previous.rate() * (1.0 - RATE_SHARE);
        let mut plan = Plan::new(previous.capacity().saturating_mul(GROWTH), rate)?;
        let used = self.size_in_bytes();
        let room = self.memory_limit.saturating_sub(used);
        if plan.size_in_bytes() > room {
            let least = Plan::new(LEAST_CAPACITY, rate)?.size_in_bytes();
            if least > room {
                let (bytes, limit) = ((used + least).into(), self.memory_limit);
                return Err(Error::TooLarge { bytes, limit });
            }
            plan = Plan::with_most_keys(rate, room)?;
        }
        let stage = Filter::from_plan(plan, self.seed)?;
        // Counted first, so that whoever can insert into the stage also finds it in lookups.
        self.stage_count.store(index + 1, Release);
        Ok(self.stages[index].get_or_init(|| stage))
    }

    pub(crate) fn stages(&self) -> impl DoubleEndedIterator<Item = &Filter> + Clone {
        let count = self.stage_count.load(Acquire);
        self.stages[..count].iter().filter_map(OnceLock::get)
    }

    /// The false-positive rate that was asked for.
    pub fn rate(&self) -> f64 {
        self.rate
    }

    /// The hash seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The memory that the bits take now.
    pub fn size_in_bytes(&self) -> u64 {
        self.stages().map(Filter::size_in_bytes).sum()
    }

    /// The number of inserts that returned `true`: the distinct keys, less the false positives.
    pub fn estimated_len(&self) -> u64 {
        self.len.0.load(Relaxed)
    }

    /// Estimates the present false-positive rate from the bits. This reads the whole filter.
    pub fn estimated_rate(&self) -> f64 {
        let rates = self.stages().map(Filter::estimated_rate);
        rates.fold(0.0, |any, rate| any + (1.0 - any) * rate)
    }
}

impl fmt::Debug for GrowingFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GrowingFilter")
            .field("rate", &self.rate)
            .field("size_in_bytes", &self.size_in_bytes())
            .finish_non_exhaustive()
    }
}
