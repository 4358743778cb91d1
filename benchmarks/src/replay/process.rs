//! Runs `naysayer replay` as a user would.

use std::path::Path;
use std::process::Command;

use crate::process::{self, Finished};

impl Finished {
    /// A replay's rows: each one's policy, capacity and hits.
    pub(super) fn rows(&self) -> impl Iterator<Item = [&str; 3]> {
        self.stdout.lines().skip(1).map(|row| {
            let cells: Vec<&str> = row.split(',').collect();
            [cells[0], cells[1], cells[3]]
        })
    }
}

pub(super) fn replay(naysayer: &Path, trace: &Path, flags: &str) -> Finished {
    let mut command = Command::new(naysayer);
    command
        .arg("replay")
        .arg(trace)
        .args(["--format", "csv"])
        .args(flags.split_whitespace());
    process::run(&mut command)
}
