//! Counters.

/// What a cache has done since it was built, and what it holds now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Lookups that found a stored value.
    pub hits: u64,
    /// Lookups that did not, including those that joined another caller's load.
    pub misses: u64,
    /// Entries evicted to keep the bound, or too heavy to be stored.
    pub evictions: u64,
    /// Entries removed because their time ran out.
    pub expirations: u64,
    /// Entries held now.
    pub entries: usize,
    /// Their total weight.
    pub weight: u64,
}

impl Stats {
    /// Hits as a share of all lookups, or 0 before the first.
    pub fn hit_ratio(&self) -> f64 {
        self.hits as f64 / (self.hits + self.misses).max(1) as f64
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            hits: self.hits + other.hits,
            misses: self.misses + other.misses,
            evictions: self.evictions + other.evictions,
            expirations: self.expirations + other.expirations,
            entries: self.entries + other.entries,
            weight: self.weight.saturating_add(other.weight),
        }
    }
}
