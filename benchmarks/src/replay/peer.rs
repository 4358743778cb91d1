//! LRU over a text trace, beside libCacheSim.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{CAPACITY, Keys, REQUESTS, not_measured, process, write_trace};
use crate::measure::interleave;
use crate::report::Bound::AtLeast;
use crate::report::Report;

/// Sizes of libCacheSim's hash table, as powers of two. The last is its default.
const HASHPOWERS: [u32; 3] = [18, 20, 24];

fn python() -> Command {
    Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()))
}

/// Its seconds, without the start of Python, and its hits.
fn libcachesim(trace: &Path, keys: Keys, hashpower: u32) -> Result<(f64, f64)> {
    let output = python()
        .args(["-c", include_str!("libcachesim_lru.py")])
        .arg(trace)
        .args([CAPACITY.to_string(), hashpower.to_string()])
        .arg(if keys == Keys::Numbers {
            "numbers"
        } else {
            "text"
        })
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let stdout = String::from_utf8(output.stdout)?;
    let figures = stdout.lines().last().and_then(|line| line.split_once(' '));
    let (seconds, miss_ratio) = figures.context("libCacheSim printed no figures")?;
    Ok((
        seconds.parse()?,
        ((1.0 - miss_ratio.parse::<f64>()?) * REQUESTS as f64).round(),
    ))
}

pub(super) fn run(report: &mut Report, naysayer: &Path, keys: Keys) -> Result<()> {
    let import = python().args(["-c", "import libcachesim"]).output();
    if !import.is_ok_and(|output| output.status.success()) {
        not_measured(
            report,
            "$PYTHON (or python3) lacks the PyPI package libcachesim",
        );
        return Ok(());
    }
    let trace = write_trace(REQUESTS, keys)?;
    let flags = format!("--policy lru --capacity {CAPACITY}");
    let ours = || process::replay(naysayer, trace.path(), &flags);
    let hits: f64 = ours().rows().next().context("no row")?[2].parse()?;

    let mut fastest = (f64::INFINITY, 0);
    for hashpower in HASHPOWERS {
        let (seconds, their_hits) = libcachesim(trace.path(), keys, hashpower)?;
        ensure!(
            hits == their_hits,
            "we count {hits} hits, and libCacheSim {their_hits}"
        );
        if seconds < fastest.0 {
            fastest = (seconds, hashpower);
        }
    }
    let hashpower = fastest.1;
    let mut theirs = || {
        libcachesim(trace.path(), keys, hashpower)
            .expect("it ran before")
            .0
    };
    let [ours, theirs] = interleave(3, [&mut || ours().seconds, &mut theirs]);

    let millions = REQUESTS as f64 / 1e6;
    report.figure(
        "naysayer replay, the whole process",
        millions / ours,
        "M requests/s",
    );
    report.figure(
        &format!("libCacheSim, hashpower {hashpower}"),
        millions / theirs,
        "M requests/s",
    );
    report.target("against libCacheSim", theirs / ours, "×", AtLeast(4.0));
    Ok(())
}
