//! Counts and rates as people type them.

pub(super) use naysayer_server::config::values::rate;

use crate::output::rounded;

/// Parses `1000000`, `1_000_000`, `1e6` or `1M`.
pub(super) fn count(text: &str) -> Result<u64, String> {
    let digits = text.replace('_', "");
    let scientific = [
        ("k", "e3"),
        ("K", "e3"),
        ("M", "e6"),
        ("G", "e9"),
        ("B", "e9"),
    ]
    .iter()
    .find_map(|(suffix, exponent)| Some(digits.strip_suffix(suffix)?.to_owned() + exponent));
    match (digits.parse(), scientific.unwrap_or(digits).parse::<f64>()) {
        (Ok(count @ 1..), _) => Ok(count),
        (_, Ok(count)) if count >= u64::MAX as f64 => Err("no filter holds that many keys".into()),
        (_, Ok(count)) if count >= 1.0 && count.fract() == 0.0 => Ok(count as u64),
        (_, Ok(count)) if count > 0.0 && count < 1.0 => {
            Err("this is the number of keys; the rate goes after -p".into())
        }
        _ => Err("expected a whole number of keys, at least 1, such as 50000, 1e6 or 20M".into()),
    }
}

/// A rate for a sentence: `0.01000 (1 in 100)`.
pub(super) fn spoken(rate: f64) -> String {
    match rate {
        0.0 | 0.1.. => rounded(rate),
        _ => format!("{} (1 in {:.0})", rounded(rate), rate.recip()),
    }
}
