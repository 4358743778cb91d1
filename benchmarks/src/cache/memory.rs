//! Heap bytes for each entry, as glibc's allocator counts them, its own headers included.

use super::contender::{self, Contender, Naysayer, Quick};
use crate::report::{Bound, Report};

pub(super) fn run(report: &mut Report) {
    if !report.section("Cache memory: u64 to u64, after ten times the capacity in new keys") {
        return;
    }
    for capacity in [10_000, 100_000, 1_000_000] {
        let name = |cache| format!("{capacity} entries: {cache}");
        let ours = bytes_each(capacity, || Naysayer::new(capacity as u64));
        report.target(&name("naysayer"), ours, "bytes", Bound::AtMost(56.0));
        report.figure(
            &name("quick_cache"),
            bytes_each(capacity, || Quick::new(capacity)),
            "bytes",
        );
        if capacity <= 100_000 {
            report.figure(
                &name("moka"),
                bytes_each(capacity, || contender::moka(capacity)),
                "bytes",
            );
        }
    }
}

fn bytes_each<C: Contender<u64> + Send>(capacity: usize, new: impl FnOnce() -> C + Send) -> f64 {
    let before = heap_bytes();
    // On a thread of its own, whose store of freed blocks would otherwise count as in use.
    let churn = || {
        let cache = new();
        (0..10 * capacity as u64).for_each(|key| _ = cache.get_or_insert(&key));
        cache
    };
    let _cache = std::thread::scope(|scope| scope.spawn(churn).join());
    (heap_bytes() - before) / capacity as f64
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn heap_bytes() -> f64 {
    // SAFETY: `mallinfo2` takes no arguments and only reads the allocator's counters.
    let info = unsafe { libc::mallinfo2() };
    (info.uordblks + info.hblkhd) as f64
}

/// Not a number, which misses every target.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn heap_bytes() -> f64 {
    f64::NAN
}
