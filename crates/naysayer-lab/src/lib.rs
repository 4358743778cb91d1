//! Replays access traces through the caches and filters that Naysayer ships.
//!
//! This crate is a part of the `naysayer` command. Its items can change in any release.
//!
//! ```
//! use naysayer_lab::{Capacity, Replay, ReplayOptions, Trace};
//!
//! let trace = Trace::from_keys("a b a c a b".split(' '))?;
//! let mut options = ReplayOptions::default();
//! options.contenders = vec!["lru".parse()?, "fifo".parse()?];
//! options.capacities = vec![Capacity::entries(2)];
//!
//! let replay = Replay::run(&trace, &options, &())?;
//! let hits: Vec<u64> = replay.runs().iter().map(|run| run.hits()).collect();
//! assert_eq!(hits, [2, 1]);
//! # Ok::<(), naysayer_lab::Error>(())
//! ```
#![doc(hidden)]

mod error;
mod experiments;
mod formats;
mod key_list;
mod parallel;
mod progress;
mod replay;
mod report;
mod trace;

pub use error::Error;
pub use experiments::{Experiment, LabOptions, Outcome, Workload, Zipf};
pub use formats::{Format, Origin, ReadOptions};
pub use progress::Progress;
pub use replay::{Capacity, Contender, LruCurve, Presence, Replay, ReplayOptions, Run};
pub use report::{Cell, Page, Table};
pub use trace::Trace;
