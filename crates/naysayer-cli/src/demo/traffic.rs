//! A Redis client that asks mostly for absent keys, and checks each answer against the database.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Progress;
use super::table::{self, absent_key, present_key};

const BATCH: usize = 500;
const PRESENT_SHARE: f64 = 0.01;
/// Of the present keys, the share that the writer has only just inserted.
const NEWEST_SHARE: f64 = 0.1;
const SYNC_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default)]
pub(super) struct Verdicts {
    pub(super) checked: u64,
    pub(super) false_negatives: u64,
    pub(super) wrongly_present: u64,
}

impl Verdicts {
    pub(super) fn all_correct(self) -> bool {
        self.false_negatives + self.wrongly_present == 0
    }
}

pub(super) struct Traffic<'a> {
    server: redis::Connection,
    database: rusqlite::Connection,
    progress: &'a Progress,
    rng: fastrand::Rng,
    /// Rows below this were committed before the last sync, so the guard has to find them.
    synced_rows: u64,
    synced_at: Instant,
    pub(super) verdicts: Verdicts,
}

impl<'a> Traffic<'a> {
    pub(super) fn connect(server: SocketAddr, path: &Path, progress: &'a Progress) -> Result<Self> {
        let database = rusqlite::Connection::open(path)?;
        database.pragma_update(None, "cache_size", -32 * 1024)?;
        let mut traffic = Self {
            server: redis::Client::open(format!("redis://{server}"))?.get_connection()?,
            database,
            progress,
            rng: fastrand::Rng::new(),
            synced_rows: 0,
            synced_at: Instant::now(),
            verdicts: Verdicts::default(),
        };
        traffic.sync()?;
        Ok(traffic)
    }

    pub(super) fn send_for(&mut self, duration: Duration, pause: Duration) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < duration && self.progress.goes_on() {
            self.send_batch()?;
            thread::sleep(pause);
        }
        Ok(())
    }

    pub(super) fn send_batch(&mut self) -> Result<()> {
        if self.synced_at.elapsed() >= SYNC_INTERVAL {
            self.sync()?;
        }
        let keys: Vec<_> = (0..BATCH).map(|_| self.next_key()).collect();
        let mut command = redis::cmd("SMISMEMBER");
        command.arg(table::NAME);
        for (blocker, blocked) in &keys {
            command.arg(format!("{blocker}|{blocked}"));
        }
        let answers: Vec<bool> = command.query(&mut self.server)?;
        ensure!(answers.len() == BATCH, "the server left keys unanswered");

        let transaction = self.database.transaction()?;
        let mut exists =
            transaction.prepare_cached("SELECT 1 FROM blocks WHERE blocker = ? AND blocked = ?")?;
        for (key, answer) in keys.into_iter().zip(answers) {
            let truth = exists.exists(key)?;
            self.verdicts.checked += 1;
            self.verdicts.false_negatives += u64::from(truth && !answer);
            self.verdicts.wrongly_present += u64::from(answer && !truth);
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        (self.synced_rows, self.synced_at) =
            (self.progress.committed.load(Relaxed), Instant::now());
        Ok(redis::cmd("NAYSAYER.SYNC")
            .arg(table::NAME)
            .exec(&mut self.server)?)
    }

    fn next_key(&mut self) -> (i64, i64) {
        let rows = self.synced_rows;
        if self.rng.f64() >= PRESENT_SHARE {
            // A flat top, or the measured rate would hang on whether one key is a false positive.
            absent_key(self.skewed(1000, rows * 100))
        } else if self.rng.f64() < NEWEST_SHARE {
            present_key(rows - 1 - self.rng.u64(..rows.min(100)))
        } else {
            present_key(self.skewed(1, rows))
        }
    }

    /// A number below `count`, where n's chance falls as 1 / (n + `flatness`): Zipf's law.
    fn skewed(&mut self, flatness: u64, count: u64) -> u64 {
        let (low, high) = (flatness as f64, (flatness + count) as f64);
        ((low * (high / low).powf(self.rng.f64()) - low) as u64).min(count - 1)
    }
}
