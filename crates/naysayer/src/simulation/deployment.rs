//! What a seed chooses: the guard's settings, its kind of feed, and the faults that are switched on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::attached::AttachedHost;
use super::disk::Disk;
use super::feed::ModelFeed;
use super::source::ModelSource;
use super::world::{Faults, World};
use crate::feed::{AppFeed, Freshness};
use crate::{Builder, Feed, Guard, OnStale};

pub(super) const MAX_LAG: Duration = Duration::from_millis(40);

/// What stays the same across a run's restarts.
pub(super) struct Deployment {
    world: World,
    builder: Builder,
    /// `None` is the application feed.
    pub(super) feed: Option<ModelFeed>,
    /// Whether the source notices a restore, for a feed that cannot.
    pub(super) rechecks: bool,
    pub(super) disk: Disk,
    pub(super) attached: Option<AttachedHost>,
}

/// One life of the process.
pub(super) struct Replica {
    pub(super) guard: Guard,
    /// For each key, how many writes `wrote`, `writing` or `sync` has promised to show.
    promised: Mutex<BTreeMap<i64, usize>>,
}

impl Deployment {
    pub(super) fn random(world: &World) -> Self {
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
            .coarse_clock(world.chance(0.5))
            .query_timeout(MAX_LAG * pick(&[2, 10]) as u32)
            .max_queries(pick(&[1, 4, 16]) as u32)
            .max_queued(pick(&[0, 100, 100]) as u32)
            .audit_interval(Some(MAX_LAG))
            .snapshot_interval(MAX_LAG * pick(&[2, 2, 100]) as u32);
        builder.settings.cache_seed = world.below(u64::MAX);
        builder.settings.filter_seed = builder.settings.cache_seed;
        let feed = match world.below(10) {
            0 => None,
            1..5 => Some(ModelFeed::stream(world)),
            5 => Some(ModelFeed {
                names_every_change: false,
                skips_hidden: true,
                ..ModelFeed::exact(world)
            }),
            _ => Some(ModelFeed {
                names_every_change: world.chance(0.7),
                allowance: MAX_LAG * pick(&[0, 1]) as u32 / 4,
                anchors: world.chance(0.3),
                joins_late: world.chance(0.3),
                ..ModelFeed::exact(world)
            }),
        };
        let mut deployment = Self {
            world: world.clone(),
            builder,
            feed,
            rechecks: false,
            disk: Disk::default(),
            attached: world.chance(0.3).then(|| AttachedHost::new(world, "model")),
        };
        deployment.rechecks = !deployment.is_proved() && world.chance(0.4);
        deployment
    }

    pub(super) fn is_proved(&self) -> bool {
        (self.feed.as_ref()).is_some_and(|feed| feed.freshness == Freshness::Proved)
    }

    pub(super) async fn start(&self) -> Arc<Replica> {
        let mut source = ModelSource::new(&self.world, self.builder.settings.max_queries);
        source.recheck_interval = self.rechecks.then_some(MAX_LAG);
        let feed: Box<dyn Feed> = match self.feed.clone() {
            Some(feed) => Box::new(feed),
            None => Box::new(AppFeed::new()),
        };
        let store = Some(self.disk.mount(&self.world));
        let share = self
            .attached
            .as_ref()
            .map(|host| host.start_server(&self.builder));
        Arc::new(Replica {
            guard: self
                .builder
                .clone()
                .start_with(source, feed, store, share)
                .await
                .unwrap(),
            promised: Mutex::default(),
        })
    }
}

/// Each run has some faults and not others, so that no one of them hides the rest.
pub(super) fn random_faults(world: &World) -> Faults {
    let maybe = |chance| if world.chance(0.5) { chance } else { 0.0 };
    Faults {
        jitter: world.up_to(MAX_LAG / 4),
        stalls: maybe(0.05),
        stall: MAX_LAG * 4,
        failing_loads: maybe(0.1),
        failing_scans: maybe(0.05),
        no_estimate: world.chance(0.5),
        disconnects: maybe(0.03),
        failing_describes: maybe(0.1),
        dropped_fences: maybe(0.1),
        failing_journal_writes: maybe(0.05),
        repeats: maybe(0.2),
        failing_saves: maybe(0.3),
        full_shared_folder: maybe(0.2),
        ..Faults::default()
    }
}

impl Replica {
    pub(super) fn promised(&self, key: i64) -> usize {
        self.promised.lock().get(&key).copied().unwrap_or(0)
    }

    pub(super) fn promise(&self, writes: impl IntoIterator<Item = (i64, usize)>) {
        let mut promised = self.promised.lock();
        for (key, writes) in writes {
            let known = promised.entry(key).or_default();
            *known = writes.max(*known);
        }
    }
}
