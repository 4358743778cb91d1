//! What a guard's first scan costs, in time and in memory.

use std::fs;

use anyhow::{Context, Result, ensure};
use naysayer::Guard;
use tokio::runtime::Runtime;

use super::database::{Database, KeyKind, Layout, RowKey};
use crate::measure::{interleave, time};
use crate::report::{Bound, Report};

const ROWS: u64 = 10_000_000;
const MIB: f64 = (1 << 20) as f64;

pub(super) fn run(report: &mut Report, runtime: &Runtime) -> Result<()> {
    let kinds = [KeyKind::Integers, KeyKind::Text];
    let tables =
        [Layout::Rowid, Layout::WithoutRowid].map(|layout| kinds.map(|kind| (kind, layout)));
    for &(kind, layout) in tables.as_flattened() {
        let (key, clause) = (kind.name(), layout.clause());
        if !report.section(&format!(
            "Guard warm-up, 10M SQLite rows{clause} keyed by {key}"
        )) {
            continue;
        }
        let database = Database::create(kind, layout, ROWS)?;
        runtime.block_on(memory(report, &database, kind))?;

        let warm = || runtime.block_on(database.warm_guard(Guard::builder("blocks")));
        let [bare, guard] = interleave(
            5,
            [
                &mut || time(|| database.bare_scan().expect("it was just read")).as_secs_f64(),
                &mut || time(|| warm().expect("it warmed up before")).as_secs_f64(),
            ],
        );
        report.figure("a bare loop over the key columns", bare, "s");
        report.figure("from opening the database to the first lease", guard, "s");
        report.target("guard / bare loop", guard / bare, "×", Bound::AtMost(1.3));
    }
    Ok(())
}

/// The process's peak growth through warm-up, and through lookups that overflow the cache.
async fn memory(report: &mut Report, database: &Database, kind: KeyKind) -> Result<()> {
    release_freed_memory();
    fs::write("/proc/self/clear_refs", "5").context("measuring memory needs Linux")?;
    let before = process_memory("VmRSS:")?;
    let guard = database.warm_guard(Guard::builder("blocks")).await?;
    let mut keys = guard.batch();
    for first in (0..1_000_000).step_by(500) {
        keys.clear();
        (first..first + 500).try_for_each(|row| keys.push(RowKey(kind, row)))?;
        ensure!(
            guard
                .get_many(&keys)
                .await
                .into_vec()?
                .iter()
                .all(Option::is_some)
        );
    }
    let status = guard.status();
    ensure!(
        status.cache_bytes > status.cache_budget / 10 * 9,
        "the cache did not fill"
    );
    let budget = (status.filter.context("no filter")?.bytes + status.cache_budget) as f64;
    let growth = process_memory("VmHWM:")? - before;
    report.figure("filter + cache budget", budget / MIB, "MiB");
    let beyond = (growth - budget) / MIB;
    report.target(
        "peak growth beyond that, with the cache full",
        beyond,
        "MiB",
        Bound::AtMost(64.0),
    );
    Ok(())
}

/// Otherwise the guard would grow into what earlier sections freed, and seem to take nothing.
fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "only glibc can do this")]
    // SAFETY: `malloc_trim` has no preconditions, and touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn process_memory(field: &str) -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(value.context("no such field")?.trim().parse::<f64>()? * 1024.0)
}
