//! Reading a stored filter from the page cache, and the passes that read all of one.

use std::fs::{self, File};
use std::io;

use naysayer_filter::Filter;

use super::RATE;
use crate::measure::{interleave, time};
use crate::report::Bound::AtMost;
use crate::report::Report;

pub(super) fn run(report: &mut Report) -> anyhow::Result<()> {
    if !report.section("filter files and whole-filter passes: 100M keys, 128 MB") {
        return Ok(());
    }
    let mut filter = Filter::new(100_000_000, RATE)?;
    filter.extend(0..filter.capacity());
    let file = tempfile::NamedTempFile::new()?;
    filter.write_to(file.as_file())?;

    let read = || Filter::read_within(File::open(file.path())?, filter.stored_len());
    anyhow::ensure!(
        read()? == filter,
        "the filter changed on its way through a file"
    );
    let [plain, ours, write, occupancy, rate] = interleave(
        5,
        [
            &mut || millis(|| fs::read(file.path())),
            &mut || millis(read),
            &mut || millis(|| filter.write_to(io::sink())),
            &mut || millis(|| filter.occupancy()),
            &mut || millis(|| filter.estimated_rate()),
        ],
    );
    report.figure("std::fs::read", plain, "ms");
    report.figure("read_within, checksum included", ours, "ms");
    report.figure("write_to, without the writer's own time", write, "ms");
    report.figure("occupancy", occupancy, "ms");
    report.figure("estimated_rate", rate, "ms");
    report.target(
        "time of read_within over a plain read",
        ours / plain,
        "×",
        AtMost(2.0),
    );
    Ok(())
}

fn millis<T>(work: impl FnOnce() -> T) -> f64 {
    time(work).as_secs_f64() * 1e3
}
