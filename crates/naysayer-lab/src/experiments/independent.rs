//! The filter that the formula describes, to hold the real ones against.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Hashes a key afresh for each of its bits, which the formula assumes and no fast filter does.
pub(super) struct IndependentHashes {
    words: Vec<u64>,
    bits: u64,
    seeds: Vec<u64>,
}

impl IndependentHashes {
    pub(super) fn new(bits: u64, hashes: u32, rng: &mut fastrand::Rng) -> Self {
        Self {
            words: vec![0; bits.div_ceil(64) as usize],
            bits,
            seeds: (0..hashes).map(|_| rng.u64(..)).collect(),
        }
    }

    pub(super) fn insert(&mut self, key: &[u8]) {
        for &seed in &self.seeds {
            let (word, mask) = self.place(key, seed);
            self.words[word] |= mask;
        }
    }

    pub(super) fn contains(&self, key: &[u8]) -> bool {
        let mut places = self.seeds.iter().map(|&seed| self.place(key, seed));
        places.all(|(word, mask)| self.words[word] & mask != 0)
    }

    fn place(&self, key: &[u8], seed: u64) -> (usize, u64) {
        let bit = xxh3_64_with_seed(key, seed) % self.bits;
        ((bit / 64) as usize, 1 << (bit % 64))
    }
}
