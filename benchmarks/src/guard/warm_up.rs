//! What a guard's first scan costs, in time and in memory.

use anyhow::{Context, Result, ensure};
use naysayer::Guard;
use tokio::runtime::Runtime;

use super::database::{Database, KeyKind, Layout, RowKey};
use crate::measure::{PeakGrowth, interleave, time};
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
    let growth = PeakGrowth::start()?;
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
    let growth = growth.bytes()?;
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
