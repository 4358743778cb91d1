//! The adaptive policy's clock, which also tells what LRU would have held.
//!
//! Time is counted in distinct keys, so a burst on a few keys ages nothing. An *epoch* is a small
//! share of the cache's size in distinct keys, and a *lap* is the whole of it. LRU holds just the
//! keys used within the length of a lap: Che's "characteristic time", measured instead of derived.
//!
//! Only a new entry ends an epoch. While nothing is added nothing has to be chosen, so time stands
//! still, and hits soon stop writing to memory.

const EPOCHS_PER_CACHE: u32 = 32;
/// Keeps an epoch longer than a burst of related uses, however small the cache.
const MIN_EPOCH_KEYS: u32 = 16;

pub(super) struct Epochs {
    now: u32,
    /// Distinct keys still to be used in this epoch.
    remaining: u32,
    /// Distinct keys used in this lap, and the epochs since it began.
    lap_keys: u32,
    lap_epochs: u32,
    /// LRU holds the keys that were used at most this many epochs ago.
    horizon: u32,
}

impl Default for Epochs {
    fn default() -> Self {
        Self {
            now: 0,
            remaining: MIN_EPOCH_KEYS,
            lap_keys: 0,
            lap_epochs: 0,
            horizon: 0,
        }
    }
}

impl Epochs {
    #[inline]
    pub(super) fn now(&self) -> u32 {
        self.now
    }

    /// Whether LRU would still hold a key last used `age` epochs ago.
    #[inline]
    pub(super) fn lru_holds(&self, age: u32) -> bool {
        age <= self.horizon
    }

    /// Counts a use of a key last used `age` epochs ago.
    #[inline]
    pub(super) fn count(&mut self, age: u32) {
        self.lap_keys = self.lap_keys.wrapping_add(u32::from(age > self.lap_epochs));
        self.remaining = self.remaining.saturating_sub(u32::from(age > 0));
    }

    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.remaining == 0
    }

    /// Starts the next epoch of a cache that holds `entries` when it is full.
    pub(super) fn advance(&mut self, entries: u32) {
        self.now = self.now.wrapping_add(1);
        self.remaining = (entries / EPOCHS_PER_CACHE).max(MIN_EPOCH_KEYS);
        if self.lap_keys >= entries {
            self.horizon = self.lap_epochs;
            (self.lap_keys, self.lap_epochs) = (0, 0);
        } else {
            self.lap_epochs = self.lap_epochs.saturating_add(1);
            self.horizon = self.horizon.max(self.lap_epochs);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Goes round a loop of keys, and says whether LRU is thought to hit at the end.
    fn lru_hits_in_loop(keys: usize, entries: u32) -> bool {
        let mut epochs = Epochs::default();
        let mut last_used = vec![None; keys];
        let mut age = 0;
        for key in (0..keys).cycle().take(10 * keys) {
            let now = epochs.now();
            age = last_used[key]
                .replace(now)
                .map_or(u32::MAX, |then| now - then);
            epochs.count(age);
            if epochs.is_over() {
                epochs.advance(entries);
            }
        }
        epochs.lru_holds(age)
    }

    #[test]
    fn the_horizon_is_within_a_tenth_of_lrus() {
        assert!(lru_hits_in_loop(900, 1000));
        assert!(!lru_hits_in_loop(1100, 1000));
    }
}
