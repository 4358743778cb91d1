//! How far the topic's producer has got. Reaching the end of the topic says nothing about that.

use std::time::Duration;

use naysayer::BoxError;
use tokio::time::Instant;

use crate::events::{WallTime, check_clock};

pub(super) struct Heartbeats {
    /// The newest time on each partition of the table's topic, or just one for a topic of their own.
    newest: Vec<WallTime>,
    vouched: WallTime,
    advanced_at: Instant,
    /// Why the last heartbeat did not count.
    refusal: Option<BoxError>,
}

impl Heartbeats {
    /// With no lanes, the producer is taken to be up to date.
    pub(super) fn new(lanes: usize) -> Self {
        Self {
            newest: vec![Duration::ZERO; lanes],
            vouched: if lanes == 0 {
                Duration::MAX
            } else {
                Duration::ZERO
            },
            advanced_at: Instant::now(),
            refusal: None,
        }
    }

    /// All that was committed before this time has been sent to the topic.
    pub(super) fn vouched(&self) -> WallTime {
        self.vouched
    }

    /// A time in the future is passed over. An error would meet the same message on every connection.
    pub(super) fn hear(&mut self, lane: usize, time: WallTime) {
        self.refusal = check_clock(time).err();
        if self.refusal.is_some() {
            return;
        }
        let before = self.newest[lane];
        self.newest[lane] = before.max(time);
        if before == self.vouched {
            self.vouched = self.newest.iter().copied().min().unwrap_or(before);
        }
        if self.vouched > before {
            self.advanced_at = Instant::now();
        }
    }

    pub(super) fn check_alive(&self, patience: Duration) -> Result<(), BoxError> {
        if self.newest.is_empty() || self.advanced_at.elapsed() < patience {
            return Ok(());
        }
        if let Some(refusal) = &self.refusal {
            return Err(format!("no usable heartbeat for {patience:?}: {refusal}").into());
        }
        let place = if self.newest.len() > 1 {
            " on some partition"
        } else {
            ""
        };
        Err(format!(
            "no new heartbeat{place} for {patience:?}; the topic's producer may have stopped"
        )
        .into())
    }
}
