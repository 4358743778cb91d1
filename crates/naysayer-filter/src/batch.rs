//! Many keys a call.
//!
//! A filter larger than the processor's caches spends its time waiting for memory. A batch asks
//! for each key's line as soon as the key is hashed, and probes it [`AHEAD`] keys later.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use crate::arch;
use crate::filter::{self, Filter};
use crate::key::Key;
use crate::shape::{Probe, with_probe};

/// How many keys' lines are on their way at once.
const AHEAD: usize = 32;

impl Filter {
    /// Adds every key, and returns how many were new in the sense of [`insert`](Self::insert).
    pub fn insert_batch(&self, keys: impl IntoIterator<Item: Key>) -> usize {
        let mut new = 0;
        with_probe!(self, |probe| {
            pipeline(self.seed(), keys, prefetcher(probe), |_, hash| {
                new += usize::from(filter::insert(probe, hash));
            });
        });
        new
    }

    /// Adds every key, and writes whether each was new, in order, to the front of `was_new`.
    ///
    /// # Panics
    ///
    /// If there are more keys than `was_new` has room for.
    pub fn insert_each(&self, keys: impl IntoIterator<Item: Key>, was_new: &mut [bool]) {
        with_probe!(self, |probe| {
            pipeline(self.seed(), keys, prefetcher(probe), |index, hash| {
                was_new[index] = filter::insert(probe, hash);
            });
        });
    }

    /// Looks up every key, and writes the answers in order to the front of `answers`.
    ///
    /// ```
    /// let filter = naysayer_filter::Filter::new(1_000, 0.01)?;
    /// filter.insert_batch(["ant", "bee"]);
    ///
    /// let mut answers = [false; 3];
    /// filter.contains_batch(["ant", "bee", "cat"], &mut answers);
    /// assert_eq!(answers, [true, true, false]);
    /// # Ok::<(), naysayer_filter::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If there are more keys than `answers` has room for.
    pub fn contains_batch(&self, keys: impl IntoIterator<Item: Key>, answers: &mut [bool]) {
        with_probe!(self, |probe| {
            pipeline(self.seed(), keys, prefetcher(probe), |index, hash| {
                answers[index] = filter::contains(probe, hash);
            });
        });
    }

    pub(crate) fn prefetch(&self, hash: u64) {
        with_probe!(self, |probe| prefetcher(probe)(hash));
    }
}

/// The fastest way to fill a filter: while it is not shared, writes need not be atomic.
impl<K: Key> Extend<K> for Filter {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        with_probe!(self, |probe| {
            pipeline(self.seed(), keys, prefetcher(probe), |_, hash| {
                probe.words(hash, |word, mask| {
                    word.store(word.load(Relaxed) | mask, Relaxed);
                });
            });
        });
    }
}

#[inline(always)]
fn prefetcher(probe: impl Probe) -> impl Fn(u64) {
    move |hash| probe.lines(hash, arch::prefetch)
}

/// Calls `visit` with each key's index and hash, in order, once its lines have had time to arrive.
#[inline(always)]
pub(crate) fn pipeline(
    seed: u64,
    keys: impl IntoIterator<Item: Key>,
    prefetch: impl Fn(u64),
    mut visit: impl FnMut(usize, u64),
) {
    let mut waiting = [0; AHEAD];
    let mut count = 0;
    for key in keys {
        let hash = key.digest(seed);
        prefetch(hash);
        let due = mem::replace(&mut waiting[count % AHEAD], hash);
        if count >= AHEAD {
            visit(count - AHEAD, due);
        }
        count += 1;
    }
    for index in count.saturating_sub(AHEAD)..count {
        visit(index, waiting[index % AHEAD]);
    }
}
