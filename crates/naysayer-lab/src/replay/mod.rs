//! A trace through every chosen policy at every chosen capacity.

mod advice;
mod belady;
mod capacity;
mod contender;
mod curve;
mod head_start;
mod page;
mod presence;
mod tables;

use std::num::NonZero;

use naysayer_input::Input;

pub use self::capacity::Capacity;
pub use self::contender::Contender;
pub(crate) use self::contender::{Cache, Hits, Pass, Traffic};
pub use self::curve::LruCurve;
use self::presence::FilterFigures;
pub use self::presence::Presence;
use crate::{Error, Origin, Progress, ReadOptions, Trace, parallel};

/// What to replay a trace through.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// None means all.
    pub contenders: Vec<Contender>,
    /// None means several, up to half of the distinct keys.
    pub capacities: Vec<Capacity>,
    /// The memory that an entry is taken to need, with its key, value and bookkeeping.
    pub entry_bytes: NonZero<u64>,
    /// Seeds the caches' hashing and sampling.
    pub seed: u64,
    /// Also finds LRU's hits at every capacity, without a filter.
    pub lru_curve: bool,
}

impl Default for ReplayOptions {
    fn default() -> Self {
        Self {
            contenders: Vec::new(),
            capacities: Vec::new(),
            entry_bytes: const { NonZero::new(256).unwrap() },
            seed: 1,
            lru_curve: false,
        }
    }
}

impl ReplayOptions {
    /// Without repeats, in the order given.
    fn contenders(&self) -> Vec<Contender> {
        let mut distinct = Vec::new();
        for &contender in &self.contenders {
            if !distinct.contains(&contender) {
                distinct.push(contender);
            }
        }
        if distinct.is_empty() {
            Contender::all()
        } else {
            distinct
        }
    }

    /// In entries, without repeats, from the smallest.
    fn capacities(&self, distinct_keys: usize) -> Vec<usize> {
        let resolve = |capacity: &Capacity| capacity.resolve(distinct_keys, self.entry_bytes.get());
        let mut capacities = match self.capacities.as_slice() {
            [] => capacity::defaults(distinct_keys),
            chosen => chosen.iter().map(resolve).collect(),
        };
        capacities.sort_unstable();
        capacities.dedup();
        capacities
    }
}

/// One policy at one capacity.
#[derive(Debug, Clone, Copy)]
pub struct Run {
    contender: Contender,
    capacity: usize,
    /// Behind the filter, if there is one.
    hits: Hits,
    hits_without_filter: Hits,
}

impl Run {
    /// The policy.
    pub fn contender(&self) -> Contender {
        self.contender
    }

    /// The cache's size in entries.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The requests that the cache answered, behind the filter if there is one.
    pub fn hits(&self) -> u64 {
        self.hits.all
    }
}

/// The results of replaying a trace.
#[derive(Debug, Clone)]
pub struct Replay {
    requests: u64,
    distinct_keys: u64,
    entry_bytes: u64,
    contenders: Vec<Contender>,
    runs: Vec<Run>,
    curve: Option<LruCurve>,
    filter: Option<FilterFigures>,
}

enum Job<'a> {
    Curve,
    Pass(Pass<'a>),
}

enum Done {
    Curve(LruCurve),
    Pass(Hits),
}

impl Replay {
    /// Replays `trace` through caches alone, on every core.
    pub fn run(
        trace: &Trace,
        options: &ReplayOptions,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        Self::run_arms(trace, &[Traffic::Unknown], Vec::new(), options, progress)
    }

    /// As [`Trace::read`] and then [`run`](Self::run), but sooner: runs start during the reading.
    pub fn read(
        input: Input,
        reading: &ReadOptions,
        options: &ReplayOptions,
        progress: &dyn Progress,
    ) -> Result<(Self, Origin), Error> {
        let (trace, origin, made) = head_start::read(input, reading, options, progress)?;
        Ok((
            Self::run_arms(&trace, &[Traffic::Unknown], made, options, progress)?,
            origin,
        ))
    }

    /// Replays a trace through each cache twice: alone, and behind the filter. Both keep absences.
    pub fn with_filter(
        presence: &Presence,
        options: &ReplayOptions,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let arms = [
            Traffic::All(&presence.answers),
            Traffic::PastFilter(&presence.answers),
        ];
        Ok(Self {
            filter: Some(presence.figures),
            ..Self::run_arms(presence.trace, &arms, Vec::new(), options, progress)?
        })
    }

    /// Makes the runs that are not among `runs` already, each with a pass for every arm.
    fn run_arms(
        trace: &Trace,
        arms: &[Traffic],
        mut runs: Vec<Run>,
        options: &ReplayOptions,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let contenders = options.contenders();
        let mut cells = Vec::new();
        for capacity in options.capacities(trace.distinct_keys()) {
            cells.extend(contenders.iter().map(|&contender| (contender, capacity)));
        }
        cells.retain(|&cell| runs.iter().all(|run| (run.contender, run.capacity) != cell));
        let seed = options.seed;
        let passes = cells.iter().flat_map(|&(contender, capacity)| {
            arms.iter().map(move |&traffic| {
                Job::Pass(Pass {
                    contender,
                    capacity,
                    traffic,
                    seed,
                })
            })
        });
        let jobs: Vec<Job> = options
            .lru_curve
            .then_some(Job::Curve)
            .into_iter()
            .chain(passes)
            .collect();

        progress.begin("Replaying", Some(trace.requests() * jobs.len() as u64));
        let (mut curve, mut hits) = (None, Vec::new());
        for done in parallel::map(&jobs, |job| match job {
            Job::Curve => LruCurve::within_stage(trace, progress).map(Done::Curve),
            Job::Pass(pass) => pass.run(trace, progress).map(Done::Pass),
        }) {
            match done? {
                Done::Curve(found) => curve = Some(found),
                Done::Pass(found) => hits.push(found),
            }
        }

        for ((contender, capacity), hits) in cells.into_iter().zip(hits.chunks(arms.len())) {
            runs.push(Run {
                contender,
                capacity,
                hits: hits[arms.len() - 1],
                hits_without_filter: hits[0],
            });
        }
        runs.sort_by_key(|run| {
            (
                run.capacity,
                contenders.iter().position(|&one| one == run.contender),
            )
        });
        // Two spellings of one capacity may both have had a head start.
        runs.dedup_by_key(|run| (run.capacity, run.contender));
        Ok(Self {
            requests: trace.requests(),
            distinct_keys: trace.distinct_keys() as u64,
            entry_bytes: options.entry_bytes.get(),
            runs,
            contenders,
            curve,
            filter: None,
        })
    }

    /// By capacity, and within one capacity in the order of the contenders.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub(crate) fn runs_of(&self, contender: Contender) -> impl Iterator<Item = &Run> {
        self.runs
            .iter()
            .filter(move |run| run.contender == contender)
    }

    /// The runs of each capacity.
    fn by_capacity(&self) -> impl Iterator<Item = &[Run]> {
        self.runs.chunks(self.contenders.len())
    }

    fn queries(&self, run: &Run) -> u64 {
        self.requests - self.filter.map_or(0, |filter| filter.filtered()) - run.hits.all
    }

    fn queries_without_filter(&self, run: &Run) -> u64 {
        self.requests - run.hits_without_filter.all
    }

    fn memory(&self, entries: usize) -> u64 {
        self.entry_bytes.saturating_mul(entries as u64)
    }

    pub(crate) fn share(&self, requests: u64) -> f64 {
        requests as f64 / self.requests as f64
    }
}
