//! `naysayer filter` beside DCSO's `bloom`, as whole processes.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::measure::{interleave, time};
use crate::report::Bound::AtLeast;
use crate::report::Report;

const LINES: u64 = 10_000_000;

pub(super) fn run(report: &mut Report) -> Result<()> {
    if !report.section("filter command: 10M URLs on standard input") {
        return Ok(());
    }
    if Command::new("bloom").arg("--version").output().is_err() {
        println!("  NOT MEASURED: `bloom` is missing (Debian: golang-github-dcso-bloom-cli)");
        return Ok(());
    }
    let naysayer = crate::binary::naysayer()?;
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    write_urls(&folder.join("present"), 0)?;
    write_urls(&folder.join("absent"), LINES)?;

    let ours = |arguments, input| seconds(folder, &naysayer, arguments, input);
    let theirs = |arguments, input| seconds(folder, "bloom".as_ref(), arguments, input);
    let [counted, uncounted, create, check, their_check] = interleave(
        3,
        [
            &mut || ours("filter build -n 10000000 -o ours", "present"),
            &mut || ours("filter build -o ours", "present"),
            &mut || theirs("create -n 10000000 theirs", "present"),
            &mut || ours("filter check ours", "absent"),
            &mut || theirs("check theirs", "absent"),
        ],
    );
    // One round, since this takes `bloom` as long as all of the above.
    let [hits, their_hits] = interleave(
        1,
        [&mut || ours("filter check ours", "present"), &mut || {
            theirs("check theirs", "present")
        }],
    );
    for (job, ours, theirs) in [
        ("build", counted, create),
        ("build without -n", uncounted, create),
        ("check, all absent", check, their_check),
        ("check, all present", hits, their_hits),
    ] {
        report.figure(&format!("{job}: naysayer"), ours, "s");
        report.figure(&format!("{job}: bloom"), theirs, "s");
        report.target(
            &format!("{job}, against bloom"),
            theirs / ours,
            "×",
            AtLeast(10.0),
        );
    }
    report.figure("dedupe: naysayer", ours("filter dedupe -q", "present"), "s");
    Ok(())
}

fn write_urls(path: &Path, first: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for id in first..first + LINES {
        writeln!(file, "https://example.com/page/{id}")?;
    }
    // Otherwise the kernel writes it out while a contender is timed.
    Ok(file.into_inner()?.sync_all()?)
}

fn seconds(folder: &Path, program: &Path, arguments: &str, input: &str) -> f64 {
    let mut command = Command::new(program);
    command
        .args(arguments.split(' '))
        .current_dir(folder)
        .stdin(File::open(folder.join(input)).expect("it was just written"))
        .stdout(Stdio::null());
    let run = || {
        assert!(
            command.status().is_ok_and(|status| status.success()),
            "{command:?} failed"
        );
    };
    time(run).as_secs_f64()
}
