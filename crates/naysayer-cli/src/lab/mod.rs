//! `naysayer lab`.

pub(crate) mod display;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use naysayer_lab::{Experiment, LabOptions, Outcome, Workload};
use serde_json::json;

use self::display::{ReportFile, Stages, for_programs, print_paragraphs, print_table};
use crate::output::Format;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Args {
    /// Any of eviction, scan, sizing, rates, absent, or their numbers from 1 to 5 [default: all]
    #[arg(value_name = "EXPERIMENT", value_delimiter = ',')]
    experiments: Vec<Experiment>,
    /// The keys that exist
    #[arg(long, value_name = "N", default_value_t = LabOptions::default().keys)]
    keys: u64,
    /// The length of each workload
    #[arg(long, value_name = "N", default_value_t = LabOptions::default().requests)]
    requests: u64,
    /// Zipf's exponent: 0 is uniform
    #[arg(long, default_value_t = LabOptions::default().skew)]
    skew: f64,
    /// The share of requests for absent keys, in experiment 5
    #[arg(long, value_name = "SHARE", default_value_t = LabOptions::default().absent_share)]
    absent: f64,
    /// The keys to size a filter for, in experiment 3
    #[arg(short = 'n', long, value_name = "N", default_value_t = LabOptions::default().sizing_keys)]
    sizing_keys: u64,
    /// The false-positive rate to ask of filters
    #[arg(short = 'p', long, default_value_t = LabOptions::default().rate)]
    rate: f64,
    /// The same seed gives the same figures
    #[arg(long, default_value_t = LabOptions::default().seed)]
    seed: u64,
    /// Also write a self-contained HTML page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Also write the workloads into this folder, as traces for `replay`
    #[arg(long, value_name = "DIR")]
    write_traces: Option<PathBuf>,
    /// How to print the figures
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let mut options = LabOptions::default();
    options.keys = args.keys;
    options.requests = args.requests;
    options.skew = args.skew;
    options.absent_share = args.absent;
    options.sizing_keys = args.sizing_keys;
    options.rate = args.rate;
    options.seed = args.seed;
    options.check()?;
    if let Some(folder) = &args.write_traces {
        write_traces(folder, &options)
            .with_context(|| format!("cannot write traces into {}", folder.display()))?;
    }
    let report = args
        .report
        .map(|path| ReportFile::check(path, []))
        .transpose()?;

    let stages = Stages::new();
    let outcomes = (Experiment::ALL.into_iter())
        .filter(|experiment| args.experiments.is_empty() || args.experiments.contains(experiment))
        .map(|experiment| experiment.run(&options, &stages))
        .collect::<Result<Vec<_>, _>>()?;
    drop(stages);

    if let Some(report) = report {
        report.write(&Outcome::page(&outcomes, &options))?;
    }
    print(&outcomes, args.format)?;
    Ok(ExitCode::SUCCESS)
}

fn print(outcomes: &[Outcome], format: Format) -> Result<()> {
    match format {
        Format::Csv => print_table(&Outcome::joint_table(outcomes), format),
        Format::Json => {
            let record = |outcome: &Outcome| {
                json!({
                    "experiment": outcome.experiment.to_string(),
                    "setup": outcome.setup,
                    "rows": for_programs(&outcome.table),
                    "finding": outcome.finding,
                })
            };
            format.print_rows(&outcomes.iter().map(record).collect::<Vec<_>>())
        }
        Format::Table => outcomes.iter().enumerate().try_for_each(|(at, outcome)| {
            let heading = outcome.experiment.heading();
            let rule = "-".repeat(heading.len());
            let opening = [
                String::new(),
                heading,
                rule,
                outcome.setup.clone(),
                String::new(),
            ];
            print_paragraphs(&opening[usize::from(at == 0)..])?;
            print_table(&outcome.table, format)?;
            Ok(print_paragraphs(&[String::new(), outcome.finding.clone()])?)
        }),
    }
}

fn write_traces(folder: &Path, options: &LabOptions) -> Result<()> {
    fs::create_dir_all(folder)?;
    for (name, workload) in Workload::FILES {
        let mut file = BufWriter::new(File::create(folder.join(name))?);
        for key in workload.keys(options)? {
            writeln!(file, "{key}")?;
        }
        file.flush()?;
    }
    Ok(())
}
