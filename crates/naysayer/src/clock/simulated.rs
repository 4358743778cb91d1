//! Stands in for the system's clock in this crate's tests.

use std::cell::Cell;
use std::time::Duration;

#[cfg(unix)]
use naysayer_attach::internal::{Clock, Moment};
use tokio::time::Instant;

thread_local! {
    static ORIGIN: Cell<Instant> = Cell::new(Instant::now());
    static DRIFT: Cell<Drift> = const { Cell::new(Drift::NONE) };
    static SET_BACK: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static SUSPENDED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static PAUSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// The last pause, and when it ended. The coarse clocks miss it until time goes on.
    static UNTICKED: Cell<Option<(Duration, Instant)>> = const { Cell::new(None) };
}

/// Tokio's virtual time, plus the time spent suspended or paused.
pub(crate) fn elapsed() -> Duration {
    let Drift { uptime, rate } = DRIFT.get();
    uptime + ORIGIN.get().elapsed().mul_f64(rate) + SUSPENDED.get() + PAUSED.get()
}

/// How one host's clock differs from true time.
#[derive(Clone, Copy)]
pub(crate) struct Drift {
    /// What it shows when the run begins.
    pub(crate) uptime: Duration,
    pub(crate) rate: f64,
}

impl Drift {
    pub(crate) const NONE: Self = Self {
        uptime: Duration::from_secs(3600),
        rate: 1.0,
    };

    pub(crate) fn call<T>(self, work: impl FnOnce() -> T) -> T {
        let outer = DRIFT.replace(self);
        let result = work();
        DRIFT.set(outer);
        result
    }

    pub(crate) async fn run<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|cx| self.call(|| work.as_mut().poll(cx))).await
    }
}

/// Makes a run's readings independent of the runs before it.
pub(crate) fn reset() {
    ORIGIN.set(Instant::now());
    SUSPENDED.set(Duration::ZERO);
    PAUSED.set(Duration::ZERO);
    UNTICKED.set(None);
    SET_BACK.set(Duration::ZERO);
    DRIFT.set(Drift::NONE);
}

/// Lets time pass in which no task runs and no timer advances, as in a suspended machine.
pub(crate) fn suspend(duration: Duration) {
    SUSPENDED.set(SUSPENDED.get() + duration);
}

/// Like [`suspend`], in a virtual machine whose kernel is not told. Every precise clock counts it.
pub(crate) fn pause(duration: Duration) {
    PAUSED.set(PAUSED.get() + duration);
    UNTICKED.set(Some((duration, Instant::now())));
}

/// Sets back the wall clock that leases are checked against.
pub(crate) fn set_wall_clock_back(duration: Duration) {
    SET_BACK.set(SET_BACK.get() + duration);
}

/// The monotonic clock and the wall clock. The coarse ones tick every 10 ms.
pub(crate) struct HostClock;

#[cfg(unix)]
impl Clock for HostClock {
    fn precise(&self) -> Moment {
        Moment {
            monotonic: (elapsed() - SUSPENDED.get()).as_nanos() as u64,
            wall: (elapsed() - SET_BACK.get()).as_nanos() as u64,
        }
    }

    fn coarse(&self) -> Moment {
        let Moment { monotonic, wall } = self.precise();
        let missed = match UNTICKED.get() {
            Some((pause, end)) if end == Instant::now() => pause.as_nanos() as u64,
            _ => 0,
        };
        let since_tick = missed + (monotonic - missed) % 10_000_000;
        Moment {
            monotonic: monotonic - since_tick,
            wall: wall - since_tick,
        }
    }
}
