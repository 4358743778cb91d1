//! The model database: every key's history, the change log, and the faults that are switched on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::clock::Time;

/// A row's contents. Each write gives its row a new one.
pub(super) type Version = u64;

#[derive(Clone)]
pub(super) struct World(Arc<Mutex<Model>>);

pub(super) struct Model {
    pub(super) rng: fastrand::Rng,
    pub(super) faults: Faults,
    /// Whether keys are text with a fold.
    pub(super) folded: bool,
    /// For each key, what it became, and when that became visible.
    history: BTreeMap<i64, Vec<(Option<Version>, Time)>>,
    /// Keys with a commit that is not visible yet. Like a row lock, it keeps other writers off.
    locked: BTreeSet<i64>,
    versions: Version,
    pub(super) log: Vec<Change>,
    /// The log before this can no longer be resumed from.
    pub(super) trimmed: usize,
    /// Rises when rows change without a trace in the log, as in a restore.
    pub(super) epoch: u64,
    /// The keys that a restore changed, until a source has described the restored table.
    pub(super) changed_unnoticed: BTreeSet<i64>,
    /// How many sources have been made. The last is that of the running process.
    pub(super) sources: u64,
    pub(super) subscriptions: u64,
    pub(super) events: BTreeMap<&'static str, u64>,
    pub(super) digest: u64,
    pub(super) verbose: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Change {
    pub(super) key: i64,
    pub(super) row: Option<Version>,
    /// Whether the key had no row before.
    pub(super) is_insert: bool,
    pub(super) report: Report,
    pub(super) logged_at: Time,
    pub(super) visible: bool,
}

/// What a feed gets to know of a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Report {
    Key,
    Nothing,
    /// Only that some rows changed. No key is new.
    SomeRowsChanged,
    /// Only that the table was emptied.
    Truncated,
}

/// Chances are from 0 to 1. The default is a world in which nothing is slow and nothing fails.
#[derive(Clone, Copy, Default)]
pub(super) struct Faults {
    /// The usual bound on any step's delay.
    pub(super) jitter: Duration,
    /// The chance that a step takes up to `stall` instead.
    pub(super) stalls: f64,
    pub(super) stall: Duration,
    pub(super) failing_loads: f64,
    /// How long a load takes to return, after it has read its rows.
    pub(super) load_return: Duration,
    pub(super) failing_scans: f64,
    /// Scans fail once they have passed this many rows.
    pub(super) scans_fail_at: Option<usize>,
    /// Scans pause this long after every batch.
    pub(super) scan_pause: Duration,
    pub(super) no_estimate: bool,
    pub(super) failing_describes: f64,
    pub(super) describes_hang: bool,
    pub(super) disconnects: f64,
    /// How long a feed takes to resume.
    pub(super) resume_pause: Duration,
    pub(super) dropped_fences: f64,
    pub(super) repeats: f64,
    pub(super) feed_frozen: bool,
    /// Only the newest subscription goes on.
    pub(super) older_feeds_frozen: bool,
    pub(super) failing_saves: f64,
    /// How long a save takes, after it has copied its filter.
    pub(super) save_pause: Duration,
    pub(super) full_shared_folder: f64,
    pub(super) damaged_messages: f64,
    pub(super) failing_journal_writes: f64,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Model {
            rng: fastrand::Rng::with_seed(seed),
            faults: Faults::default(),
            folded: false,
            history: BTreeMap::new(),
            locked: BTreeSet::new(),
            versions: 0,
            log: Vec::new(),
            trimmed: 0,
            epoch: 0,
            changed_unnoticed: BTreeSet::new(),
            sources: 0,
            subscriptions: 0,
            events: BTreeMap::new(),
            digest: 0,
            verbose: false,
        })))
    }

    pub(super) fn model(&self) -> MutexGuard<'_, Model> {
        self.0.lock()
    }

    pub(super) fn faults(&self) -> Faults {
        self.model().faults
    }

    pub(super) fn chance(&self, chance: f64) -> bool {
        self.model().rng.f64() < chance
    }

    pub(super) fn below(&self, bound: u64) -> u64 {
        self.model().rng.u64(..bound)
    }

    pub(super) fn up_to(&self, longest: Duration) -> Duration {
        Duration::from_millis(self.below(longest.as_millis() as u64 + 1))
    }

    /// Takes a while, or no time at all, so that events often share a clock reading.
    pub(super) async fn delay(&self) {
        let faults = self.faults();
        if self.chance(faults.stalls) {
            tokio::time::sleep(self.up_to(faults.stall)).await;
        } else if !faults.jitter.is_zero() && self.chance(0.5) {
            tokio::time::sleep(self.up_to(faults.jitter)).await;
        } else if self.chance(0.5) {
            tokio::task::yield_now().await;
        }
    }

    /// Counts an event, and folds it into the run's digest.
    pub(super) fn note(&self, event: &'static str, detail: impl Display) {
        let (now, mut model) = (Time::now(), self.model());
        if model.verbose {
            println!("{:>9} ms  {event} {detail}", now.0 / 1_000_000);
        }
        *model.events.entry(event).or_default() += 1;
        model.digest = xxh3_64_with_seed(event.as_bytes(), model.digest ^ now.0);
    }
}

impl Model {
    pub(super) fn row(&self, key: i64) -> Option<Version> {
        self.history.get(&key)?.last()?.0
    }

    /// The next keys that have a row, in order.
    pub(super) fn keys_from(&self, first: i64) -> impl Iterator<Item = i64> {
        let known = self.history.range(first..).map(|(key, _)| *key);
        known.filter(|key| self.row(*key).is_some())
    }

    /// The same, for a query that also reads the commits that are not visible yet.
    pub(super) fn uncommitted_keys_from(&self, first: i64) -> Vec<i64> {
        let mut keys = BTreeSet::from_iter(self.keys_from(first));
        for change in self.log[self.visible_end()..]
            .iter()
            .filter(|change| !change.visible)
        {
            match change.row {
                Some(_) if change.key >= first => keys.insert(change.key),
                _ => keys.remove(&change.key),
            };
        }
        keys.into_iter().collect()
    }

    pub(super) fn is_locked(&self, key: i64) -> bool {
        self.locked.contains(&key)
    }

    pub(super) fn has_locks(&self) -> bool {
        !self.locked.is_empty()
    }

    /// Commits a write, which the log shows at once and queries only after [`reveal`](Self::reveal).
    pub(super) fn commit(&mut self, key: i64, present: bool, report: Report) -> usize {
        self.locked.insert(key);
        self.versions += 1;
        self.log.push(Change {
            key,
            row: present.then_some(self.versions),
            is_insert: self.row(key).is_none(),
            report,
            logged_at: Time::now(),
            visible: false,
        });
        self.log.len() - 1
    }

    pub(super) fn reveal(&mut self, index: usize) {
        let Change { key, row, .. } = self.log[index];
        self.log[index].visible = true;
        self.locked.remove(&key);
        self.history
            .entry(key)
            .or_default()
            .push((row, Time::now()));
    }

    /// Ends a commit that the log has shown and queries never will, as when an indexer drops an event.
    pub(super) fn abandon(&mut self, index: usize) {
        self.log[index].visible = true;
        self.locked.remove(&self.log[index].key);
    }

    pub(super) fn write(&mut self, key: i64, present: bool) {
        let index = self.commit(key, present, Report::Key);
        self.reveal(index);
    }

    pub(super) fn write_unlogged(&mut self, key: i64, present: bool) {
        self.write(key, present);
        self.log.pop();
    }

    /// The end of the log, or the first change in it that queries do not show yet.
    pub(super) fn visible_end(&self) -> usize {
        let hidden = self
            .log
            .iter()
            .rev()
            .enumerate()
            .filter(|(_, change)| !change.visible);
        let from_end = hidden.take(self.locked.len()).last();
        self.log.len() - from_end.map_or(0, |(from_end, _)| from_end + 1)
    }

    /// How many writes to the key are visible.
    pub(super) fn writes(&self, key: i64) -> usize {
        self.history.get(&key).map_or(0, Vec::len)
    }

    pub(super) fn all_writes(&self) -> Vec<(i64, usize)> {
        self.history
            .iter()
            .map(|(key, writes)| (*key, writes.len()))
            .collect()
    }

    /// What the key has been at any moment from `since` on, after at least `writes` writes.
    pub(super) fn states(&self, key: i64, since: Time, writes: usize) -> Vec<Option<Version>> {
        let history = self.history.get(&key).map_or(&[][..], Vec::as_slice);
        let first = history
            .partition_point(|(_, visible_at)| *visible_at < since)
            .max(writes);
        let states = std::iter::once(None).chain(history.iter().map(|(row, _)| *row));
        states.skip(first).collect()
    }
}
