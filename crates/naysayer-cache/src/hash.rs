//! The default hasher, and how a key's hash is divided between its uses.

use std::fmt;
use std::hash::BuildHasher;

use foldhash::SharedSeed;
use foldhash::fast::{FoldHasher, SeedableRandomState};

/// The hasher that caches use unless given another: fast, and seeded at random.
///
/// It is not cryptographic, and its output may change between releases.
#[derive(Clone)]
pub struct DefaultHashBuilder(SeedableRandomState);

impl DefaultHashBuilder {
    pub(crate) fn with_seed(seed: u64) -> Self {
        Self(SeedableRandomState::with_seed(
            seed,
            SharedSeed::global_fixed(),
        ))
    }
}

impl Default for DefaultHashBuilder {
    fn default() -> Self {
        Self(SeedableRandomState::random())
    }
}

impl BuildHasher for DefaultHashBuilder {
    type Hasher = FoldHasher<'static>;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        self.0.build_hasher()
    }
}

impl fmt::Debug for DefaultHashBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DefaultHashBuilder").finish_non_exhaustive()
    }
}

/// The half of a key's hash that is used within a shard. The other half chooses the shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyHash(u32);

impl KeyHash {
    #[inline]
    pub(crate) fn new(hash: u64) -> Self {
        Self(hash as u32)
    }

    /// One of `buckets`, chosen by the high bits.
    #[inline]
    pub(crate) fn bucket(self, buckets: usize) -> usize {
        ((u64::from(self.0) * buckets as u64) >> 32) as usize
    }

    /// The low bits, which tell apart the keys of one bucket. Never zero, which marks a free slot.
    #[inline]
    pub(crate) fn tag(self) -> u8 {
        (self.0 as u8).max(1)
    }

    /// A longer [`tag`](Self::tag), for tables that have no key to confirm a match with.
    #[inline]
    pub(crate) fn fingerprint(self) -> u16 {
        (self.0 as u16).max(1)
    }

    /// The hash spread over 64 bits.
    #[inline]
    pub(crate) fn widen(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}
