//! What every shard of a cache has in common.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::removal::{Listener, Removals};
use crate::store::{Deadline, NEVER};

type PerEntry<K, V, T> = dyn Fn(&K, &V) -> T + Send + Sync;

/// The caller's rules for weighing, expiring and reporting entries.
pub(crate) struct Settings<K, V> {
    pub(crate) weigher: Option<Box<PerEntry<K, V, u64>>>,
    pub(crate) listener: Option<Box<Listener<K, V>>>,
    pub(crate) time_to_live: Option<Duration>,
    pub(crate) time_to_idle: Option<Duration>,
    pub(crate) expire_after: Option<Box<PerEntry<K, V, Option<Duration>>>>,
    pub(crate) clock: Box<dyn Fn() -> Duration + Send + Sync>,
}

impl<K, V> Settings<K, V> {
    pub(crate) fn new() -> Self {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        Self {
            weigher: None,
            listener: None,
            time_to_live: None,
            time_to_idle: None,
            expire_after: None,
            clock: Box::new(|| ORIGIN.elapsed()),
        }
    }

    /// At least 1, so that a bound on weight also bounds the number of entries.
    #[inline]
    pub(crate) fn weigh(&self, key: &K, value: &V) -> u64 {
        self.weigher
            .as_ref()
            .map_or(1, |weigher| weigher(key, value).max(1))
    }

    pub(crate) fn expires(&self) -> bool {
        self.time_to_live.is_some() || self.time_to_idle.is_some() || self.expire_after.is_some()
    }

    /// The time in nanoseconds. It stops just short of [`NEVER`].
    pub(crate) fn now(&self) -> u64 {
        nanos((self.clock)()).min(NEVER - 1)
    }

    /// When an entry written at `now` expires. `lifetime` overrides the cache's own rules.
    pub(crate) fn deadline(
        &self,
        key: &K,
        value: &V,
        lifetime: Option<Duration>,
        now: u64,
    ) -> Deadline {
        let lifetime = lifetime
            .or_else(|| self.expire_after.as_ref()?(key, value))
            .or(self.time_to_live);
        Deadline {
            live_until: after(now, lifetime),
            idle_until: self.idle_until(now),
        }
    }

    pub(crate) fn idle_until(&self, now: u64) -> u64 {
        after(now, self.time_to_idle)
    }

    #[inline]
    pub(crate) fn report(&self, removals: &Removals<K, V>) {
        removals.report(self.listener.as_deref());
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

fn after(now: u64, span: Option<Duration>) -> u64 {
    span.map_or(NEVER, |span| now.saturating_add(nanos(span)))
}
