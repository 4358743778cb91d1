//! The hash table from a key's hash to its slot.
//!
//! A bucket is one cache line that holds both tags and slots, so a lookup reads one line here and
//! one in the slab. Each bucket counts the entries that overflowed past it, as in Folly's F14.
//! That leaves no tombstones, which make a Swiss table double its size under a cache's churn.

use super::Slot;
use crate::arch;
use crate::hash::KeyHash;

const LANES: usize = 12;
/// Entries a bucket, on average, after a rebuild.
const REBUILT_LOAD: usize = 6;
/// The same once the cache is full and has no more need of room to grow.
const COMPACT_LOAD: usize = 7;
/// Outside this range a rebuild is due.
const MAX_LOAD: usize = 8;
const MIN_LOAD: usize = 4;

#[derive(Clone, Default)]
#[repr(C, align(64))]
struct Bucket {
    /// A tag for each lane, where zero marks a free one, then four counts of overflows. They are one
    /// array so that one instruction can compare all the tags.
    header: [u8; 16],
    slots: [Slot; LANES],
}

impl Bucket {
    /// The lanes that hold `tag`.
    #[inline]
    fn lanes(&self, tag: u8) -> impl Iterator<Item = usize> + use<> {
        let mut matches = arch::matching_bytes(&self.header, tag) & ((1 << LANES) - 1);
        std::iter::from_fn(move || {
            let lane = (matches != 0).then(|| matches.trailing_zeros() as usize)?;
            matches &= matches - 1;
            Some(lane)
        })
    }

    #[inline]
    fn has_overflowed(&self, hash: KeyHash) -> bool {
        self.header[overflow_counter(hash)] > 0
    }

    /// A counter that reaches its limit stays there, which costs only time until the next rebuild.
    #[inline]
    fn count_overflow(&mut self, hash: KeyHash, change: i8) {
        let counter = &mut self.header[overflow_counter(hash)];
        if *counter < u8::MAX {
            *counter = counter.wrapping_add_signed(change);
        }
    }

    #[inline]
    fn lane_of(&self, hash: KeyHash, slot: Slot) -> Option<usize> {
        self.lanes(hash.tag())
            .find(|&lane| self.slots[lane] == slot)
    }
}

/// Overflows are counted by tag, so that one of them sends only a quarter of the misses further.
#[inline]
fn overflow_counter(hash: KeyHash) -> usize {
    LANES + usize::from(hash.tag()) % (16 - LANES)
}

#[derive(Default)]
pub(crate) struct Index {
    buckets: Box<[Bucket]>,
}

impl Index {
    /// Indexes the slots `0..`, which have these hashes.
    pub(crate) fn of(hashes: impl ExactSizeIterator<Item = KeyHash>) -> Self {
        Self::with_load(hashes, REBUILT_LOAD)
    }

    /// Like [`of`](Self::of), with less room to grow.
    pub(crate) fn compact(hashes: impl ExactSizeIterator<Item = KeyHash>) -> Self {
        Self::with_load(hashes, COMPACT_LOAD)
    }

    fn with_load(hashes: impl ExactSizeIterator<Item = KeyHash>, load: usize) -> Self {
        let buckets = vec![Bucket::default(); hashes.len() / load + 1].into();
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

    /// Starts fetching the bucket that `hash` belongs in.
    #[inline]
    pub(crate) fn prefetch(&self, hash: KeyHash) {
        arch::prefetch(
            self.buckets
                .as_ptr()
                .wrapping_add(hash.bucket(self.buckets.len())),
        );
    }

    #[inline]
    fn next(&self, at: usize) -> usize {
        if at + 1 == self.buckets.len() {
            0
        } else {
            at + 1
        }
    }

    #[inline(always)]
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
            if !bucket.has_overflowed(hash) {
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
                bucket.header[lane] = hash.tag();
                bucket.slots[lane] = slot;
                return;
            }
            bucket.count_overflow(hash, 1);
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
                bucket.header[lane] = 0;
                return;
            }
            bucket.count_overflow(hash, -1);
            at = self.next(at);
        }
    }
}

#[cfg(test)]
impl Index {
    /// Checks that it holds `len` entries, under the right tags and with exact overflow counts.
    pub(crate) fn audit(&self, len: usize, hash_of: impl Fn(Slot) -> KeyHash) {
        let mut recount = vec![Bucket::default(); self.buckets.len()];
        let mut entries = 0;
        for (at, bucket) in self.buckets.iter().enumerate() {
            for lane in (0..LANES).filter(|&lane| bucket.header[lane] != 0) {
                let hash = hash_of(bucket.slots[lane]);
                recount[at].header[lane] = hash.tag();
                let mut passed = hash.bucket(self.buckets.len());
                while passed != at {
                    recount[passed].count_overflow(hash, 1);
                    passed = self.next(passed);
                }
                entries += 1;
            }
        }
        assert!(std::iter::zip(&self.buckets, &recount).all(|(a, b)| a.header == b.header));
        assert_eq!(entries, len);
        assert!(self.suits(len));
    }
}
