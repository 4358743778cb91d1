//! TinyLFU's estimate of how often each key was used lately: a count-min sketch of 4-bit counters.

use crate::hash::KeyHash;

const MAX_COUNT: u64 = 15;
/// All counts are halved after this many uses for each entry, as in libCacheSim.
const USES_PER_ENTRY: usize = 32;
/// Odd multipliers, one for each of a key's counters.
const MIXERS: [u64; 4] = [
    0xbf58_476d_1ce4_e5b9,
    0x94d0_49bb_1331_11eb,
    0xff51_afd7_ed55_8ccd,
    0xc4ce_b9fe_1a85_ec53,
];

#[derive(Default)]
pub(super) struct Frequencies {
    /// Sixteen counters a word, and a power of two of words.
    words: Vec<u64>,
    uses: usize,
}

impl Frequencies {
    /// The word and the shift of each of a key's counters. There must be a word.
    fn counters(&self, hash: KeyHash) -> [(usize, u64); 4] {
        MIXERS.map(|mixer| {
            let mixed = hash.widen().wrapping_mul(mixer);
            (
                (mixed >> 28) as usize & (self.words.len() - 1),
                (mixed >> 60) * 4,
            )
        })
    }

    pub(super) fn estimate(&self, hash: KeyHash) -> u64 {
        let counts = self
            .counters(hash)
            .map(|(word, shift)| self.words[word] >> shift & MAX_COUNT);
        counts.into_iter().fold(MAX_COUNT, u64::min)
    }

    /// Counts a use of a key in a cache that now holds `entries`.
    pub(super) fn record(&mut self, hash: KeyHash, entries: usize) {
        self.fit(entries);
        for (word, shift) in self.counters(hash) {
            if self.words[word] >> shift & MAX_COUNT < MAX_COUNT {
                self.words[word] += 1 << shift;
            }
        }
        self.uses += 1;
        if self.uses >= USES_PER_ENTRY * entries.max(1) {
            self.uses = 0;
            self.words
                .iter_mut()
                .for_each(|word| *word = *word >> 1 & 0x7777_7777_7777_7777);
        }
    }

    /// Keeps about a word for each entry. Doubling copies the table, which keeps every estimate.
    fn fit(&mut self, entries: usize) {
        let wanted = entries.max(8).next_power_of_two();
        if self.words.is_empty() || self.words.len() > 2 * wanted {
            self.words = vec![0; wanted];
        }
        while self.words.len() < wanted {
            self.words.extend_from_within(..);
        }
    }
}
