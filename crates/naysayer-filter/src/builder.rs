//! Collects a filter's settings.

use crate::error::Error;
use crate::filter::Filter;
use crate::plan::Plan;

pub(crate) const DEFAULT_RATE: f64 = 0.01;

/// The settings of a [`Filter`]. Any two of capacity, rate and memory decide the third.
///
/// ```
/// use naysayer_filter::Filter;
///
/// // As many keys as fit in a mebibyte at 0.1%.
/// let filter = Filter::builder().memory(1 << 20).rate(0.001).seed(42).build()?;
/// assert!(filter.capacity() > 500_000);
/// # Ok::<(), naysayer_filter::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Builder {
    capacity: Option<u64>,
    rate: Option<f64>,
    memory: Option<u64>,
    seed: u64,
}

impl Builder {
    /// The number of distinct keys up to which the rate must hold.
    pub fn capacity(mut self, keys: u64) -> Self {
        self.capacity = Some(keys);
        self
    }

    /// The share of absent keys that may be answered "maybe". It defaults to 0.01, unless capacity
    /// and memory decide it.
    pub fn rate(mut self, rate: f64) -> Self {
        self.rate = Some(rate);
        self
    }

    /// The most bytes that the bits may take.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// The hash seed, 0 by default. Filters with different seeds have different false positives,
    /// and cannot be combined.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Checks the settings and sizes the filter, without allocating it.
    ///
    /// # Errors
    ///
    /// If a setting is missing or invalid, or the settings cannot all be met.
    pub fn plan(&self) -> Result<Plan, Error> {
        let rate = self.rate.unwrap_or(DEFAULT_RATE);
        match (self.capacity, self.memory) {
            (None, None) => Err(Error::Unsized),
            (None, Some(bytes)) => Plan::with_most_keys(rate, bytes),
            (Some(keys), Some(bytes)) if self.rate.is_none() => Plan::with_lowest_rate(keys, bytes),
            (Some(keys), bytes) => Plan::new(keys, rate)?.within(bytes.unwrap_or(u64::MAX)),
        }
    }

    /// Makes an empty filter.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Self::plan), or if the system refuses the memory.
    pub fn build(&self) -> Result<Filter, Error> {
        Filter::from_plan(self.plan()?, self.seed)
    }
}
