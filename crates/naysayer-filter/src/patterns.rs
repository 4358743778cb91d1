//! The bit patterns that keys set in a word.
//!
//! Loading a pattern and rotating it takes a third of the instructions that setting three bits one
//! by one does. A table is 2 KiB, so it stays in the first-level cache. The tables are part of the
//! file format.

type Table = [u64; 256];

/// 256 patterns with the same number of bits. They are kept inverted, which spares a lookup from
/// inverting each word that it has waited for.
pub(crate) struct Patterns(Table);

impl Patterns {
    const fn new(mut table: Table) -> Self {
        let mut index = 0;
        while index < 256 {
            table[index] = !table[index];
            index += 1;
        }
        Self(table)
    }

    #[inline(always)]
    pub(crate) fn mask(&self, index: u8, rotation: u32) -> u64 {
        !self.0[usize::from(index)].rotate_left(rotation)
    }
}

/// The most bits that a key sets in one word.
pub(crate) const MAX_WEIGHT: u8 = 3;

static TABLES: [Patterns; MAX_WEIGHT as usize] = [
    Patterns::new([1; 256]),
    Patterns::new(pairs()),
    Patterns::new(triples()),
];

/// The patterns that have `weight` bits set.
pub(crate) const fn with_weight(weight: u8) -> &'static Patterns {
    &TABLES[weight as usize - 1]
}

const fn pairs() -> Table {
    let mut table = [0; 256];
    let mut index = 0;
    while index < 256 {
        table[index] = 1 | 2 << (index % 63);
        index += 1;
    }
    table
}

/// An even sample of the 651 three-bit patterns that are not rotations of each other.
const fn triples() -> Table {
    let mut all = [0; 651];
    let mut count = 0;
    let mut second = 1;
    while second <= 21 {
        let mut third = 2 * second;
        while third < 64 - second {
            all[count] = 1 | 1 << second | 1 << third;
            count += 1;
            third += 1;
        }
        second += 1;
    }
    let mut table = [0; 256];
    let mut index = 0;
    while index < 256 {
        table[index] = all[index * 651 / 256];
        index += 1;
    }
    table
}

/// The chances that a random rotated pattern covers a given one, two and three bits of another.
pub(crate) const fn overlap(weight: u8) -> [f64; 3] {
    const OVERLAPS: [[f64; 3]; MAX_WEIGHT as usize] = [
        [1.0 / 64.0, 0.0, 0.0],
        [2.0 / 64.0, pair_overlap(&pairs()), 0.0],
        [3.0 / 64.0, pair_overlap(&triples()), 1.0 / (256.0 * 64.0)],
    ];
    OVERLAPS[weight as usize - 1]
}

/// A distance between bits that is common in the table is both asked for and covered more often.
const fn pair_overlap(table: &Table) -> f64 {
    let (mut sum, mut sum_of_squares) = (0, 0);
    let mut distance = 1;
    while distance < 64 {
        let mut pairs = 0;
        let mut index = 0;
        while index < 256 {
            pairs += (table[index] & table[index].rotate_left(distance)).count_ones();
            index += 1;
        }
        sum += pairs;
        sum_of_squares += pairs * pairs;
        distance += 1;
    }
    sum_of_squares as f64 / sum as f64 / (256.0 * 64.0)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn patterns_have_their_weight() {
        for weight in 1..=MAX_WEIGHT {
            let mut weights =
                (0..=255).map(|index| with_weight(weight).mask(index, 0).count_ones());
            assert!(weights.all(|bits| bits == u32::from(weight)));
        }
    }

    #[test]
    fn no_triple_is_a_rotation_of_another() {
        let rotations = |mask: u64| (0..64).map(move |by| mask.rotate_left(by));
        let masks: HashSet<u64> = triples().into_iter().flat_map(rotations).collect();
        assert_eq!(masks.len(), 256 * 64);
    }
}
