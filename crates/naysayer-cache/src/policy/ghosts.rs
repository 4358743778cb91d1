//! A lossy memory of keys that were evicted, at four bytes a key.

use crate::hash::KeyHash;

const WAYS: usize = 8;

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Bucket {
    /// Zero marks a free way.
    fingerprints: [u16; WAYS],
    stamps: [u16; WAYS],
}

/// Fingerprints, each with a time. A full bucket forgets its oldest.
#[derive(Default)]
pub(super) struct Ghosts {
    buckets: Box<[Bucket]>,
    /// Stamps drop this many low bits of the time.
    coarseness: u32,
}

impl Ghosts {
    /// Makes room for about `keys` keys. A change of size forgets everything, so small ones wait.
    #[inline]
    pub(super) fn fit(&mut self, keys: usize) {
        let (wanted, actual) = (keys.div_ceil(WAYS), self.buckets.len());
        if wanted > actual + actual / 2 || wanted < actual / 2 {
            self.buckets = vec![Bucket::default(); wanted].into();
            self.coarseness = (keys / 1024).checked_ilog2().unwrap_or(0);
        }
    }

    /// Remembers a key that was last seen `age` ticks before `now`.
    #[inline]
    pub(super) fn insert(&mut self, hash: KeyHash, age: u32, now: u32) {
        let stamp = (now.wrapping_sub(age) >> self.coarseness) as u16;
        let now = (now >> self.coarseness) as u16;
        let Some(bucket) = self.buckets.get_mut(hash.bucket(self.buckets.len())) else {
            return;
        };
        let staleness = |&way: &usize| match bucket.fingerprints[way] {
            0 => u16::MAX,
            _ => now.wrapping_sub(bucket.stamps[way]),
        };
        let way = (0..WAYS).max_by_key(staleness).unwrap_or(0);
        bucket.fingerprints[way] = hash.fingerprint();
        bucket.stamps[way] = stamp;
    }

    /// Forgets a key, and returns how many ticks ago it was last seen.
    #[inline]
    pub(super) fn take(&mut self, hash: KeyHash, now: u32) -> Option<u32> {
        let bucket = self.buckets.get_mut(hash.bucket(self.buckets.len()))?;
        let way = bucket
            .fingerprints
            .iter()
            .position(|&held| held == hash.fingerprint())?;
        bucket.fingerprints[way] = 0;
        let age = ((now >> self.coarseness) as u16).wrapping_sub(bucket.stamps[way]);
        Some(u32::from(age) << self.coarseness)
    }
}
