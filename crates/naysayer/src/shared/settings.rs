//! A guard's settings, once they have been checked.

use std::time::Duration;

use naysayer_cache::Policy;

use crate::generation::{self, EntryCache};

/// What to do with a lookup while the guard holds no lease.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnStale {
    /// Ask the database. That can multiply its load by a hundred.
    #[default]
    Database,
    /// Fail with [`Error::Stale`](crate::Error::Stale), during warm-up too.
    Error,
}

/// See the methods of [`Builder`](crate::Builder).
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) max_lag: Duration,
    pub(crate) rate: f64,
    pub(crate) capacity: Option<u64>,
    pub(crate) cache_size: u64,
    pub(crate) cache_policy: Policy,
    pub(crate) on_stale: OnStale,
    pub(crate) coarse_clock: bool,
    pub(crate) query_timeout: Duration,
    pub(crate) max_queries: u32,
    pub(crate) max_queued: u32,
    pub(crate) audit_interval: Option<Duration>,
    pub(crate) rescan_interval: Option<Duration>,
    pub(crate) snapshot_interval: Duration,
    /// Secret, so that nobody can choose keys that collide. The simulation fixes both seeds.
    pub(crate) cache_seed: u64,
    /// Attached processes can read the seeds that follow from it, so it must say nothing of the other.
    pub(crate) filter_seed: u64,
    pub(crate) allow_relays: bool,
    /// Random, to tell this run from any other.
    pub(crate) stream_id: u64,
    /// How many hashes a relay can fall behind before it has to copy the filter again.
    pub(crate) relay_backlog: usize,
    /// Of hashes or of a copy. A reply to a relay waits behind one such message at most.
    pub(crate) words_per_message: usize,
    /// How long a relay waits for a word from its upstream.
    pub(crate) silence_limit: Duration,
}

impl Settings {
    /// How often a relay asks about the lease, which also shows each side that the other is there.
    pub(crate) fn ask_interval(&self) -> Duration {
        self.max_lag.min(self.silence_limit / 3)
    }

    /// A relay that is silent costs little, so its upstream waits several times as long as it would.
    pub(crate) fn patience_with_relays(&self) -> Duration {
        self.silence_limit * 5
    }

    pub(crate) fn new_cache(&self) -> EntryCache {
        generation::new_cache(self.cache_size, self.cache_policy, self.cache_seed)
    }
}
