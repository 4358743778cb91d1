//! A service's start: every core loads the table's keys while a live writer keeps inserting.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::keys::{Keys, Strings, nanos_on_threads, pieces};
use super::peers::Filters;
use crate::measure::interleave;
use crate::report::Report;

const ROWS: usize = 10_000_000;
const WRITER_PAUSE: Duration = Duration::from_micros(100);

pub(super) fn run(report: &mut Report) -> anyhow::Result<()> {
    let threads = thread::available_parallelism()?.get();
    if !report.section(&format!(
        "filter at start-up: 10M 65-byte keys, {threads} loaders, one live writer"
    )) {
        return Ok(());
    }
    let keys = Strings::new(ROWS);
    let Filters {
        mut ours,
        atomic,
        plain,
        ..
    } = Filters::new(ROWS)?;
    let locked = Mutex::new(plain);
    let lock = || locked.lock().expect("no loader panics");
    let [locked, atomic, ours] = interleave(
        3,
        [
            &mut || {
                lock().clear();
                let load = |rows| keys.get(rows).for_each(|key| _ = lock().insert(key));
                seconds_to_load(threads, load, |key| lock().insert(&key))
            },
            &mut || {
                atomic.clear();
                let load = |rows| keys.get(rows).for_each(|key| _ = atomic.insert(key));
                seconds_to_load(threads, load, |key| atomic.insert(&key))
            },
            &mut || {
                ours.clear();
                let load = |rows| {
                    pieces(rows, 1024).for_each(|page| _ = ours.insert_batch(keys.get(page)));
                };
                seconds_to_load(threads, load, |key| ours.insert(&key))
            },
        ],
    );
    report.figure(
        "classic filter behind a mutex (fastbloom)",
        locked * 1e3,
        "ms",
    );
    report.figure("classic atomic filter (fastbloom)", atomic * 1e3, "ms");
    report.figure("naysayer", ours * 1e3, "ms");
    report.figure("against the mutex", locked / ours, "×");
    report.figure("against the atomic filter", atomic / ours, "×");
    Ok(())
}

fn seconds_to_load(
    threads: usize,
    load: impl Fn(Range<usize>) + Sync,
    write: impl Fn(u64) -> bool + Sync,
) -> f64 {
    let loaded = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for key in (0..).take_while(|_| !loaded.load(Relaxed)) {
                write(key);
                thread::sleep(WRITER_PAUSE);
            }
        });
        let nanos = nanos_on_threads(threads, ROWS, load);
        loaded.store(true, Relaxed);
        nanos * ROWS as f64 / 1e9
    })
}
