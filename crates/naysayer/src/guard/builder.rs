//! A guard's settings.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
#[cfg(unix)]
use std::sync::Arc;
use std::time::Duration;

#[cfg(unix)]
use naysayer_attach::internal::Folder;
use naysayer_cache::Policy;
use naysayer_filter::Plan;

use crate::StartError;
use crate::shared::{OnStale, Settings};
use crate::snapshot::Directory;

/// Configures a [`Guard`](super::Guard).
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) settings: Settings,
    pub(super) state_directory: Option<PathBuf>,
    #[cfg(unix)]
    pub(super) shared_folder: Option<Arc<Folder>>,
}

/// Far above any use, and far below where adding to the clock overflows.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

impl Builder {
    pub(super) fn new(name: String) -> Self {
        Self {
            settings: Settings {
                name,
                max_lag: Duration::from_secs(2),
                rate: 0.01,
                capacity: None,
                cache_size: 64 << 20,
                cache_policy: Policy::default(),
                on_stale: OnStale::default(),
                coarse_clock: false,
                query_timeout: Duration::from_secs(5),
                max_queries: 16,
                max_queued: 8192,
                audit_interval: Some(Duration::from_secs(1)),
                rescan_interval: None,
                snapshot_interval: Duration::from_secs(300),
                cache_seed: RandomState::new().hash_one("cache"),
                filter_seed: RandomState::new().hash_one("filter"),
                allow_relays: false,
                stream_id: RandomState::new().hash_one("stream"),
                relay_backlog: 1 << 20,
                words_per_message: 32 << 10,
                silence_limit: Duration::from_secs(3),
            },
            state_directory: None,
            #[cfg(unix)]
            shared_folder: None,
        }
    }

    /// How stale an answer may be. The default is 2 s, and the least is 10 ms.
    pub fn max_lag(mut self, max_lag: Duration) -> Self {
        self.settings.max_lag = max_lag;
        self
    }

    /// The filter's false-positive rate. The default is 0.01.
    pub fn rate(mut self, rate: f64) -> Self {
        self.settings.rate = rate;
        self
    }

    /// Sizes the first filter for this many keys, instead of for a quarter more than the source's
    /// estimate. A table that outgrows it still gets a larger one, and none gets a smaller.
    pub fn capacity(mut self, keys: u64) -> Self {
        self.settings.capacity = Some(keys);
        self
    }

    /// The cache's memory in bytes, bookkeeping included. The default is 64 MiB.
    pub fn cache_size(mut self, bytes: u64) -> Self {
        self.settings.cache_size = bytes;
        self
    }

    /// The cache's eviction policy.
    pub fn cache_policy(mut self, policy: Policy) -> Self {
        self.settings.cache_policy = policy;
        self
    }

    /// What to do with lookups while there is no lease.
    pub fn on_stale(mut self, on_stale: OnStale) -> Self {
        self.settings.on_stale = on_stale;
        self
    }

    /// Lets the calls for one key check the lease on Linux's coarse clocks, which makes them faster.
    /// It is off by default.
    ///
    /// Those clocks move only at the kernel's tick. So when a virtual machine wakes from a pause,
    /// a lease that has run out can still answer "absent" for a few milliseconds.
    pub fn coarse_clock(mut self, coarse: bool) -> Self {
        self.settings.coarse_clock = coarse;
        self
    }

    /// How long a query may take, its time in the queue included. The default is 5 s.
    pub fn query_timeout(mut self, timeout: Duration) -> Self {
        self.settings.query_timeout = timeout;
        self
    }

    /// How many queries may run at once. The default is 16.
    pub fn max_queries(mut self, queries: u32) -> Self {
        self.settings.max_queries = queries;
        self
    }

    /// How many more may wait, before lookups fail with [`Error::Busy`](crate::Error::Busy). The
    /// default is 8,192.
    pub fn max_queued(mut self, queries: u32) -> Self {
        self.settings.max_queued = queries;
        self
    }

    /// How often the audit puts a few "absent" answers to the database, in one query. The default is
    /// every second, and `None` turns it off.
    pub fn audit_interval(mut self, interval: Option<Duration>) -> Self {
        self.settings.audit_interval = interval;
        self
    }

    /// Rebuilds the filter this long after each scan, however full it is. The default is the feed's.
    pub fn rescan_interval(mut self, interval: Duration) -> Self {
        self.settings.rescan_interval = Some(interval);
        self
    }

    /// Keeps snapshots of the filter here, so that a restart needs no scan. The directory is created
    /// if need be, and is locked: each guard needs its own.
    pub fn state_directory(mut self, path: impl Into<PathBuf>) -> Self {
        self.state_directory = Some(path.into());
        self
    }

    /// How often a snapshot is written, besides after a scan and at shutdown. The default is 5 min.
    pub fn snapshot_interval(mut self, interval: Duration) -> Self {
        self.settings.snapshot_interval = interval;
        self
    }

    /// Keeps the filter and its lease in this folder, for attached processes.
    #[cfg(unix)]
    #[doc(hidden)] // For the server, which owns the folder and its sockets.
    pub fn share(mut self, folder: Arc<Folder>) -> Self {
        self.shared_folder = Some(folder);
        self
    }

    /// Lets relays copy the filter and follow it.
    #[doc(hidden)] // For the server.
    pub fn allow_relays(mut self, allowed: bool) -> Self {
        self.settings.allow_relays = allowed;
        self
    }

    /// Checks the settings without starting anything.
    ///
    /// # Errors
    ///
    /// If one is outside its range.
    pub fn check(&self) -> Result<(), StartError> {
        let settings = &self.settings;
        let require = |holds: bool, rule: &str| {
            (holds.then_some(())).ok_or_else(|| StartError::Setting(rule.into()))
        };
        let from_millis =
            |least, duration| (Duration::from_millis(least)..=LONGEST).contains(&duration);
        require(
            from_millis(10, settings.max_lag),
            "max_lag must be between 10 ms and 10 years",
        )?;
        require(
            from_millis(1, settings.query_timeout),
            "query_timeout must be between 1 ms and 10 years",
        )?;
        let snapshots = Some(settings.snapshot_interval);
        let intervals = [snapshots, settings.audit_interval, settings.rescan_interval];
        require(
            (intervals.into_iter().flatten()).all(|interval| from_millis(1, interval)),
            "the snapshot, audit and rescan intervals must be between 1 ms and 10 years",
        )?;
        require(
            (1..=1 << 20).contains(&settings.max_queries),
            "max_queries must be between 1 and 1048576",
        )?;
        Plan::new(settings.capacity.unwrap_or(1), settings.rate)?;
        Ok(())
    }

    /// Creates the state directory, if there is one, and checks that a start could lock and write it.
    ///
    /// # Errors
    ///
    /// If it could not.
    #[doc(hidden)] // For the server, which checks everything before it changes a database.
    pub fn prepare_state_directory(&self) -> Result<(), StartError> {
        (self.state_directory.iter()).try_for_each(|path| Directory::lock(path).map(drop))
    }
}
