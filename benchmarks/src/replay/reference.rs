//! The hits of `naysayer replay` on real traces, beside those that libCacheSim counts.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{not_measured, process};
use crate::report::Bound::AtMost;
use crate::report::Report;

/// The policies that have one right answer.
const EXACT: &str = "lru,fifo,sieve,belady";

pub(super) fn run(report: &mut Report, naysayer: &Path) -> Result<()> {
    let Some(folder) = std::env::var_os("TRACES").map(PathBuf::from) else {
        not_measured(report, "TRACES does not name the folder of reference.tsv");
        return Ok(());
    };
    let reference = fs::read_to_string(folder.join("reference.tsv")).context("reference.tsv")?;
    let mut expected: BTreeMap<&str, Vec<(String, &str, &str)>> = BTreeMap::new();
    for line in reference.lines() {
        if let [trace, _, capacity, source, policy, hits] = line.split('\t').collect::<Vec<_>>()[..]
            && source.starts_with("libcachesim")
            && let Some(policy) = EXACT
                .split(',')
                .find(|name| name.eq_ignore_ascii_case(policy))
        {
            expected
                .entry(trace)
                .or_default()
                .push((policy.to_owned(), capacity, hits));
        }
    }
    anyhow::ensure!(
        !expected.is_empty(),
        "reference.tsv has no rows from libCacheSim"
    );

    let (mut compared, mut wrong) = (0, 0);
    let mut compare = |what: String, ours: Option<&str>, theirs: &str| {
        compared += 1;
        if ours != Some(theirs) {
            wrong += 1;
            println!("  {what}: {ours:?} hits, not {theirs}");
        }
    };
    for (trace, cells) in expected {
        let path = folder.join(format!("{trace}.txt.zst"));
        let capacities: Vec<&str> = cells.iter().map(|cell| cell.1).collect();
        let flags = format!("--policy {EXACT} --capacity {}", capacities.join(","));
        let (runs, curve) = (
            process::replay(naysayer, &path, &flags),
            process::replay(naysayer, &path, "--curve"),
        );
        for (policy, capacity, hits) in cells {
            let run = runs.rows().find(|row| row[..2] == [&policy, capacity]);
            compare(
                format!("{trace}, {policy} at {capacity}"),
                run.map(|row| row[2]),
                hits,
            );
            if policy == "lru" {
                let entries = |text: &str| text.parse::<u64>().ok();
                let step = curve
                    .rows()
                    .take_while(|row| entries(row[1]) <= entries(capacity))
                    .last();
                compare(
                    format!("{trace}, the curve at {capacity}"),
                    step.map(|row| row[2]),
                    hits,
                );
            }
        }
    }
    report.figure(
        "hit counts compared, LRU's curve included",
        compared.into(),
        "",
    );
    report.target("hit counts that differ", wrong.into(), "", AtMost(0.0));
    Ok(())
}
