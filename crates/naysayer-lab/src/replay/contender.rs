//! The caches that a trace is replayed through.

use std::fmt;
use std::num::NonZero;
use std::str::FromStr;

use naysayer_cache::{LocalCache, ParsePolicyError, Policy};

use super::belady::Belady;
use super::presence::Answer;
use crate::trace::KeyId;
use crate::{Error, Progress, Trace};

/// An eviction policy, or the bound on them all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Contender {
    /// A policy of Naysayer's cache.
    Policy(Policy),
    /// Belady's optimum, which knows the future.
    Belady,
}

impl Contender {
    /// Every policy, then the optimum.
    pub fn all() -> Vec<Self> {
        let policies = Policy::ALL.iter().copied().map(Self::Policy);
        policies.chain([Self::Belady]).collect()
    }

    /// Its place in the reports' palette, which is the same on every page.
    pub(crate) fn colour(self) -> Option<usize> {
        let Self::Policy(policy) = self else {
            return None;
        };
        let kind = std::mem::discriminant;
        Policy::ALL
            .iter()
            .position(|other| kind(other) == kind(&policy))
    }
}

impl FromStr for Contender {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim() {
            name if name.eq_ignore_ascii_case("belady") => Ok(Self::Belady),
            name => name.parse().map(Self::Policy).map_err(|error| {
                Error::Setting(match error {
                    ParsePolicyError::Unknown(_) => format!("{error}, belady"),
                    _ => error.to_string(),
                })
            }),
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy(policy) => policy.fmt(f),
            Self::Belady => f.pad("belady"),
        }
    }
}

/// Naysayer's own cache, with one shard so that its capacity and order are exact.
pub(crate) struct Cache(LocalCache<KeyId, ()>);

impl Cache {
    pub(crate) fn new(policy: Policy, capacity: usize, seed: u64) -> Self {
        let builder = LocalCache::builder().policy(policy).seed(seed);
        Self(builder.max_weight(capacity as u64).build_local())
    }

    /// A get, and an insert if it misses. Returns whether it hit.
    #[inline]
    pub(crate) fn request(&mut self, key: KeyId) -> bool {
        let hit = self.0.get(&key).is_some();
        if !hit {
            self.0.insert(key, ());
        }
        hit
    }

    pub(crate) fn holds(&self, key: KeyId) -> bool {
        self.0.contains_key(&key)
    }
}

/// Which requests reach the cache.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Traffic<'a> {
    /// All, with nothing known of which keys exist.
    Unknown,
    All(&'a [Answer]),
    PastFilter(&'a [Answer]),
    /// As in a cache that does not keep absences.
    Present(&'a [Answer]),
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Hits {
    pub(crate) all: u64,
    pub(crate) on_present_keys: u64,
}

/// One pass of a trace through one cache, from cold.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pass<'a> {
    pub(crate) contender: Contender,
    pub(crate) capacity: usize,
    pub(crate) traffic: Traffic<'a>,
    pub(crate) seed: u64,
}

impl Pass<'_> {
    pub(crate) fn run(self, trace: &Trace, progress: &dyn Progress) -> Result<Hits, Error> {
        match (self.contender, NonZero::new(self.capacity)) {
            (Contender::Policy(policy), _) => {
                let mut cache = Cache::new(policy, self.capacity, self.seed);
                self.count(trace, progress, |key| cache.request(key))
            }
            (Contender::Belady, Some(capacity)) => {
                let mut cache = Belady::new(capacity, trace.distinct_keys(), trace.requests());
                self.count(trace, progress, |key| cache.request(key))
            }
            (Contender::Belady, None) => self.count(trace, progress, |_| false),
        }
    }

    fn count(
        self,
        trace: &Trace,
        progress: &dyn Progress,
        mut request: impl FnMut(KeyId) -> bool,
    ) -> Result<Hits, Error> {
        let mut hits = Hits::default();
        trace.for_each_request(progress, |key| {
            let (answer, least) = match self.traffic {
                Traffic::Unknown => (Answer::Present, Answer::Absent),
                Traffic::All(answers) => (answers[key as usize], Answer::Absent),
                Traffic::PastFilter(answers) => (answers[key as usize], Answer::FalsePositive),
                Traffic::Present(answers) => (answers[key as usize], Answer::Present),
            };
            if answer >= least && request(key) {
                hits.all += 1;
                hits.on_present_keys += u64::from(answer == Answer::Present);
            }
        })?;
        Ok(hits)
    }
}
