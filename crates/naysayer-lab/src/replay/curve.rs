//! LRU's hits at every capacity, from one pass (Mattson's stack distances).
//!
//! A request hits in an LRU cache of `c` entries exactly when fewer than `c` other keys were
//! requested since its key last was.

use crate::trace::KeyId;
use crate::{Error, Progress, Trace};

/// The hits of an LRU cache at every capacity.
#[derive(Debug, Clone)]
pub struct LruCurve {
    /// Indexed by capacity, up to the number of distinct keys.
    hits: Vec<u64>,
    pub(super) requests: u64,
}

impl LruCurve {
    /// Finds the curve in one pass over `trace`.
    pub fn of(trace: &Trace, progress: &dyn Progress) -> Result<Self, Error> {
        progress.begin("Replaying", Some(trace.requests()));
        Self::within_stage(trace, progress)
    }

    pub(super) fn within_stage(trace: &Trace, progress: &dyn Progress) -> Result<Self, Error> {
        let mut distances = StackDistances::new(trace.distinct_keys());
        trace.for_each_request(progress, |key| distances.request(key))?;
        Ok(distances.finish())
    }

    /// The hits of a cache of `capacity` entries.
    pub fn hits(&self, capacity: usize) -> u64 {
        self.hits[capacity.min(self.hits.len() - 1)]
    }

    /// The smallest capacity that has at least so many hits, if any has.
    pub fn capacity_for(&self, hits: u64) -> Option<usize> {
        let capacity = self.hits.partition_point(|&fewer| fewer < hits);
        (capacity < self.hits.len()).then_some(capacity)
    }

    /// Each capacity at which the hits rise, with the hits there.
    pub fn steps(&self) -> impl Iterator<Item = (usize, u64)> {
        (1..)
            .zip(self.hits.windows(2))
            .filter_map(|(capacity, pair)| (pair[1] > pair[0]).then_some((capacity, pair[1])))
    }
}

const NEVER: usize = usize::MAX;
/// The timeline's length for each key. A longer one is compacted less often.
const TICKS_PER_KEY: usize = 8;

/// Marks each key's latest request on a timeline, so that a distance is a count of marks.
struct StackDistances {
    last_request: Vec<usize>,
    timeline: Timeline,
    /// How many requests first hit at each capacity.
    first_hits: Vec<u64>,
    keys_seen: usize,
}

impl StackDistances {
    fn new(keys: usize) -> Self {
        Self {
            last_request: vec![NEVER; keys],
            timeline: Timeline::new(keys * TICKS_PER_KEY),
            first_hits: vec![0; keys + 1],
            keys_seen: 0,
        }
    }

    #[inline]
    fn request(&mut self, key: KeyId) {
        if self.timeline.is_full() {
            self.compact();
        }
        let last = &mut self.last_request[key as usize];
        if *last == NEVER {
            self.keys_seen += 1;
        } else {
            self.first_hits[self.keys_seen - self.timeline.marks_before(*last)] += 1;
            self.timeline.unmark(*last);
        }
        *last = self.timeline.mark_next();
    }

    fn finish(self) -> LruCurve {
        let mut hits = self.first_hits;
        for capacity in 1..hits.len() {
            hits[capacity] += hits[capacity - 1];
        }
        // Only each key's first request misses in the largest cache.
        let requests = hits[hits.len() - 1] + self.keys_seen as u64;
        LruCurve { hits, requests }
    }

    /// Closes the gaps between marks, which keeps memory in step with keys and not with requests.
    #[cold]
    fn compact(&mut self) {
        for last in self.last_request.iter_mut().filter(|last| **last != NEVER) {
            *last = self.timeline.marks_before(*last);
        }
        self.timeline = Timeline::new(self.last_request.len() * TICKS_PER_KEY);
        for _ in 0..self.keys_seen {
            self.timeline.mark_next();
        }
    }
}

/// A bit for each tick, with a Fenwick tree of the counts of the words that are past.
struct Timeline {
    words: Vec<u64>,
    /// Indexed from 1.
    counts: Vec<u32>,
    now: usize,
}

impl Timeline {
    fn new(ticks: usize) -> Self {
        let words = ticks / 64 + 1;
        Self {
            words: vec![0; words],
            counts: vec![0; words + 1],
            now: 0,
        }
    }

    fn is_full(&self) -> bool {
        self.now == self.words.len() * 64
    }

    fn mark_next(&mut self) -> usize {
        let tick = self.now;
        self.words[tick / 64] |= 1 << (tick % 64);
        self.now += 1;
        if self.now.is_multiple_of(64) {
            self.count(tick / 64, self.words[tick / 64].count_ones() as i32);
        }
        tick
    }

    fn unmark(&mut self, tick: usize) {
        self.words[tick / 64] &= !(1 << (tick % 64));
        if tick / 64 < self.now / 64 {
            self.count(tick / 64, -1);
        }
    }

    fn marks_before(&self, tick: usize) -> usize {
        let mut marks = (self.words[tick / 64] & ((1 << (tick % 64)) - 1)).count_ones();
        let mut node = tick / 64;
        while node > 0 {
            marks += self.counts[node];
            node &= node - 1;
        }
        marks as usize
    }

    fn count(&mut self, word: usize, change: i32) {
        let mut node = word + 1;
        while let Some(count) = self.counts.get_mut(node) {
            *count = count.wrapping_add_signed(change);
            node += node & node.wrapping_neg();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn curve(requests: &[KeyId], keys: usize) -> LruCurve {
        let mut distances = StackDistances::new(keys);
        requests.iter().for_each(|&key| distances.request(key));
        distances.finish()
    }

    #[test]
    fn agrees_with_a_move_to_front_list_across_compactions() {
        let mut rng = fastrand::Rng::with_seed(3);
        for keys in [1, 2, 7, 8, 64, 300] {
            let requests: Vec<KeyId> = (0..5 * TICKS_PER_KEY * keys + 200)
                .map(|_| rng.u32(..keys as u32).min(rng.u32(..keys as u32)))
                .collect();
            let mut stack = Vec::new();
            let mut depths = Vec::new();
            for &key in &requests {
                if let Some(depth) = stack.iter().position(|&other| other == key) {
                    depths.push(depth);
                    stack.remove(depth);
                }
                stack.insert(0, key);
            }
            let curve = curve(&requests, keys);
            for capacity in 0..keys + 2 {
                let hits = depths.iter().filter(|&&depth| depth < capacity).count();
                assert_eq!(curve.hits(capacity), hits as u64);
            }
        }
    }

    #[test]
    fn a_loop_has_one_step() {
        let curve = curve(&[0, 1, 2, 0, 1, 2, 0], 3);
        assert_eq!(curve.steps().collect::<Vec<_>>(), [(3, 4)]);
        assert_eq!(curve.capacity_for(1), Some(3));
        assert_eq!(curve.capacity_for(5), None);
    }
}
