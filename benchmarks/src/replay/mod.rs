//! The replay suite.

mod peer;
mod process;
mod reference;

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use naysayer_lab::Zipf;
use tempfile::NamedTempFile;

use crate::measure::interleave;
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Report;

const REQUESTS: u64 = 10_000_000;
const KEYS: u64 = 1_000_000;
const SKEW: f64 = 0.99;
const CAPACITY: u64 = 100_000;

#[derive(Clone, Copy, PartialEq)]
enum Keys {
    Numbers,
    Paths,
}

pub(crate) fn run(report: &mut Report) -> Result<()> {
    let naysayer = &crate::binary::naysayer()?;
    if report.section("replay: exact hits on the reference traces") {
        reference::run(report, naysayer)?;
    }
    if report.section("replay: LRU over 10M lines of numbers") {
        peer::run(report, naysayer, Keys::Numbers)?;
    }
    if report.section("replay: LRU over 10M lines of URL paths") {
        peer::run(report, naysayer, Keys::Paths)?;
    }
    if report.section("replay: 100M requests against 10M") {
        scaling(report, naysayer)?;
    }
    if report.section("replay: every policy at four capacities") {
        many_runs(report, naysayer)?;
    }
    Ok(())
}

/// A target that cannot be measured counts as missed.
fn not_measured(report: &mut Report, reason: &str) {
    report.target(
        &format!("not measured: {reason}"),
        f64::NAN,
        "",
        AtLeast(0.0),
    );
}

fn write_trace(requests: u64, keys: Keys) -> Result<NamedTempFile> {
    let (zipf, mut rng) = (Zipf::new(KEYS, SKEW), fastrand::Rng::with_seed(1));
    let mut file = BufWriter::new(NamedTempFile::new()?);
    for _ in 0..requests {
        // The hot keys of real traces are not their smallest numbers.
        let id = zipf.sample(&mut rng) * 7_368_787 % 9_999_991;
        match keys {
            Keys::Numbers => writeln!(file, "{id}")?,
            Keys::Paths => writeln!(file, "/shop/products/{id}/reviews")?,
        }
    }
    let file = file.into_inner()?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn scaling(report: &mut Report, naysayer: &Path) -> Result<()> {
    let lengths = [REQUESTS, 10 * REQUESTS];
    let traces = [
        write_trace(lengths[0], Keys::Numbers)?,
        write_trace(lengths[1], Keys::Numbers)?,
    ];
    let lru = format!("--policy lru --capacity {CAPACITY}");
    let belady = format!("--policy belady --capacity {CAPACITY}");
    for (name, flags, rounds) in [
        ("lru", &*lru, 3),
        ("the curve", "--curve", 1),
        ("belady", &*belady, 1),
    ] {
        let mut peaks = [0.0; 2];
        let measure = |at: usize, peak: &mut f64| {
            let finished = process::replay(naysayer, traces[at].path(), flags);
            *peak = finished.peak_mib;
            finished.seconds * 1e9 / lengths[at] as f64
        };
        let [short_peak, long_peak] = &mut peaks;
        let nanos = interleave(
            rounds,
            [&mut || measure(0, short_peak), &mut || {
                measure(1, long_peak)
            }],
        );
        for (at, length) in ["10M", "100M"].into_iter().enumerate() {
            report.figure(
                &format!("{name}, {length}: time"),
                nanos[at],
                "ns a request",
            );
            report.figure(&format!("{name}, {length}: peak memory"), peaks[at], "MiB");
        }
        report.target(
            &format!("{name}: time a request, 100M over 10M"),
            nanos[1] / nanos[0],
            "×",
            AtMost(1.5),
        );
        if flags != belady {
            report.target(
                &format!("{name}: peak memory, 100M over 10M"),
                peaks[1] / peaks[0],
                "×",
                AtMost(1.5),
            );
        }
    }
    Ok(())
}

fn many_runs(report: &mut Report, naysayer: &Path) -> Result<()> {
    let trace = write_trace(REQUESTS, Keys::Numbers)?;
    let finished = process::replay(naysayer, trace.path(), "--capacity 1%,5%,10%,25%");
    let runs = finished.rows().count();
    let cores = std::thread::available_parallelism()?.get();
    report.figure(
        &format!("{runs} runs of 10M requests"),
        finished.seconds,
        "s",
    );
    report.figure(
        &format!("cores kept busy, of {cores}"),
        finished.cpu_seconds / finished.seconds,
        "",
    );
    report.figure("peak memory", finished.peak_mib, "MiB");
    Ok(())
}
