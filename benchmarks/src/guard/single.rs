//! One key a call, which is what applications ask most.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use naysayer::feed::AppFeed;
use naysayer::key::{KeyFormat, KeyType};
use naysayer::source::{Description, Load, Scan, ScanComplete};
use naysayer::{BoxError, Guard, Row, Source, async_trait};
use naysayer_filter::Filter;
use tokio::runtime::Runtime;

use crate::measure::{interleave, nanos_each};
use crate::report::{Bound, Report};

/// Enough that a large filter's lines are not in the processor's caches by the next turn.
const LOOKUPS: i64 = 1 << 22;
const HOT_ROWS: i64 = 10_000;

fn key(row: i64) -> (i64, i64) {
    (row / 8, row)
}

/// The bare filter gets the bytes that the guard hashes.
fn joined((first, second): (i64, i64)) -> [u8; 16] {
    (u128::from(second as u64) << 64 | u128::from(first as u64)).to_le_bytes()
}

/// The keys of this many rows.
struct Blocks(i64);

#[async_trait]
impl Source for Blocks {
    async fn describe(&self) -> Result<Description, BoxError> {
        let columns = ["blocker", "blocked"].map(|name| (name, KeyType::Integer));
        Ok(Description::new(KeyFormat::new(columns)))
    }

    async fn load(&self, load: Load) -> Result<Vec<Option<Row>>, BoxError> {
        let rows = load.keys().iter().map(|key| key.integer(1));
        Ok(rows
            .map(|row| (row < Some(self.0)).then(Row::default))
            .collect())
    }

    async fn scan(&self, scan: Scan) -> Result<ScanComplete, BoxError> {
        scan.sink().add_all((0..self.0).map(key))?;
        Ok(scan.complete())
    }

    async fn estimate_rows(&self) -> Result<Option<u64>, BoxError> {
        Ok(Some(self.0 as u64))
    }
}

pub(super) fn run(report: &mut Report, runtime: &Runtime) -> Result<()> {
    for millions in [1, 100] {
        for (clock, coarse) in [("default", false), ("coarse", true)] {
            if report.section(&format!(
                "Guard, one key a call, {millions}M rows keyed by two integers, {clock} clock"
            )) {
                compare(report, runtime, millions * 1_000_000, coarse)?;
            }
        }
    }
    Ok(())
}

fn compare(report: &mut Report, runtime: &Runtime, rows: i64, coarse: bool) -> Result<()> {
    // Under this feed, cached answers last for `max_lag`.
    let builder = Guard::builder("blocks")
        .max_lag(Duration::from_secs(3600))
        .coarse_clock(coarse);
    let guard = runtime.block_on(builder.start(Blocks(rows), AppFeed::new()))?;
    runtime.block_on(guard.warmed_up());
    let mut filter = Filter::new(guard.status().filter.context("no filter")?.capacity, 0.01)?;
    filter.extend((0..rows).map(|row| joined(key(row))));

    let absent: Vec<_> = (rows..rows + LOOKUPS).map(key).collect();
    let hot: Vec<_> = (0..LOOKUPS).map(|turn| key(turn % HOT_ROWS)).collect();
    let exists = async |keys: &[(i64, i64)]| {
        let mut found = 0;
        for key in keys {
            found += usize::from(guard.exists(key).await?);
        }
        anyhow::Ok(found)
    };
    // This also caches the false positives, so that no contender waits for a load.
    ensure!(runtime.block_on(exists(&absent))? == 0 && guard.may_exist(key(rows - 1))?);
    ensure!(runtime.block_on(exists(&hot))? == hot.len());

    let count = |asks: &dyn Fn() -> usize| nanos_each(absent.len(), || black_box(asks()));
    let bare = || {
        absent
            .iter()
            .filter(|key| filter.contains(&joined(**key)))
            .count()
    };
    let may_exist = || {
        absent
            .iter()
            .filter(|key| matches!(guard.may_exist(key), Ok(true)))
            .count()
    };
    let await_each = |keys: &[_]| nanos_each(keys.len(), || runtime.block_on(exists(keys)));
    let [bare, may_exist, exists] = interleave(
        11,
        [&mut || count(&bare), &mut || count(&may_exist), &mut || {
            await_each(&absent)
        }],
    );
    let [cached] = interleave(3, [&mut || await_each(&hot)]);
    report.figure("bare filter", bare, "ns");
    for (name, nanos) in [("may_exist", may_exist), ("exists", exists)] {
        report.figure(name, nanos, "ns");
        report.target(
            &format!("{name} / bare filter"),
            nanos / bare,
            "×",
            Bound::AtMost(3.0),
        );
    }
    report.figure("exists of a key that is cached", cached, "ns");
    Ok(())
}
