//! The skip index beside ripgrep, both as whole processes on a file in the page cache.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::measure::interleave;
use crate::process::{self, Finished};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Report;

const FILE_BYTES: u64 = 2_000_000_000;
const ROUNDS: usize = 11;

#[derive(Clone, Copy, PartialEq)]
enum Rows {
    Csv,
    JsonLines,
    /// The index is a byte a row, so here it outweighs the granules read. This has no target.
    ShortCsv,
}

pub(crate) fn run(report: &mut Report) -> Result<()> {
    let naysayer = &crate::binary::naysayer()?;
    let ripgrep = Command::new("rg").arg("--version").output();
    ripgrep.context("this suite needs ripgrep")?;
    for (rows, title) in [
        (Rows::Csv, "Index: 2 GB of CSV, rows of 100 bytes"),
        (
            Rows::JsonLines,
            "Index: 2 GB of JSON Lines, rows of 160 bytes",
        ),
        (Rows::ShortCsv, "Index: 2 GB of CSV, rows of 25 bytes"),
    ] {
        if report.section(title) {
            let mut table = build(report, naysayer, rows)?;
            find(report, &table);
            if rows == Rows::Csv {
                find_after_an_append(report, &mut table)?;
            }
        }
    }
    Ok(())
}

/// Indexes a tenth of the file, and then all of it from the start.
fn build<'a>(report: &mut Report, naysayer: &'a Path, rows: Rows) -> Result<Table<'a>> {
    let mut tenth = Table::new(naysayer, rows)?;
    tenth.append(FILE_BYTES / 10)?;
    let small = tenth.index("build", &[]);
    drop(tenth);
    let mut table = Table::new(naysayer, rows)?;
    table.append(FILE_BYTES)?;
    let whole = table.index("build", &["--format", "json"]);

    let built: serde_json::Value = serde_json::from_str(&whole.stdout)?;
    let bits = built["bits_per_value"].as_f64().context("no size")?;
    report.target("size of the index", bits, "bits a value", AtMost(8.5));
    report.figure("build", FILE_BYTES as f64 / 1e6 / whole.seconds, "MB/s");
    report.figure("build, peak memory", whole.peak_mib, "MiB");
    let growth = whole.peak_mib / small.peak_mib;
    report.target(
        "against that for a tenth of the file",
        growth,
        "×",
        AtMost(1.1),
    );
    Ok(table)
}

fn find(report: &mut Report, table: &Table) {
    let [ours, theirs] = table.race(&[]);
    report.figure("naysayer index find", ours * 1e3, "ms");
    report.figure(
        "rg -F, the faster of --mmap and --no-mmap",
        theirs * 1e3,
        "ms",
    );
    let (name, ratio) = ("find against rg -F", theirs / ours);
    match table.kind {
        Rows::ShortCsv => report.figure(name, ratio, "×"),
        _ => report.target(name, ratio, "×", AtLeast(10.0)),
    }
}

fn find_after_an_append(report: &mut Report, table: &mut Table) -> Result<()> {
    table.append(1_000_000)?;
    for (name, flags) in [
        ("after 1 MB is appended, find against rg -F", &[][..]),
        ("the same with --append-only", &["--append-only"]),
    ] {
        let [ours, theirs] = table.race(flags);
        report.figure(name, theirs / ours, "×");
    }
    report.figure(
        "extending the index",
        table.index("build", &[]).seconds * 1e3,
        "ms",
    );
    Ok(())
}

struct Table<'a> {
    naysayer: &'a Path,
    _folder: tempfile::TempDir,
    path: PathBuf,
    kind: Rows,
    rows: u64,
}

impl<'a> Table<'a> {
    fn new(naysayer: &'a Path, kind: Rows) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let (name, header) = match kind {
            Rows::Csv => ("orders.csv", "time,order,customer,amount,note\n"),
            Rows::JsonLines => ("orders.jsonl", ""),
            Rows::ShortCsv => ("orders.csv", "order,amount\n"),
        };
        let path = folder.path().join(name);
        fs::write(&path, header)?;
        Ok(Self {
            naysayer,
            _folder: folder,
            path,
            kind,
            rows: 0,
        })
    }

    fn append(&mut self, bytes: u64) -> Result<()> {
        let mut file = BufWriter::new(File::options().append(true).open(&self.path)?);
        let mut written = 0;
        while written < bytes {
            let row = self.row(self.rows);
            file.write_all(row.as_bytes())?;
            written += row.len() as u64;
            self.rows += 1;
        }
        // Otherwise the kernel would write it out while the contenders are timed.
        Ok(file.into_inner()?.sync_all()?)
    }

    fn row(&self, number: u64) -> String {
        let order = order(number);
        let (time, customer) = (1_700_000_000 + number, number * 7919 % 1_000_000);
        let amount = 1_000_000 + number * 31 % 9_000_000;
        match self.kind {
            Rows::Csv => format!(
                "{time},{order},user{customer:06}@example.com,{amount},\"Leave it at the door, and ring twice ok\"\n"
            ),
            Rows::JsonLines => format!(
                "{{\"time\":{time},\"order\":\"{order}\",\"customer\":\"user{customer:06}@example.com\",\"amount\":{amount},\"note\":\"Leave it at the caf\\u00e9, and ring twice. Thanks\"}}\n"
            ),
            Rows::ShortCsv => format!("{order},{amount}\n"),
        }
    }

    fn index(&self, action: &str, arguments: &[&str]) -> Finished {
        let mut command = Command::new(self.naysayer);
        command.args(["index", action]).arg(&self.path);
        process::run(command.args(["--column", "order"]).args(arguments))
    }

    /// Our median seconds and ripgrep's. Each round looks for another row, which all must print.
    fn race(&self, flags: &[&str]) -> [f64; 2] {
        let timed = |search: &dyn Fn(&str) -> Finished, round: &mut u64| {
            *round += 1;
            let number = self.rows * *round / (ROUNDS as u64 + 1);
            let finished = search(&order(number));
            assert_eq!(finished.stdout, self.row(number));
            finished.seconds
        };
        let ripgrep = |reading: &str, value: &str| {
            process::run(
                Command::new("rg")
                    .args(["--no-config", "-F", reading, value])
                    .arg(&self.path),
            )
        };
        let [a, b, c] = &mut [0; 3];
        let [ours, mapped, read] = interleave(
            ROUNDS,
            [
                &mut || timed(&|value| self.index("find", &[flags, &[value]].concat()), a),
                &mut || timed(&|value| ripgrep("--mmap", value), b),
                &mut || timed(&|value| ripgrep("--no-mmap", value), c),
            ],
        );
        [ours, mapped.min(read)]
    }
}

fn order(number: u64) -> String {
    format!("{:016x}", xxh3_64(&number.to_le_bytes()))
}
