//! Measured rates, at sizes and rates that take too long for the tests.

use std::f64::consts::LN_2;

use naysayer_filter::Filter;

use crate::report::Bound::AtMost;
use crate::report::Report;

/// Keys, rate and lookups of absent keys.
const CASES: [(u64, f64, u64); 7] = [
    (10_000_000, 0.1, 10_000_000),
    (10_000_000, 0.01, 50_000_000),
    (10_000_000, 0.001, 100_000_000),
    (1_000_000, 1e-4, 200_000_000),
    (1_000_000, 1e-5, 200_000_000),
    (1_000_000, 1e-6, 500_000_000),
    (1_000_000_000, 0.01, 50_000_000),
];

pub(super) fn run(report: &mut Report) -> anyhow::Result<()> {
    if !report.section("filter accuracy: sequential integers") {
        return Ok(());
    }
    for (keys, rate, lookups) in CASES {
        let mut filter = Filter::new(keys, rate)?;
        filter.extend(0..keys);
        let mut answers = [false; 1000];
        let mut found = 0;
        for start in (keys..keys + lookups).step_by(answers.len()) {
            filter.contains_batch(start..start + answers.len() as u64, &mut answers);
            found += answers.iter().filter(|&&found| found).count();
        }

        let case = format!("{keys:e} keys at {rate:e}");
        let allowed = rate * lookups as f64;
        // Three standard deviations of sampling error, to the nearest percent.
        let bound = (100.0 + 300.0 / allowed.sqrt()).round() / 100.0;
        let name = format!("{case}: measured rate over asked rate");
        report.target(&name, found as f64 / allowed, "×", AtMost(bound));
        let classic_bits = keys as f64 * -rate.log2() / LN_2;
        let name = format!("{case}: bits over the classic formula's");
        report.target(
            &name,
            filter.plan().bits() as f64 / classic_bits,
            "×",
            AtMost(1.1),
        );
    }
    Ok(())
}
