//! The keys that a queue would still hold if it were a little longer.

use crate::hash::KeyHash;
use crate::policy::ghosts::is_misfit;

/// A margin is a twentieth of the cache.
const ENTRIES_PER_KEY: usize = 20;

/// The fingerprints of a queue's latest victims. Each stays until another lands on it.
#[derive(Default)]
pub(super) struct Margin(Box<[u16]>);

impl Margin {
    #[inline]
    pub(super) fn insert(&mut self, hash: KeyHash, entries: usize) {
        let wanted = entries / ENTRIES_PER_KEY + 1;
        if is_misfit(self.0.len(), wanted) {
            self.0 = vec![0; wanted].into();
        }
        self.0[hash.bucket(self.0.len())] = hash.fingerprint();
    }

    /// Forgets a key, and returns whether it was there.
    #[inline]
    pub(super) fn take(&mut self, hash: KeyHash) -> bool {
        let held = self.0.get_mut(hash.bucket(self.0.len()));
        held.filter(|held| **held == hash.fingerprint())
            .map(std::mem::take)
            .is_some()
    }
}
