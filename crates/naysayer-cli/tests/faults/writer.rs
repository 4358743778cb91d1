//! A writer whose every commit follows from its number, so that any answer can be judged later.

use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::Connection;

/// The users below this are renamed in turn, each to the number of the commit.
pub(crate) const HOT_ROWS: u64 = 16;
/// The commits between a row's insert and its change of key, and between that and its delete.
pub(crate) const STAGE: u64 = 100;
const FIRST_KEYS: u64 = 1 << 32;
const SECOND_KEYS: u64 = 2 << 32;

/// A key, and the commits after which it exists.
pub(crate) struct Life {
    pub(crate) key: u64,
    pub(crate) commits: Range<u64>,
}

impl Life {
    /// The two keys of the row that commit `number` inserts. Even rows are never deleted.
    pub(crate) fn of_row(number: u64) -> [Self; 2] {
        let moved = number + STAGE;
        let deleted = match number % 2 {
            0 => u64::MAX,
            _ => moved + STAGE,
        };
        [(FIRST_KEYS, number..moved), (SECOND_KEYS, moved..deleted)].map(|(keys, commits)| Self {
            key: keys + number,
            commits,
        })
    }

    /// Whether the answer was true after at least one of these commits.
    pub(crate) fn allows(&self, exists: bool, window: &RangeInclusive<u64>) -> bool {
        if exists {
            self.commits.start <= *window.end() && *window.start() < self.commits.end
        } else {
            !(self.commits.contains(window.start()) && self.commits.contains(window.end()))
        }
    }
}

/// Writes until it is dropped.
pub(crate) struct Writer {
    /// When each commit returned. The first is number 1.
    committed: Arc<Mutex<Vec<Instant>>>,
    thread: JoinHandle<()>,
}

impl Writer {
    pub(crate) fn start(path: &Path) -> Self {
        let database = Connection::open(path).unwrap();
        database.busy_timeout(Duration::from_secs(60)).unwrap();
        let start = format!(
            "PRAGMA synchronous = OFF;
             INSERT INTO users (id) VALUES (0);
             UPDATE users SET name = 0 WHERE id < {HOT_ROWS}"
        );
        database.execute_batch(&start).unwrap();
        let committed = Arc::<Mutex<Vec<Instant>>>::default();
        let record = Arc::downgrade(&committed);
        let thread = thread::spawn(move || {
            for number in 1.. {
                let Some(record) = record.upgrade() else {
                    return;
                };
                database.execute_batch(&transaction(number)).unwrap();
                record.lock().unwrap().push(Instant::now());
                drop(record);
                thread::sleep(Duration::from_millis(4));
            }
        });
        Self { committed, thread }
    }

    /// The last commit that had returned by then.
    pub(crate) fn committed_by(&self, moment: Instant) -> u64 {
        assert!(!self.thread.is_finished(), "the writer failed");
        (self.committed.lock().unwrap()).partition_point(|&at| at <= moment) as u64
    }

    /// The last commit that anyone can have seen.
    pub(crate) fn newest_possible(&self) -> u64 {
        self.committed.lock().unwrap().len() as u64 + 1
    }
}

fn transaction(number: u64) -> String {
    let inserted = FIRST_KEYS + number;
    let (moved, moved_to) = (inserted - STAGE, SECOND_KEYS + number - STAGE);
    let (deleted, hot) = (moved_to - STAGE, number % HOT_ROWS);
    format!(
        "BEGIN IMMEDIATE;
         INSERT INTO users (id) VALUES ({inserted});
         UPDATE users SET id = {moved_to} WHERE id = {moved};
         DELETE FROM users WHERE id = {deleted} AND id % 2 = 1;
         UPDATE users SET name = {number} WHERE id = {hot};
         COMMIT"
    )
}
