//! One seed: readers, writers and an operator at work while things go wrong, and then a recovery.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::clock;
use super::disk::Disk;
use super::feed::ModelFeed;
use super::source::{ModelSource, version};
use super::world::{Faults, Version, World};
use crate::clock::Time;
use crate::feed::AppFeed;
use crate::status::Phase;
use crate::{Builder, Feed, Guard, OnStale};

const MAX_LAG: Duration = Duration::from_millis(40);
const STORM: Duration = Duration::from_millis(1200);
const RECOVERY: Duration = Duration::from_secs(10);
/// Keys below this are written again and again. The others are inserted in order.
const HOT_KEYS: u64 = 4;

pub(super) const EVENTS_TO_REACH: [&str; 14] = [
    "answered by the filter",
    "answered by the cache",
    "answered by joining",
    "audit_checks",
    "crash",
    "disconnect",
    "error",
    "failed scan",
    "gap",
    "held change",
    "rebuild",
    "resume",
    "snapshot loaded",
    "synced",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Outcome {
    pub(super) events: BTreeMap<&'static str, u64>,
    pub(super) digest: u64,
}

pub(super) fn simulate(seed: u64, verbose: bool) -> Outcome {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let world = World::new(seed);
    world.model().verbose = verbose;
    runtime.block_on(async {
        clock::reset();
        Arc::new(Run::new(world.clone()).await).play().await;
    });
    let model = world.model();
    assert!(!model.events.contains_key("too many queries"));
    Outcome {
        events: model.events.clone(),
        digest: model.digest,
    }
}

/// What stays the same across a run's restarts.
struct Deployment {
    world: World,
    builder: Builder,
    /// `None` is the application feed.
    feed: Option<ModelFeed>,
    disk: Disk,
}

/// One life of the process.
struct Replica {
    guard: Guard,
    /// For each key, how many writes `wrote`, `writing` or `sync` has promised to show.
    promised: Mutex<BTreeMap<i64, usize>>,
}

struct Run {
    deployment: Deployment,
    world: World,
    replica: Mutex<Arc<Replica>>,
    newest_key: Mutex<i64>,
    storm_ends: Instant,
}

impl Deployment {
    fn random(world: &World) -> Self {
        let pick = |choices: &[u64]| choices[world.below(choices.len() as u64) as usize];
        let mut builder = Guard::builder("model")
            .max_lag(MAX_LAG)
            .capacity(pick(&[1, 1000]))
            .cache_size(pick(&[0, 600, 100_000, 100_000]))
            .on_stale(if world.chance(0.1) {
                OnStale::Error
            } else {
                OnStale::Database
            })
            .query_timeout(MAX_LAG * pick(&[2, 10]) as u32)
            .max_queries(pick(&[1, 4, 16]) as u32)
            .max_queued(pick(&[0, 100, 100]) as u32)
            .audit_interval(Some(MAX_LAG))
            .snapshot_interval(MAX_LAG * 2);
        builder.settings.seed = world.below(u64::MAX);
        let feed = ModelFeed {
            names_every_change: world.chance(0.7),
            allowance: MAX_LAG * pick(&[0, 1]) as u32 / 4,
            ..ModelFeed::exact(world)
        };
        Self {
            world: world.clone(),
            builder,
            feed: world.chance(0.8).then_some(feed),
            disk: Disk::default(),
        }
    }

    async fn start(&self) -> Arc<Replica> {
        let source = ModelSource::new(&self.world, self.builder.settings.max_queries);
        let feed: Box<dyn Feed> = match self.feed.clone() {
            Some(feed) => Box::new(feed),
            None => Box::new(AppFeed::new()),
        };
        let store = Some(self.disk.mount(&self.world));
        Arc::new(Replica {
            guard: self
                .builder
                .clone()
                .start_with(source, feed, store)
                .await
                .unwrap(),
            promised: Mutex::default(),
        })
    }
}

/// Each run has some faults and not others, so that no one of them hides the rest.
fn random_faults(world: &World) -> Faults {
    let maybe = |chance| if world.chance(0.5) { chance } else { 0.0 };
    Faults {
        jitter: world.up_to(MAX_LAG / 4),
        stalls: maybe(0.05),
        stall: MAX_LAG * 4,
        failing_loads: maybe(0.1),
        failing_scans: maybe(0.05),
        no_estimate: world.chance(0.5),
        disconnects: maybe(0.03),
        repeats: maybe(0.2),
        failing_saves: maybe(0.3),
        ..Faults::default()
    }
}

impl Replica {
    fn promise(&self, writes: impl IntoIterator<Item = (i64, usize)>) {
        let mut promised = self.promised.lock();
        for (key, writes) in writes {
            let known = promised.entry(key).or_default();
            *known = writes.max(*known);
        }
    }
}

impl Run {
    async fn new(world: World) -> Self {
        let rows = world.below(40) as i64;
        (0..rows).for_each(|key| world.model().write(key, true));
        let faults = random_faults(&world);
        world.model().faults = faults;
        let deployment = Deployment::random(&world);
        Self {
            replica: Mutex::new(deployment.start().await),
            deployment,
            world,
            newest_key: Mutex::new(rows.max(HOT_KEYS as i64)),
            storm_ends: Instant::now() + STORM,
        }
    }

    async fn play(self: Arc<Self>) {
        let mut actors = JoinSet::new();
        for actor in 0..7 {
            let run = Arc::clone(&self);
            actors.spawn(async move {
                while Instant::now() < run.storm_ends {
                    match actor {
                        0 => run.operate().await,
                        1 | 2 => run.write().await,
                        _ => run.read().await,
                    }
                }
            });
        }
        actors.join_all().await;
        self.recover().await;
    }

    fn replica(&self) -> Arc<Replica> {
        Arc::clone(&self.replica.lock())
    }

    /// Mostly a key that is changing, and sometimes any.
    fn interesting_key(&self) -> i64 {
        let (world, newest) = (&self.world, *self.newest_key.lock());
        match world.below(10) {
            0..5 => world.below(HOT_KEYS) as i64,
            5..9 => newest + 1 - world.below(5) as i64,
            _ => world.below(newest as u64) as i64,
        }
    }

    async fn read(&self) {
        sleep(self.world.up_to(MAX_LAG / 2)).await;
        let keys: Vec<_> = (0..=self.world.below(3))
            .map(|_| self.interesting_key())
            .collect();
        self.look_up_and_check(&keys).await;
    }

    async fn look_up_and_check(&self, keys: &[i64]) {
        let (world, replica) = (&self.world, self.replica());
        let since = Time::now().minus(MAX_LAG);
        let promised = |key| replica.promised.lock().get(key).copied().unwrap_or(0);
        let promised: Vec<_> = keys.iter().map(promised).collect();
        let check =
            |index: usize, fits: &dyn Fn(Option<Version>) -> bool, answer: &dyn std::fmt::Debug| {
                let key = keys[index];
                world.note("answer checked", format_args!("{key}: {answer:?}"));
                let states = world.model().states(key, since, promised[index]);
                assert!(
                    states.iter().any(|state| fits(*state)),
                    "key {key} was answered {answer:?}, but could only be one of {states:?}"
                );
            };
        let check_exists = |index, exists: Option<bool>| match exists {
            Some(exists) => check(index, &|state| state.is_some() == exists, &exists),
            None => world.note("error", ""),
        };
        let check_row = |index, row: Option<Option<Version>>| match row {
            Some(row) => check(index, &|state| state == row, &row),
            None => world.note("error", ""),
        };

        let (guard, mut batch) = (&replica.guard, replica.guard.batch());
        keys.iter().for_each(|key| batch.push(key).unwrap());
        match world.below(8) {
            0 => check_exists(0, guard.exists(keys[0]).await.ok()),
            1 => check_row(
                0,
                guard
                    .get(keys[0])
                    .await
                    .ok()
                    .map(|row| row.as_ref().map(version)),
            ),
            2 => {
                let mut maybe = guard.may_exist_many(&batch).unwrap();
                maybe[0] &= guard.may_exist(keys[0]).unwrap();
                let denied = (0..keys.len()).filter(|index| !maybe[*index]);
                denied.for_each(|index| check_exists(index, Some(false)));
            }
            3 | 4 => {
                for (index, exists) in guard.exists_many(&batch).await.iter().enumerate() {
                    check_exists(index, exists.ok().copied());
                }
            }
            _ => {
                for (index, row) in guard.get_many(&batch).await.iter().enumerate() {
                    check_row(index, row.ok().map(|row| row.as_ref().map(version)));
                }
            }
        }
    }

    async fn write(&self) {
        let world = &self.world;
        sleep(world.up_to(MAX_LAG)).await;
        let (key, present) = if world.chance(0.4) {
            *self.newest_key.lock() += 1;
            (*self.newest_key.lock(), true)
        } else {
            (self.interesting_key(), world.chance(0.7))
        };
        if world.model().is_locked(key) {
            return;
        }

        let told_early = self.replica();
        let writing = world
            .chance(0.2)
            .then(|| told_early.guard.writing(key).unwrap());
        let change = world.model().commit(key, present);
        if world.chance(0.3) {
            sleep(world.up_to(MAX_LAG * 2)).await;
        }
        world.model().reveal(change);
        let row = world.model().row(key);
        world.note("write", format_args!("{key}: {row:?}"));
        let this_write = [(key, world.model().writes(key))];
        if writing.is_some() {
            told_early.promise(this_write);
        }

        let relies_on_announcements = self.deployment.feed.is_none();
        if world.chance(0.5) {
            sleep(world.up_to(MAX_LAG / 2)).await;
        }
        let replica = self.replica();
        let has_been_told = writing.is_some() && Arc::ptr_eq(&replica, &told_early);
        drop(writing);
        if !has_been_told && (relies_on_announcements || world.chance(0.2)) {
            replica.guard.wrote(key).unwrap();
            replica.promise(this_write);
            world.note("wrote", key);
        } else if world.chance(0.3) {
            let committed = world.model().all_writes();
            if replica.guard.sync(MAX_LAG * 2).await.is_ok() {
                replica.promise(committed);
                world.note("synced", "");
            }
        }
        if world.chance(0.5) {
            self.look_up_and_check(&[key]).await;
        }
    }

    async fn operate(&self) {
        let world = &self.world;
        sleep(world.up_to(MAX_LAG * 5)).await;
        // An application that cannot announce its writes in time breaks what its feed assumes.
        let has_log = self.deployment.feed.is_some();
        match world.below(12) {
            0..4 => self.replica().guard.rebuild(),
            4 | 5 => {
                world.note("crash", "");
                self.restart().await;
            }
            6 => {
                self.replica().guard.shut_down().await;
                if world.chance(0.2) {
                    self.deployment.disk.damage(world);
                }
                self.restart().await;
            }
            7 if has_log => {
                world.note("restore", "");
                for key in [(); 3].map(|()| self.interesting_key()) {
                    let mut model = world.model();
                    if !model.is_locked(key) {
                        let present = model.row(key).is_none();
                        model.write_unlogged(key, present);
                    }
                }
                world.model().epoch += 1;
            }
            8 if has_log => {
                world.note("suspend", "");
                clock::suspend(world.up_to(MAX_LAG * 3));
            }
            9 => {
                world.model().faults.feed_frozen = true;
                sleep(world.up_to(MAX_LAG * 4)).await;
                world.model().faults.feed_frozen = false;
            }
            10 => {
                let mut model = world.model();
                model.trimmed = model.log.len();
            }
            _ => {}
        }
    }

    async fn restart(&self) {
        self.count_answers();
        let replica = self.deployment.start().await;
        *self.replica.lock() = replica;
    }

    fn count_answers(&self) {
        let counters = self.replica().guard.status().counters;
        assert_eq!(
            counters.audit_misses, 0,
            "the audit convicted an honest feed"
        );
        let mut model = self.world.model();
        for (event, times) in [
            ("answered by the filter", counters.filter),
            ("answered by the cache", counters.cache),
            ("answered by joining", counters.joined),
            ("audit_checks", counters.audit_checks),
            ("gap", counters.gaps),
            ("rebuild", counters.rebuilds),
        ] {
            *model.events.entry(event).or_default() += times;
        }
    }

    /// Once the faults stop, the guard has to become fresh, and exact, with no help.
    async fn recover(&self) {
        self.world.model().faults = Faults::default();
        let (guard, deadline) = (self.replica().guard.clone(), Instant::now() + RECOVERY);
        let mut keys = guard.batch();
        let all_keys = -3..*self.newest_key.lock() + 2;
        all_keys.clone().for_each(|key| keys.push(key).unwrap());
        let rows = loop {
            sleep(MAX_LAG * 2).await;
            let fresh = guard.status().phase == Phase::Fresh;
            match guard.get_many(&keys).await.into_vec() {
                Ok(rows) if fresh => break rows,
                _ => assert!(
                    Instant::now() < deadline,
                    "no recovery: {:#?}",
                    guard.status()
                ),
            }
        };
        for (key, row) in all_keys.zip(rows) {
            assert_eq!(
                row.as_ref().map(version),
                self.world.model().row(key),
                "key {key}"
            );
        }
        self.count_answers();
    }
}
