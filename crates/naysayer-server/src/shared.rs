//! What all connections share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use naysayer::Guard;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::{Limits, ServerConfig};
use crate::password::Password;
use crate::resp::{Code, Pool};

pub(crate) struct Shared {
    /// Sorted by name.
    pub(crate) guards: Vec<Guard>,
    pub(crate) password: Option<Password>,
    pub(crate) limits: Limits,
    pub(crate) address: SocketAddr,
    pub(crate) started: Instant,
    /// A permit for each connection that may still be opened.
    pub(crate) places: Arc<Semaphore>,
    pub(crate) buffers: Arc<Pool>,
    pub(crate) counters: Counters,
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

impl Shared {
    pub(crate) fn new(config: &ServerConfig, address: SocketAddr, mut guards: Vec<Guard>) -> Self {
        guards.sort_by(|a, b| a.name().cmp(b.name()));
        Self {
            guards,
            password: (config.password.as_ref()).map(|secret| Password::new(secret.expose())),
            limits: config.limits.clone(),
            address,
            started: Instant::now(),
            places: Arc::new(Semaphore::new(config.limits.max_connections)),
            buffers: Arc::new(Pool::new(config.limits.shared_buffer_size)),
            counters: Counters::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    pub(crate) fn guard(&self, name: &[u8]) -> Option<&Guard> {
        let found = (self.guards).binary_search_by(|guard| guard.name().as_bytes().cmp(name));
        found.ok().map(|index| &self.guards[index])
    }

    pub(crate) fn connections(&self) -> usize {
        self.limits.max_connections - self.places.available_permits()
    }
}

/// Totals since the server started. A command that succeeds touches none of them.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) accepted: AtomicU64,
    errors: [AtomicU64; Code::ALL.len()],
    dropped: Mutex<BTreeMap<&'static str, u64>>,
}

impl Counters {
    pub(crate) fn count_error(&self, code: Code) {
        self.errors[code as usize].fetch_add(1, Relaxed);
    }

    /// Error replies, by prefix.
    pub(crate) fn errors(&self) -> impl Iterator<Item = (&'static str, u64)> {
        (Code::ALL.iter()).map(|&code| (code.prefix(), self.errors[code as usize].load(Relaxed)))
    }

    /// Returns the new count for this reason.
    pub(crate) fn count_dropped(&self, reason: &'static str) -> u64 {
        let mut dropped = self.dropped.lock();
        let count = dropped.entry(reason).or_default();
        *count += 1;
        *count
    }

    /// Connections that the server closed, by reason.
    pub(crate) fn dropped(&self) -> BTreeMap<&'static str, u64> {
        self.dropped.lock().clone()
    }
}
