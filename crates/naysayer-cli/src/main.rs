//! The `naysayer` command: arguments and printing.

mod demo;
mod filter;
mod index;
mod lab;
mod output;
mod replay;
mod serve;
mod source;
mod verify;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Keeps lookups away from a slow database.
#[derive(Parser)]
#[command(name = "naysayer", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a guard keep lookups away from a million-row table
    Demo(demo::Args),
    /// Guard tables, and answer Redis clients
    Serve(Box<serve::Args>),
    /// Create what a guard's feed needs in the database
    Setup(serve::SetupArgs),
    /// Remove all that setup created
    Teardown(serve::Target),
    /// Ask a running guard's filter for every key in its table
    Verify(verify::Args),
    /// Size, build and query Bloom filter files
    Filter(filter::Args),
    /// Find a few rows in a huge CSV, TSV or JSON Lines file without reading it
    Index(index::Args),
    /// Find the policy, cache size and filter that an access log calls for
    Replay(replay::Args),
    /// Run five experiments that show how caches and filters behave
    Lab(lab::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Demo(args) => demo::run(args),
        Command::Serve(args) => serve::run(*args),
        Command::Setup(args) => serve::setup(args),
        Command::Teardown(target) => serve::teardown(target),
        Command::Verify(args) => verify::run(args),
        Command::Filter(args) => filter::run(args),
        Command::Index(args) => index::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Lab(args) => lab::run(args),
    };
    match outcome {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// A reader such as `head` that has seen enough is no failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
