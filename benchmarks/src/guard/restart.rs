//! What a snapshot saves, and what writing one or rebuilding costs the lookups meanwhile.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, anyhow, ensure};
use naysayer::{Builder, Guard};
use tokio::runtime::Runtime;

use super::database::{Database, KeyKind, Layout, RowKey};
use crate::measure::{interleave, time};
use crate::report::{Bound, Report};

const ROWS: u64 = 20_000_000;
/// Shorter than a scan, so that a rebuild is under way throughout.
const SAMPLE_TIME: Duration = Duration::from_millis(500);

pub(crate) fn run(report: &mut Report) -> Result<()> {
    if !report.section("Restart, 20M SQLite rows keyed by two integers") {
        return Ok(());
    }
    let runtime = Runtime::new()?;
    let database = Database::create(KeyKind::Integers, Layout::WithoutRowid, ROWS)?;
    let state = database.folder.path().join("state");
    let with_state = Guard::builder("blocks").state_directory(&state);
    let start = |builder: &Builder| {
        let guard = runtime.block_on(database.warm_guard(builder.clone()));
        guard.expect("the guard starts")
    };
    runtime.block_on(start(&with_state).shut_down());

    let time_to_lease = |builder: &Builder, scans| {
        let began = Instant::now();
        let guard = start(builder);
        let took = began.elapsed();
        runtime.block_on(guard.shut_down());
        assert_eq!(guard.status().counters.scans, scans);
        took.as_secs_f64() * 1e3
    };
    let read_file = || fs::read(state.join("snapshot")).expect("the snapshot was written");
    let [scan, restart, read] = interleave(
        5,
        [
            &mut || time_to_lease(&Guard::builder("blocks"), 1),
            &mut || time_to_lease(&with_state, 0),
            &mut || time(read_file).as_secs_f64() * 1e3,
        ],
    );
    report.figure("fresh after a scan", scan, "ms");
    report.figure(
        "fresh after loading the snapshot and resuming",
        restart,
        "ms",
    );
    report.figure("reading the snapshot's file", read, "ms");
    report.target("scan / restart", scan / restart, "×", Bound::AtLeast(20.0));
    report.target(
        "the whole restart / reading the file",
        restart / read,
        "×",
        Bound::AtMost(3.0),
    );

    let sample = |builder: &Builder, rebuild: bool| {
        let guard = start(builder);
        if rebuild {
            guard.rebuild();
            while guard
                .status()
                .build
                .is_none_or(|build| build.scanned_rows == 0)
            {
                thread::yield_now();
            }
        }
        let p99 = runtime.block_on(p99_of_absent_lookups(&guard));
        let status = guard.status();
        assert_eq!(status.build.is_some(), rebuild);
        runtime.block_on(guard.shut_down());
        (p99.expect("lookups succeed"), status.counters.snapshots)
    };
    let always_saving = with_state
        .clone()
        .snapshot_interval(Duration::from_millis(1));
    let [normal, saving, rebuilding] = while_writing(&database, || {
        let mut saving = || {
            let (p99, snapshots) = sample(&always_saving, false);
            assert!(snapshots > 0);
            p99
        };
        let (mut normal, mut rebuilding) = (
            || sample(&with_state, false).0,
            || sample(&with_state, true).0,
        );
        interleave(7, [&mut normal, &mut saving, &mut rebuilding])
    })?;
    report.figure("p99 of absent lookups", normal, "ns");
    report.target(
        "while snapshots are written / normal",
        saving / normal,
        "×",
        Bound::AtMost(2.0),
    );
    report.target(
        "during a rebuild / normal",
        rebuilding / normal,
        "×",
        Bound::AtMost(2.0),
    );
    Ok(())
}

async fn p99_of_absent_lookups(guard: &Guard) -> Result<f64> {
    let (began, mut times) = (Instant::now(), Vec::with_capacity(1 << 22));
    while began.elapsed() < SAMPLE_TIME {
        let key = RowKey(KeyKind::Integers, ROWS + fastrand::u64(..1 << 40));
        let asked = Instant::now();
        let exists = black_box(guard.exists(key).await?);
        times.push(asked.elapsed());
        ensure!(!exists);
    }
    let rank = times.len() * 99 / 100;
    Ok(times.select_nth_unstable(rank).1.as_nanos() as f64)
}

/// Keeps the feed's position moving, without which there would be nothing to save.
fn while_writing<T>(database: &Database, work: impl FnOnce() -> T) -> Result<T> {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let connection = database.connect()?;
            while !stop.load(Relaxed) {
                connection.execute("REPLACE INTO blocks VALUES (0, 0)", [])?;
                thread::sleep(Duration::from_millis(10));
            }
            anyhow::Ok(())
        });
        let stop = StopOnDrop(&stop);
        let result = work();
        drop(stop);
        writer
            .join()
            .map_err(|_| anyhow!("the writer panicked"))??;
        Ok(result)
    })
}
