//! Stands in for the system's clock in this crate's tests.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

thread_local! {
    static ORIGIN: Instant = Instant::now();
    static SUSPENDED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Tokio's virtual time, plus the time spent suspended, during which no timer advances.
pub(crate) fn elapsed() -> Duration {
    Duration::from_secs(3600) + ORIGIN.with(Instant::elapsed) + SUSPENDED.get()
}
