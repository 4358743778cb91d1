//! Cache sizes as users write them.

use std::str::FromStr;

use bytesize::ByteSize;

use crate::Error;

/// Shares are counted in billionths of the distinct keys, so that rounding down is exact.
const WHOLE: u64 = 1_000_000_000;
const PERCENT: u64 = WHOLE / 100;

/// The size of a cache: entries (`5000`), a share of the trace's distinct keys (`2.5%`), or
/// memory (`64MiB`).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capacity(Unit);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Unit {
    Entries(usize),
    Share(u64),
    Bytes(u64),
}

impl Capacity {
    /// Exactly so many entries.
    pub fn entries(entries: usize) -> Self {
        Self(Unit::Entries(entries))
    }

    /// So many hundredths of the trace's distinct keys, rounded down.
    pub fn percent(percent: u8) -> Self {
        Self(Unit::Share(u64::from(percent) * PERCENT))
    }

    /// The entries, if they are the same for every trace.
    pub(super) fn fixed(self, entry_bytes: u64) -> Option<usize> {
        (!matches!(self.0, Unit::Share(_))).then(|| self.resolve(0, entry_bytes))
    }

    pub(super) fn resolve(self, distinct_keys: usize, entry_bytes: u64) -> usize {
        let entries = match self.0 {
            Unit::Entries(entries) => return entries,
            Unit::Share(share) => distinct_keys as u128 * u128::from(share) / u128::from(WHOLE),
            Unit::Bytes(bytes) => u128::from(bytes / entry_bytes),
        };
        usize::try_from(entries).unwrap_or(usize::MAX)
    }
}

/// From a hundredth of the keys to half of them, and a thousandth too if that is a real cache.
pub(super) fn defaults(distinct_keys: usize) -> Vec<usize> {
    let thousandth = Some(distinct_keys / 1000).filter(|&entries| entries >= 100);
    let shares = [100, 50, 20, 10, 4, 2].map(|divisor| (distinct_keys / divisor).max(1));
    thousandth.into_iter().chain(shares).collect()
}

impl FromStr for Capacity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let unit = if let Some(percent) = text.strip_suffix('%') {
            let percent = percent.trim_end().parse::<f64>().ok();
            percent
                .filter(|percent| (0.0..=100.0).contains(percent))
                .map(|percent| Unit::Share((percent * PERCENT as f64).round() as u64))
        } else if text.ends_with(['B', 'b']) {
            text.parse().ok().map(|size: ByteSize| Unit::Bytes(size.0))
        } else {
            text.parse().ok().map(Unit::Entries)
        };
        unit.map(Self).ok_or_else(|| {
            Error::Setting(format!(
                "{text:?} is not a capacity: give entries (5000), a share of the distinct keys \
                 up to 100% (2.5%) or memory (64MiB)"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_resolves_to_entries_rounded_down() {
        for (text, keys, entries) in [
            ("5000", 10, 5000),
            ("5%", 20_484, 1024),
            ("29%", 100, 29),
            ("0.07%", 10_000, 7),
            (" 100 %", 7, 7),
            ("1%", 99, 0),
            ("1MiB", 10, 4096),
            ("1 kb", 10, 3),
        ] {
            let capacity: Capacity = text.parse().unwrap();
            assert_eq!(capacity.resolve(keys, 256), entries, "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "", "-1", "1.5", "10k", "101%", "-5%", "NaN%", "%", "B", "ten",
        ] {
            assert!(text.parse::<Capacity>().is_err(), "{text}");
        }
    }
}
