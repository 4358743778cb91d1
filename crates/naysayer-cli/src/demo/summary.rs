//! What the demo found.

use std::io::{self, Write};

use anyhow::Result;
use bytesize::ByteSize;
use indicatif::HumanCount;
use naysayer::status::{Counters, Status};
use serde::Serialize;

use super::traffic::Verdicts;
use crate::output::Format;

/// Stages and rates count from the end of warm-up. The checks cover warm-up too.
#[derive(Serialize)]
pub(super) struct Summary {
    lookups: u64,
    answered_by_filter: u64,
    answered_by_cache: u64,
    answered_by_database: u64,
    share_saved: f64,
    false_positive_rate: f64,
    target_rate: f64,
    filter_bytes: u64,
    rows_inserted: u64,
    lookups_during_warm_up: u64,
    answers_checked: u64,
    false_negatives: u64,
    wrongly_present: u64,
}

impl Summary {
    pub(super) fn new(
        warm_up: &Counters,
        end: &Status,
        verdicts: Verdicts,
        rows_inserted: u64,
    ) -> Self {
        let since = |count: fn(&Counters) -> u64| count(&end.counters) - count(warm_up);
        let (lookups, filter) = (since(Counters::lookups), since(|counters| counters.filter));
        let database = since(|counters| counters.database);
        let false_positives = since(|counters| counters.false_positives);
        Self {
            lookups,
            answered_by_filter: filter,
            answered_by_cache: since(|counters| counters.cache + counters.joined),
            answered_by_database: database,
            share_saved: share(lookups - database, lookups),
            false_positive_rate: share(false_positives, false_positives + filter),
            target_rate: end.filter.map_or(0.0, |filter| filter.target_rate),
            filter_bytes: end.filter.map_or(0, |filter| filter.bytes),
            rows_inserted,
            lookups_during_warm_up: warm_up.lookups(),
            answers_checked: verdicts.checked,
            false_negatives: verdicts.false_negatives,
            wrongly_present: verdicts.wrongly_present,
        }
    }

    pub(super) fn print(&self, format: Format) -> Result<()> {
        match format {
            Format::Table => Ok(self.write_text(&mut io::stdout().lock())?),
            other => other.print_record(self),
        }
    }

    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let count = |count| HumanCount(count).to_string();
        writeln!(
            out,
            "{} lookups after warm-up were answered by",
            count(self.lookups)
        )?;
        for (stage, lookups) in [
            ("the filter", self.answered_by_filter),
            ("the cache", self.answered_by_cache),
            ("the database", self.answered_by_database),
        ] {
            let percent = 100.0 * share(lookups, self.lookups);
            writeln!(out, "  {stage:<19}{:>12}  {percent:>6.2}%", count(lookups))?;
        }
        writeln!(
            out,
            "
Queries saved        {:.2}%
False-positive rate  {:.2}% of absent keys, by a filter of {} sized for {}% with room to grow
False negatives      {} in {} answers checked, while {} rows were inserted
Other wrong answers  {}

Try it on your own table:
  naysayer serve --source sqlite:app.db --table blocks --setup
  redis-cli -p 6380 EXISTS 'blocks:1|2'",
            100.0 * self.share_saved,
            100.0 * self.false_positive_rate,
            ByteSize(self.filter_bytes),
            100.0 * self.target_rate,
            count(self.false_negatives),
            count(self.answers_checked),
            count(self.rows_inserted),
            count(self.wrongly_present),
        )
    }
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}
