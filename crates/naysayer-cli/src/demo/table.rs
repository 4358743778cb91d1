//! The demo's table of who has blocked whom, and its writer.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use rusqlite::{Connection, TransactionBehavior};

use super::Progress;

pub(super) const NAME: &str = "blocks";
const BLOCKS_PER_USER: u64 = 8;

/// The key of row number `row`. Blocked users have even numbers.
pub(super) fn present_key(row: u64) -> (i64, i64) {
    let scattered = row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
    let blocked = 2 * (scattered * BLOCKS_PER_USER + row % BLOCKS_PER_USER + 1);
    ((row / BLOCKS_PER_USER + 1) as i64, blocked as i64)
}

/// A key that no row will have.
pub(super) fn absent_key(number: u64) -> (i64, i64) {
    let (blocker, blocked) = present_key(number);
    (blocker, blocked + 1)
}

pub(super) fn create(path: &Path, rows: u64, progress: &Progress) -> Result<()> {
    let mut connection = Connection::open(path)?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = OFF;
         CREATE TABLE blocks (
             blocker INTEGER, blocked INTEGER, created_at INTEGER DEFAULT (unixepoch()),
             PRIMARY KEY (blocker, blocked)
         ) WITHOUT ROWID",
    )?;
    while let left @ 1.. = rows - progress.committed.load(Relaxed) {
        ensure!(progress.goes_on(), "interrupted");
        insert(&mut connection, left.min(100_000), progress)?;
    }
    Ok(())
}

/// Inserts about a thousand rows a second, knowing nothing of the guard.
pub(super) fn keep_inserting(path: &Path, progress: &Progress) -> Result<()> {
    let mut connection = Connection::open(path)?;
    connection.pragma_update(None, "synchronous", "OFF")?;
    while progress.goes_on() {
        insert(&mut connection, 10, progress)?;
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn insert(connection: &mut Connection, rows: u64, progress: &Progress) -> Result<()> {
    let first = progress.committed.load(Relaxed);
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for row in first..first + rows {
        (transaction.prepare_cached("INSERT INTO blocks (blocker, blocked) VALUES (?, ?)")?)
            .execute(present_key(row))?;
    }
    transaction.commit()?;
    progress.committed.store(first + rows, Relaxed);
    Ok(())
}
