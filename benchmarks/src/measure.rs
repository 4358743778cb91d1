//! Times contenders in turns, so that a noisy spell falls on all of them.

use std::time::{Duration, Instant};

/// Runs each contender once a round and returns the median of the figures that it reported.
///
/// Each round starts with a different contender, since whoever runs first pays for cold caches.
pub(crate) fn interleave<const N: usize>(
    rounds: usize,
    contenders: [&mut dyn FnMut() -> f64; N],
) -> [f64; N] {
    let mut figures: [Vec<f64>; N] = std::array::from_fn(|_| Vec::with_capacity(rounds));
    for round in 0..rounds {
        for turn in 0..N {
            let contender = (round + turn) % N;
            figures[contender].push(contenders[contender]());
        }
    }
    figures.map(|mut figures| {
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    })
}

/// How long `work` takes.
pub(crate) fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    let result = std::hint::black_box(work());
    let elapsed = start.elapsed();
    drop(result);
    elapsed
}

/// Nanoseconds for each of the `operations` that `work` performs.
pub(crate) fn nanos_each<T>(operations: usize, work: impl FnOnce() -> T) -> f64 {
    time(work).as_secs_f64() * 1e9 / operations as f64
}
