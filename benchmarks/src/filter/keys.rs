//! Keys, made before the clock starts, and threads to share them out.

use std::hash::Hash;
use std::hint::{black_box, spin_loop};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use naysayer_filter::Key;
use xxhash_rust::xxh3::xxh3_64;

pub(super) trait Keys: Sync {
    const NAME: &str;
    type Key: Key + Hash + ?Sized;

    fn len(&self) -> usize;
    fn get(&self, range: Range<usize>) -> impl Iterator<Item = &Self::Key>;

    /// For sbbf-rs, which leaves hashing to its caller.
    fn xxh3(key: &Self::Key) -> u64;
}

/// Random integers with the top bit set, so that none is among a filter's `0..capacity`.
pub(super) struct Integers(pub(super) Vec<u64>);

impl Integers {
    pub(super) fn new(count: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        Self((0..count).map(|_| rng.u64(1 << 63..)).collect())
    }
}

impl Keys for Integers {
    const NAME: &str = "u64 keys";
    type Key = u64;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, range: Range<usize>) -> impl Iterator<Item = &u64> {
        self.0[range].iter()
    }

    #[inline(always)]
    fn xxh3(key: &u64) -> u64 {
        xxh3_64(&key.to_le_bytes())
    }
}

/// Pairs of account identifiers, as a table of follows or blocks has.
pub(super) struct Strings(Vec<u8>);

impl Strings {
    const BYTES: usize = 65;

    pub(super) fn new(count: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut bytes = Vec::with_capacity(count * Self::BYTES);
        for _ in 0..count {
            for prefix in ["did:plc:", "|did:plc:"] {
                bytes.extend_from_slice(prefix.as_bytes());
                bytes.extend((0..24).map(|_| rng.u8(b'a'..=b'z')));
            }
        }
        Self(bytes)
    }
}

impl Keys for Strings {
    const NAME: &str = "65-byte keys";
    type Key = [u8];

    fn len(&self) -> usize {
        self.0.len() / Self::BYTES
    }

    fn get(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        // A real key's length is not known to the compiler.
        self.0[range.start * Self::BYTES..range.end * Self::BYTES].chunks(black_box(Self::BYTES))
    }

    #[inline(always)]
    fn xxh3(key: &[u8]) -> u64 {
        xxh3_64(key)
    }
}

/// Cuts `range` into pieces of at most `size`.
pub(super) fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(size)
        .map(move |start| start..end.min(start + size))
}

/// Wall-clock nanoseconds a key, when `threads` threads start together on equal shares of `count`.
pub(super) fn nanos_on_threads<T>(
    threads: usize,
    count: usize,
    work: impl Fn(Range<usize>) -> T + Sync,
) -> f64 {
    let ready = AtomicUsize::new(0);
    let timed = |index: usize| {
        ready.fetch_add(1, SeqCst);
        while ready.load(SeqCst) < threads {
            spin_loop();
        }
        let start = Instant::now();
        black_box(work(count * index / threads..count * (index + 1) / threads));
        (start, Instant::now())
    };
    let (start, end) = thread::scope(|scope| {
        let others: Vec<_> = (1..threads)
            .map(|index| scope.spawn(move || timed(index)))
            .collect();
        let own = timed(0);
        let others = others
            .into_iter()
            .map(|other| other.join().expect("no contender panics"));
        others.fold(own, |all, one| (all.0.min(one.0), all.1.max(one.1)))
    });
    (end - start).as_secs_f64() * 1e9 / count as f64
}
