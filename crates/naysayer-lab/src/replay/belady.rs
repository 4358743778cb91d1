//! The most hits that any policy could have had, in one forward pass.
//!
//! Belady's rule evicts the key whose next use is farthest away. Its hits can be counted without
//! looking ahead. A request hits if its key kept an entry during all the requests since its
//! previous one. One entry always goes to the key being requested, so those gaps compete for the
//! other `capacity - 1`. That is interval scheduling, where it is optimal to take gaps in order of
//! their end, and to give each the entry that fell free last before it began.

use std::num::NonZero;

use crate::trace::KeyId;

pub(super) struct Belady {
    /// When each key was last requested, counting from 1; 0 for never.
    last_request: Vec<u64>,
    now: u64,
    /// The time up to which each entry in use is taken.
    taken_until: TimeSet,
    unused_entries: usize,
}

impl Belady {
    /// A cache that admits every missed key, as the policies that it bounds do.
    pub(super) fn new(capacity: NonZero<usize>, keys: usize, requests: u64) -> Self {
        Self {
            last_request: vec![0; keys],
            now: 0,
            taken_until: TimeSet::new(requests),
            unused_entries: capacity.get() - 1,
        }
    }

    /// Whether the request hits.
    #[inline]
    pub(super) fn request(&mut self, key: KeyId) -> bool {
        self.now += 1;
        let previous = std::mem::replace(&mut self.last_request[key as usize], self.now);
        if previous == 0 {
            return false;
        }
        if previous + 1 == self.now {
            return true;
        }
        match self.taken_until.latest_up_to(previous) {
            Some(time) => self.taken_until.remove(time),
            None if self.unused_entries > 0 => self.unused_entries -= 1,
            None => return false,
        }
        self.taken_until.insert(self.now - 1);
        true
    }
}

/// A bit for each time. Each higher level has a bit for each word below it that is not zero.
struct TimeSet {
    levels: Vec<Vec<u64>>,
}

impl TimeSet {
    fn new(end: u64) -> Self {
        let words = |bits: u64| bits / 64 + 1;
        let sizes =
            std::iter::successors(Some(words(end)), |&size| (size > 1).then(|| words(size)));
        Self {
            levels: sizes.map(|size| vec![0; size as usize]).collect(),
        }
    }

    fn insert(&mut self, mut at: u64) {
        for level in &mut self.levels {
            level[(at / 64) as usize] |= 1 << (at % 64);
            at /= 64;
        }
    }

    fn remove(&mut self, mut at: u64) {
        for level in &mut self.levels {
            let word = &mut level[(at / 64) as usize];
            *word &= !(1 << (at % 64));
            if *word != 0 {
                return;
            }
            at /= 64;
        }
    }

    fn latest_up_to(&self, mut at: u64) -> Option<u64> {
        for (height, level) in self.levels.iter().enumerate() {
            let earlier = level[(at / 64) as usize] & (u64::MAX >> (63 - at % 64));
            if let Some(bit) = earlier.checked_ilog2() {
                let descend = |word: u64, level: &Vec<u64>| {
                    word * 64 + u64::from(level[word as usize].ilog2())
                };
                let found = at / 64 * 64 + u64::from(bit);
                return Some(self.levels[..height].iter().rev().fold(found, descend));
            }
            at = (at / 64).checked_sub(1)?;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hits(requests: &[KeyId], capacity: usize) -> usize {
        let keys = *requests.iter().max().unwrap() as usize + 1;
        let mut cache = Belady::new(capacity.try_into().unwrap(), keys, requests.len() as u64);
        requests.iter().filter(|&&key| cache.request(key)).count()
    }

    fn hits_by_looking_ahead(requests: &[KeyId], capacity: usize) -> usize {
        let mut held: Vec<(usize, KeyId)> = Vec::new();
        let mut hits = 0;
        for (now, &key) in requests.iter().enumerate() {
            if let Some(at) = held.iter().position(|&(_, other)| other == key) {
                hits += 1;
                held.remove(at);
            } else if held.len() == capacity {
                held.sort_unstable();
                held.pop();
            }
            let wait = requests[now + 1..].iter().position(|&next| next == key);
            held.push((wait.map_or(usize::MAX, |wait| now + wait), key));
        }
        hits
    }

    #[test]
    fn the_textbook_reference_string_has_nine_faults_in_three_frames() {
        let pages = [7, 0, 1, 2, 0, 3, 0, 4, 2, 3, 0, 3, 2, 1, 2, 0, 1, 7, 0, 1];
        assert_eq!(pages.len() - hits(&pages, 3), 9);
    }

    #[test]
    fn agrees_with_evicting_the_farthest_next_use() {
        let mut rng = fastrand::Rng::with_seed(2);
        for round in 0..300 {
            // The long traces reach a third level of the set.
            let (length, keys) = if round % 60 == 0 {
                (9_000, 400)
            } else {
                (200, 30)
            };
            let keys = rng.u32(1..keys);
            let requests: Vec<KeyId> = (0..rng.usize(length / 2..length))
                .map(|_| rng.u32(..keys).min(rng.u32(..keys)))
                .collect();
            let capacity = rng.usize(1..=keys as usize + 1);
            assert_eq!(
                hits(&requests, capacity),
                hits_by_looking_ahead(&requests, capacity)
            );
        }
    }
}
