//! What the lease, the counters and the cached false positives add to a filter's "absent".

use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use naysayer::Guard;
use naysayer::key::{Keys, ToKey};
use naysayer_filter::{Filter, Key};
use tokio::runtime::Runtime;

use super::database::{Database, KeyKind, Layout};
use crate::measure::{interleave, nanos_each};
use crate::report::{Bound, Report};

const ROWS: u64 = 1_000_000;
const LOOKUPS: u64 = 1 << 20;
const BATCH: usize = 64;

pub(super) fn run(report: &mut Report, runtime: &Runtime) -> Result<()> {
    // The bare filter gets each key in the form that it hashes fastest.
    compare(report, runtime, KeyKind::Integers, |row| {
        let parts = (row / 8, row);
        (
            parts,
            (u128::from(parts.0) << 64 | u128::from(parts.1)).to_le_bytes(),
        )
    })?;
    compare(report, runtime, KeyKind::Text, |row| {
        let [first, second] = [row / 8, row].map(|part| format!("did:example:{part:020}"));
        let joined: [u8; 65] = fixed(&format!("{first}|{second}"));
        ((fixed::<32>(&first), fixed::<32>(&second)), joined)
    })
}

fn fixed<const N: usize>(text: &str) -> [u8; N] {
    text.as_bytes()
        .try_into()
        .expect("the keys have one length")
}

fn compare<Parts: ToKey, Joined: Key>(
    report: &mut Report,
    runtime: &Runtime,
    kind: KeyKind,
    key_of: impl Fn(u64) -> (Parts, Joined),
) -> Result<()> {
    if !report.section(&format!(
        "Guard, absent keys in batches of 64, 1M rows keyed by {}",
        kind.name()
    )) {
        return Ok(());
    }
    let database = Database::create(kind, Layout::WithoutRowid, ROWS)?;
    let guard = runtime.block_on(database.warm_guard(Guard::builder("blocks")))?;
    let filter = Filter::new(guard.status().filter.context("no filter")?.capacity, 0.01)?;
    filter.insert_batch((0..ROWS).map(|row| key_of(row).1));

    let (parts, joined): (Vec<_>, Vec<_>) = (ROWS..ROWS + LOOKUPS).map(key_of).unzip();
    let encode = |keys: &mut Keys, parts: &[Parts]| {
        keys.clear();
        parts
            .iter()
            .for_each(|key| keys.push(key).expect("it is of this table"));
    };
    let mut batches = vec![guard.batch(); parts.len() / BATCH];
    for (keys, parts) in batches.iter_mut().zip(parts.chunks(BATCH)) {
        encode(keys, parts);
        // This also caches the false positives, so that no contender waits for the database.
        ensure!(
            !runtime
                .block_on(guard.exists_many(keys))
                .into_vec()?
                .contains(&true)
        );
    }

    let bare = || {
        let mut answers = [false; BATCH];
        for keys in joined.chunks(BATCH) {
            filter.contains_batch(keys, black_box(&mut answers));
        }
    };
    let prepared = async || {
        for keys in &batches {
            drop(black_box(guard.exists_many(keys).await));
        }
    };
    let encoding = async || {
        let mut keys = guard.batch();
        for parts in parts.chunks(BATCH) {
            encode(&mut keys, parts);
            drop(black_box(guard.exists_many(&keys).await));
        }
    };
    let single = || {
        parts
            .iter()
            .for_each(|key| drop(black_box(guard.may_exist(key))))
    };
    let lookups = parts.len();
    let [bare, prepared, encoding, single] = interleave(
        21,
        [
            &mut || nanos_each(lookups, bare),
            &mut || nanos_each(lookups, || runtime.block_on(prepared())),
            &mut || nanos_each(lookups, || runtime.block_on(encoding())),
            &mut || nanos_each(lookups, single),
        ],
    );
    report.figure("bare filter", bare, "ns a key");
    report.figure("exists_many", prepared, "ns a key");
    report.figure(
        "exists_many, and encoding the batch from tuples",
        encoding,
        "ns a key",
    );
    report.figure("may_exist, one key a call", single, "ns a key");
    report.target(
        "exists_many / bare filter",
        prepared / bare,
        "×",
        Bound::AtMost(2.0),
    );
    report.figure("the same with encoding / bare filter", encoding / bare, "×");
    Ok(())
}
