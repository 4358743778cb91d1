//! Shows how far a guard's first scan has come.

use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use naysayer::Guard;
use naysayer::status::BuildStatus;
use tokio::time::timeout;

/// Draws a bar, or without a terminal logs a line now and then, until the guard is warm.
pub(super) async fn show(guard: Guard, bars: Option<MultiProgress>) {
    let Some(bars) = bars else {
        let log = |build: BuildStatus| {
            let (rows, expected_rows) = (build.scanned_rows, build.expected_rows);
            tracing::info!(guard = guard.name(), rows, expected_rows, "warming up");
        };
        return until_warm(&guard, Duration::from_secs(2), log).await;
    };
    let template =
        "warming up {prefix} {wide_bar} {human_pos} of about {human_len} rows, {eta} left";
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_prefix(guard.name().escape_debug().to_string())
        .with_finish(ProgressFinish::AndClear);
    let bar = bars.add(bar);
    let draw = |build: BuildStatus| {
        bar.set_length(build.expected_rows.unwrap_or(0).max(build.scanned_rows));
        bar.set_position(build.scanned_rows);
    };
    until_warm(&guard, Duration::from_millis(100), draw).await;
}

async fn until_warm(guard: &Guard, interval: Duration, report: impl Fn(BuildStatus)) {
    while timeout(interval, guard.warmed_up()).await.is_err() {
        guard.status().build.into_iter().for_each(&report);
    }
}
