//! The hash table from a key's hash to its slot.
//!
//! A bucket is one cache line that holds both tags and slots, so a lookup reads one line here and
//! one in the slab. Each bucket counts the entries that overflowed past it, as in Folly's F14.
//! That leaves no tombstones, which make a Swiss table double its size under a cache's churn.

use super::Slot;
use crate::hash::KeyHash;

const LANES: usize = 12;
/// Entries a bucket, on average: after a rebuild, and the range outside which one is due.
const REBUILT_LOAD: usize = 6;
const MAX_LOAD: usize = 8;
const MIN_LOAD: usize = 4;

#[derive(Clone, Default)]
#[repr(C, align(64))]
struct Bucket {
    /// Zero marks a free lane.
    tags: [u8; LANES],
    /// How many entries found this bucket full and live further on.
    overflowed: u32,
    slots: [Slot; LANES],
}

impl Bucket {
    /// The lanes that hold `tag`.
    #[inline]
    fn lanes(&self, tag: u8) -> impl Iterator<Item = usize> + use<> {
        let mut matches = 0u32;
        for (lane, &held) in self.tags.iter().enumerate() {
            matches |= u32::from(held == tag) << lane;
        }
        std::iter::from_fn(move || {
            let lane = (matches != 0).then(|| matches.trailing_zeros() as usize)?;
            matches &= matches - 1;
            Some(lane)
        })
    }

    #[inline]
    fn lane_of(&self, hash: KeyHash, slot: Slot) -> Option<usize> {
        self.lanes(hash.tag())
            .find(|&lane| self.slots[lane] == slot)
    }
}

#[derive(Default)]
pub(crate) struct Index {
    buckets: Box<[Bucket]>,
}

impl Index {
    /// Indexes the slots `0..`, which have these hashes.
    pub(crate) fn of(hashes: impl ExactSizeIterator<Item = KeyHash>) -> Self {
        let buckets = vec![Bucket::default(); hashes.len() / REBUILT_LOAD + 1].into();
        let mut index = Self { buckets };
        for (slot, hash) in (0..).zip(hashes) {
            index.insert(hash, slot);
        }
        index
    }

    /// Whether the table is the right size for `len` entries.
    #[inline]
    pub(crate) fn suits(&self, len: usize) -> bool {
        let buckets = self.buckets.len();
        (buckets.saturating_sub(2) * MIN_LOAD..=buckets * MAX_LOAD).contains(&len)
    }

    #[inline]
    fn next(&self, at: usize) -> usize {
        if at + 1 == self.buckets.len() {
            0
        } else {
            at + 1
        }
    }

    #[inline]
    pub(crate) fn find(
        &self,
        hash: KeyHash,
        mut is_match: impl FnMut(Slot) -> bool,
    ) -> Option<Slot> {
        let home = hash.bucket(self.buckets.len());
        let mut at = home;
        loop {
            let bucket = self.buckets.get(at)?;
            for lane in bucket.lanes(hash.tag()) {
                if is_match(bucket.slots[lane]) {
                    return Some(bucket.slots[lane]);
                }
            }
            if bucket.overflowed == 0 {
                return None;
            }
            at = self.next(at);
            if at == home {
                return None;
            }
        }
    }

    /// The table must [suit](Self::suits) its new length.
    #[inline]
    pub(crate) fn insert(&mut self, hash: KeyHash, slot: Slot) {
        let mut at = hash.bucket(self.buckets.len());
        loop {
            let bucket = &mut self.buckets[at];
            if let Some(lane) = bucket.lanes(0).next() {
                bucket.tags[lane] = hash.tag();
                bucket.slots[lane] = slot;
                return;
            }
            bucket.overflowed += 1;
            at = self.next(at);
        }
    }

    /// `slot` must be indexed under `hash`.
    #[inline]
    pub(crate) fn remove(&mut self, hash: KeyHash, slot: Slot) {
        let mut at = hash.bucket(self.buckets.len());
        loop {
            let bucket = &mut self.buckets[at];
            if let Some(lane) = bucket.lane_of(hash, slot) {
                bucket.tags[lane] = 0;
                return;
            }
            bucket.overflowed -= 1;
            at = self.next(at);
        }
    }
}
