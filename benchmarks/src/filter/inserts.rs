//! Inserts of new keys. Each round starts from a cleared filter, whose pages are all in memory.

use std::cell::RefCell;
use std::ops::Range;

use super::keys::{Keys, nanos_on_threads, pieces};
use super::peers::Filters;
use super::{Case, LARGE};
use crate::measure::{interleave, nanos_each};
use crate::report::Bound::AtLeast;
use crate::report::Report;

const BATCH: usize = 1024;

pub(super) fn run<K: Keys>(report: &mut Report, case: Case, filters: &mut Filters, keys: &K) {
    if report.section(&case.title("inserts", K::NAME)) {
        shared(report, case, filters, keys);
        if case.threads == 1 {
            exclusive(report, case, filters, keys);
        }
    }
}

fn shared<K: Keys>(report: &mut Report, case: Case, filters: &mut Filters, keys: &K) {
    let (ours, atomic) = (RefCell::new(&mut filters.ours), &filters.atomic);
    let time =
        |work: &(dyn Fn(Range<usize>) + Sync)| nanos_on_threads(case.threads, keys.len(), work);
    let cleared = || {
        let mut ours = ours.borrow_mut();
        ours.clear();
        ours
    };
    let [single, batch, atomic] = interleave(
        case.rounds,
        [
            &mut || {
                let ours = &**cleared();
                time(&|range| each(keys, range, |key| ours.insert(key)))
            },
            &mut || {
                let ours = &**cleared();
                time(&|range| {
                    pieces(range, BATCH).for_each(|batch| _ = ours.insert_batch(keys.get(batch)));
                })
            },
            &mut || {
                atomic.clear();
                time(&|range| each(keys, range, |key| atomic.insert(key)))
            },
        ],
    );
    report.figure("naysayer, shared, one key a call", single, "ns");
    report.figure("naysayer, shared, batches of 1,024", batch, "ns");
    report.figure("fastbloom AtomicBloomFilter", atomic, "ns");
    report.target(
        "one key a call, against AtomicBloomFilter",
        atomic / single,
        "×",
        AtLeast(3.0),
    );
    let bound = AtLeast(if case.capacity == LARGE { 6.0 } else { 3.0 });
    report.target(
        "batches, against AtomicBloomFilter",
        atomic / batch,
        "×",
        bound,
    );
}

fn exclusive<K: Keys>(report: &mut Report, case: Case, filters: &mut Filters, keys: &K) {
    let (
        count,
        Filters {
            ours, sbbf, plain, ..
        },
    ) = (keys.len(), filters);
    let [ours, sbbf, plain] = interleave(
        case.rounds,
        [
            &mut || {
                ours.clear();
                nanos_each(count, || {
                    pieces(0..count, BATCH).for_each(|batch| ours.extend(keys.get(batch)));
                })
            },
            &mut || {
                sbbf.reset();
                nanos_each(count, || {
                    each(keys, 0..count, |key| sbbf.insert_hash(K::xxh3(key)));
                })
            },
            &mut || {
                plain.clear();
                nanos_each(count, || each(keys, 0..count, |key| plain.insert(key)))
            },
        ],
    );
    report.figure("naysayer, &mut, batches of 1,024", ours, "ns");
    report.figure("sbbf-rs, &mut", sbbf, "ns");
    report.figure("fastbloom BloomFilter, &mut", plain, "ns");
    report.target(
        "&mut batches, against sbbf-rs",
        sbbf / ours,
        "×",
        AtLeast(1.0),
    );
}

/// Drops each answer, which lets fastbloom use a plain `lock or`: its fastest form.
#[inline(never)]
fn each<K: Keys>(keys: &K, range: Range<usize>, mut insert: impl FnMut(&K::Key) -> bool) {
    keys.get(range).for_each(|key| _ = insert(key));
}
