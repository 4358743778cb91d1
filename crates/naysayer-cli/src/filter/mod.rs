//! `naysayer filter`.

mod any;
mod build;
mod describe;
mod keys;
mod numbers;
mod select;
mod store;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the bits, hashes, memory and rate that a filter would have
    Size(describe::Size),
    /// Build a filter file from keys
    Build(build::Build),
    /// Add keys to a filter file
    Add(build::Add),
    /// Print the lines that may be in a filter; exit 1 if there are none
    Check(select::Check),
    /// Combine filters of the same size and seed into one that holds all their keys
    Merge(build::Merge),
    /// Check a filter file and show its size, its fill and its present rate
    Info(describe::Info),
    /// Print each line the first time it is seen, in bounded memory
    ///
    /// A false positive drops a line that is in fact new. That happens to at most the share of new
    /// lines given by -p.
    Dedupe(select::Dedupe),
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    match args.command {
        Command::Size(size) => size.run()?,
        Command::Build(build) => build.run()?,
        Command::Add(add) => add.run()?,
        Command::Check(check) => return check.run(),
        Command::Merge(merge) => merge.run()?,
        Command::Info(info) => info.run()?,
        Command::Dedupe(dedupe) => dedupe.run()?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Unlike `eprintln!`, this does not panic when nobody is listening.
pub(crate) fn tell(message: impl Display) {
    _ = writeln!(io::stderr(), "{message}");
}
