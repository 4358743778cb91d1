//! What the feeds that read a stream of JSON events share.

pub(crate) mod follow;
pub(crate) mod json;
pub(crate) mod mapping;

use std::time::{Duration, SystemTime};

use naysayer::BoxError;

/// Rows can reach a table with no event, by a backfill for one, and only a scan finds them all.
pub(crate) const RESCAN_INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// How far ahead of this machine's clock a stream's may be. A lease can be too long by as much.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(1);

/// A time by the wall clock, since the Unix epoch. Streams state their progress in it.
pub(crate) type WallTime = Duration;

pub(crate) fn now() -> WallTime {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Refuses a time from the future, which would pass fences that the stream has not reached.
pub(crate) fn check_clock(time: WallTime) -> Result<(), BoxError> {
    match time.saturating_sub(now()) {
        ahead if ahead > CLOCK_TOLERANCE => Err(format!(
            "an event is dated {} s ahead of this machine's clock; synchronise the clocks",
            ahead.as_secs()
        )
        .into()),
        _ => Ok(()),
    }
}
