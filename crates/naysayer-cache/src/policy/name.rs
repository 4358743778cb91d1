//! The public choice of policy, and its names.

use std::fmt;
use std::str::FromStr;

/// How a full cache chooses the entry to evict. Each takes amortised constant time.
///
/// The names that [`FromStr`] reads and [`Display`](fmt::Display) writes are `lru`, `fifo`,
/// `sampled-lru` (or `sampled-lru:10` for ten samples), `sieve`, `s3-fifo`, `w-tinylfu` and
/// `adaptive`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// The least recently used entry.
    Lru,
    /// The oldest entry. Neither a hit nor a new value changes the order.
    Fifo,
    /// Redis's approximation of LRU: the idlest of a few random entries and of a pool of the
    /// sixteen best candidates from earlier draws.
    SampledLru {
        /// Entries drawn for each eviction: 5 in Redis by default. 0 counts as 1.
        samples: u8,
    },
    /// SIEVE (Zhang et al., NSDI 2024): a hand sweeps from old to new and evicts the first entry
    /// not used since its last pass.
    Sieve,
    /// S3-FIFO (Yang et al., SOSP 2023): a small queue weeds out the keys that are used once.
    S3Fifo,
    /// W-TinyLFU (Einziger et al., 2017), with a fixed window of 1%: a key displaces another only
    /// if it has been used more often.
    WTinyLfu,
    /// Resists scans and loops, and tunes itself between recency and reuse.
    #[default]
    Adaptive,
}

const DEFAULT_SAMPLES: u8 = 5;

impl Policy {
    /// Every policy, with its default settings.
    pub const ALL: &'static [Self] = &[
        Self::Lru,
        Self::Fifo,
        Self::SampledLru {
            samples: DEFAULT_SAMPLES,
        },
        Self::Sieve,
        Self::S3Fifo,
        Self::WTinyLfu,
        Self::Adaptive,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Lru => "lru",
            Self::Fifo => "fifo",
            Self::SampledLru { .. } => "sampled-lru",
            Self::Sieve => "sieve",
            Self::S3Fifo => "s3-fifo",
            Self::WTinyLfu => "w-tinylfu",
            Self::Adaptive => "adaptive",
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::SampledLru { samples } if samples != DEFAULT_SAMPLES => {
                f.pad(&format!("{}:{samples}", self.name()))
            }
            _ => f.pad(self.name()),
        }
    }
}

impl FromStr for Policy {
    type Err = ParsePolicyError;

    /// Ignores case.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lowercase = text.to_ascii_lowercase();
        if let Some(samples) = lowercase.strip_prefix("sampled-lru:") {
            return match samples.parse() {
                Ok(samples @ 1..) => Ok(Self::SampledLru { samples }),
                _ => Err(ParsePolicyError::Samples(samples.to_owned())),
            };
        }
        let named = Self::ALL.iter().find(|policy| policy.name() == lowercase);
        named
            .copied()
            .ok_or_else(|| ParsePolicyError::Unknown(text.to_owned()))
    }
}

/// Text that does not name a [`Policy`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParsePolicyError {
    /// No policy has this name.
    #[error("unknown policy {0:?}; the policies are {names}", names = names())]
    Unknown(String),
    /// What follows `sampled-lru:` is not a number of samples.
    #[error("sampled-lru takes 1 to 255 samples, not {0:?}")]
    Samples(String),
}

fn names() -> String {
    let names: Vec<_> = Policy::ALL.iter().map(|policy| policy.name()).collect();
    names.join(", ")
}
