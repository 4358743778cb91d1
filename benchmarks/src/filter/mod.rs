//! The filter suite.

mod accuracy;
mod command;
mod files;
mod floor;
mod inserts;
mod keys;
mod lookups;
mod peers;
mod startup;

use self::keys::{Integers, Strings};
use self::peers::Filters;
use crate::report::Report;

const RATE: f64 = 0.01;

/// Filters that fit the second-level cache, the third, and neither.
const SIZES: [(&str, usize); 3] = [("250k", 250_000), ("1M", 1_000_000), ("200M", LARGE)];
const LARGE: usize = 200_000_000;

pub(crate) fn run(report: &mut Report) -> anyhow::Result<()> {
    for (name, capacity) in SIZES {
        // In the large filter, two million keys touch four times more memory than a cache holds.
        let count = capacity.min(2_000_000);
        let rounds = if capacity == LARGE { 5 } else { 15 };
        let (integers, strings) = (Integers::new(count), Strings::new(count));
        let mut filters = Filters::new(capacity)?;
        let cases = [1, 2].map(|threads| Case {
            name,
            capacity,
            rounds,
            threads,
        });
        // Inserts come first, since lookups need the filters left full.
        for case in cases {
            inserts::run(report, case, &mut filters, &integers);
            inserts::run(report, case, &mut filters, &strings);
        }
        for case in cases {
            lookups::run(report, case, &mut filters, &integers);
            lookups::run(report, case, &mut filters, &strings);
        }
    }
    startup::run(report)?;
    files::run(report)?;
    accuracy::run(report)?;
    command::run(report)
}

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    capacity: usize,
    rounds: usize,
    threads: usize,
}

impl Case {
    fn title(self, what: &str, keys: &str) -> String {
        let threads = if self.threads == 1 {
            "one thread"
        } else {
            "two threads"
        };
        format!("filter of {}: {what}, {keys}, {threads}", self.name)
    }
}
