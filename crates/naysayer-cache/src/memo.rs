//! Memoized functions.

use std::fmt;
use std::hash::Hash;

use crate::Cache;

type Function<'f, K, V> = dyn Fn(&Memo<'f, K, V>, K) -> V + Send + Sync + 'f;

/// A function that remembers its results, like one under Python's `functools.lru_cache`.
///
/// The function is handed the `Memo` so that it can recurse. Several arguments go in a tuple.
/// Threads that call it with the same argument at once share one evaluation.
///
/// ```
/// use naysayer_cache::Memo;
///
/// let fib = Memo::new(128, |fib, n: u64| if n < 2 { n } else { fib.call(n - 1) + fib.call(n - 2) });
/// assert_eq!(fib.call(90), 2_880_067_194_370_816_120);
/// assert_eq!(fib.cache().stats().misses, 91);
/// ```
pub struct Memo<'f, K, V> {
    cache: Cache<K, V>,
    function: Box<Function<'f, K, V>>,
}

impl<'f, K: Hash + Eq + Clone, V: Clone> Memo<'f, K, V> {
    /// Remembers up to `max_entries` results of `function`.
    pub fn new(max_entries: u64, function: impl Fn(&Self, K) -> V + Send + Sync + 'f) -> Self {
        Self::with_cache(Cache::new(max_entries), function)
    }

    /// Remembers results in `cache`, which can have any bound, policy and expiry.
    pub fn with_cache(
        cache: Cache<K, V>,
        function: impl Fn(&Self, K) -> V + Send + Sync + 'f,
    ) -> Self {
        Self {
            cache,
            function: Box::new(function),
        }
    }

    /// The function's result for `argument`.
    pub fn call(&self, argument: K) -> V {
        self.cache
            .get_or_load(&argument, || (self.function)(self, argument.clone()))
    }

    /// The results, for [`stats`](Cache::stats), [`remove`](Cache::remove) or
    /// [`clear`](Cache::clear).
    pub fn cache(&self) -> &Cache<K, V> {
        &self.cache
    }
}

impl<K, V> fmt::Debug for Memo<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo")
            .field("cache", &self.cache)
            .finish_non_exhaustive()
    }
}
