//! Five experiments on generated workloads.

mod absent;
mod eviction;
mod independent;
mod rates;
mod scan;
mod sizing;
mod workload;
mod zipf;

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

pub use self::workload::Workload;
pub use self::zipf::Zipf;
use crate::report::{Block, Chart, Section};
use crate::{Cell, Error, Page, Progress, Table};

/// The size, skew and seed of the workloads.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LabOptions {
    /// The keys that exist.
    pub keys: u64,
    /// The length of each workload.
    pub requests: u64,
    /// Zipf's exponent: 0 is uniform, and the higher it is the hotter the hottest keys are.
    pub skew: f64,
    /// The share of requests that are for absent keys, in [`Experiment::Absent`].
    pub absent_share: f64,
    /// The keys of the filter in [`Experiment::Sizing`].
    pub sizing_keys: u64,
    /// The false-positive rate to ask of filters.
    pub rate: f64,
    /// The same seed gives the same figures.
    pub seed: u64,
}

impl Default for LabOptions {
    fn default() -> Self {
        Self {
            keys: 100_000,
            requests: 1_000_000,
            skew: 0.9,
            absent_share: 0.9,
            sizing_keys: 1_000,
            rate: 0.01,
            seed: 1,
        }
    }
}

impl LabOptions {
    /// Says which setting, if any, is out of range.
    pub fn check(&self) -> Result<(), Error> {
        fn within<T: PartialOrd + fmt::Display>(
            what: &str,
            value: T,
            range: RangeInclusive<T>,
        ) -> Result<(), Error> {
            if range.contains(&value) {
                return Ok(());
            }
            let (least, most) = range.into_inner();
            Err(Error::Setting(format!(
                "{what} must be from {least} to {most}, not {value}"
            )))
        }
        within("the number of keys", self.keys, 100..=100_000_000)?;
        within("the number of requests", self.requests, 100..=1_000_000_000)?;
        within("the skew", self.skew, 0.0..=5.0)?;
        within("the share of absent requests", self.absent_share, 0.0..=1.0)?;
        within(
            "the number of keys to size for",
            self.sizing_keys,
            1..=10_000_000,
        )?;
        within("the rate", self.rate, 1e-9..=0.5)
    }

    /// The capacity of the cache, where an experiment has only one.
    fn capacity(&self) -> usize {
        (self.keys / 10) as usize
    }
}

/// One question about caches or filters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Experiment {
    /// LRU against FIFO and sampled LRU, by capacity.
    Eviction = 1,
    /// The hot keys that each policy loses to a scan.
    Scan,
    /// A filter's bits and hashes from the formula, and its rate as the hashes vary.
    Sizing,
    /// Measured false-positive rates against the formula.
    Rates,
    /// A filter in front of an LRU, when most requests are for absent keys.
    Absent,
}

impl Experiment {
    /// In the order of their numbers.
    pub const ALL: [Self; 5] = [
        Self::Eviction,
        Self::Scan,
        Self::Sizing,
        Self::Rates,
        Self::Absent,
    ];

    /// Its number and title.
    pub fn heading(self) -> String {
        let title = match self {
            Self::Eviction => "LRU, FIFO and sampled LRU",
            Self::Scan => "A one-pass scan",
            Self::Sizing => "Sizing a filter",
            Self::Rates => "The measured false-positive rate",
            Self::Absent => "A filter in front of a cache",
        };
        format!("{}. {title}", self as u8)
    }

    /// Runs it, on every core.
    pub fn run(self, options: &LabOptions, progress: &dyn Progress) -> Result<Outcome, Error> {
        options.check()?;
        match self {
            Self::Eviction => eviction::run(options, progress),
            Self::Scan => scan::run(options, progress),
            Self::Sizing => sizing::run(options, progress),
            Self::Rates => rates::run(options, progress),
            Self::Absent => absent::run(options, progress),
        }
    }
}

impl fmt::Display for Experiment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Eviction => "eviction",
            Self::Scan => "scan",
            Self::Sizing => "sizing",
            Self::Rates => "rates",
            Self::Absent => "absent",
        })
    }
}

impl FromStr for Experiment {
    type Err = Error;

    /// Takes a name or a number.
    fn from_str(text: &str) -> Result<Self, Error> {
        let is_meant = |one: &Self| one.to_string() == text || text.parse() == Ok(*one as u8);
        Self::ALL.into_iter().find(is_meant).ok_or_else(|| {
            let names = Self::ALL.map(|one| one.to_string()).join(", ");
            Error::Setting(format!(
                "the experiments are {names}, or 1 to {}",
                Self::ALL.len()
            ))
        })
    }
}

/// What an experiment found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// The experiment.
    pub experiment: Experiment,
    /// What was run.
    pub setup: String,
    /// The figures.
    pub table: Table,
    /// What they show.
    pub finding: String,
    headline: (Cell, String),
    charts: Vec<Chart>,
}

impl Outcome {
    /// The rows of several experiments in one table, whose first column names the experiment.
    pub fn joint_table(outcomes: &[Self]) -> Table {
        Table::from_rows(outcomes.iter().flat_map(|outcome| {
            let name = || std::iter::once(("experiment", Cell::text(outcome.experiment)));
            outcome.table.named_rows().map(move |row| name().chain(row))
        }))
    }

    /// The report of several experiments that were run with `options`.
    pub fn page(outcomes: &[Self], options: &LabOptions) -> Page {
        let section = |outcome: &Self| {
            let mut blocks = vec![
                Block::Finding(outcome.finding.clone()),
                Block::Note(outcome.setup.clone()),
            ];
            blocks.extend(outcome.charts.iter().cloned().map(Block::Chart));
            blocks.push(Block::Table(outcome.table.clone()));
            Section::new(outcome.experiment.heading(), blocks)
        };
        Page {
            command: "naysayer lab",
            title: "What caches and filters do".into(),
            subtitle: format!(
                "Generated workloads of {} requests over {} keys, with skew {} and seed {}.",
                Cell::Count(options.requests),
                Cell::Count(options.keys),
                options.skew,
                options.seed,
            ),
            headlines: outcomes
                .iter()
                .map(|outcome| outcome.headline.clone())
                .collect(),
            sections: outcomes.iter().map(section).collect(),
        }
    }
}
