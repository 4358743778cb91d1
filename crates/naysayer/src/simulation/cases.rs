//! Scripted runs: faults that users of similar products have met, and the guard's own limits.

use std::ops::Range;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::disk::Disk;
use super::feed::ModelFeed;
use super::source::{ModelSource, version};
use super::world::World;
use crate::clock::simulated as clock;
use crate::feed::{AppFeed, Freshness};
use crate::key::{KeyError, KeyFormat, KeyType, Keys};
use crate::status::{Phase, Stage};
use crate::{Builder, Error, Feed, Guard, OnStale};

pub(super) const SECOND: Duration = Duration::from_secs(1);
pub(super) const MAX_LAG: Duration = Duration::from_secs(2);

pub(super) fn table(rows: i64) -> World {
    clock::reset();
    let world = World::new(0);
    (0..rows).for_each(|key| world.model().write(key, true));
    world
}

pub(super) fn builder() -> Builder {
    let mut builder = Guard::builder("case").audit_interval(None);
    builder.settings.cache_seed = 1;
    builder.settings.filter_seed = builder.settings.cache_seed;
    builder
}

pub(super) async fn start(
    world: &World,
    builder: Builder,
    feed: impl Feed,
    disk: Option<&Disk>,
) -> Guard {
    let source = ModelSource::new(world, builder.settings.max_queries);
    let store = disk.map(|disk| disk.mount(world));
    builder
        .start_with(source, Box::new(feed), store, None)
        .await
        .unwrap()
}

pub(super) async fn warm(world: &World, builder: Builder) -> Guard {
    let guard = start(world, builder, ModelFeed::exact(world), None).await;
    guard.warmed_up().await;
    guard
}

fn batch(guard: &Guard, keys: Range<i64>) -> Keys {
    let mut batch = guard.batch();
    keys.for_each(|key| batch.push(key).unwrap());
    batch
}

async fn found(guard: &Guard, keys: Range<i64>) -> usize {
    let answers = guard
        .exists_many(&batch(guard, keys))
        .await
        .into_vec()
        .unwrap();
    answers.into_iter().filter(|exists| *exists).count()
}

pub(super) fn maybe_share(guard: &Guard, keys: Range<i64>) -> f64 {
    let answers = guard.may_exist_many(&batch(guard, keys)).unwrap();
    answers.iter().filter(|maybe| **maybe).count() as f64 / answers.len() as f64
}

pub(super) fn times(world: &World, event: &str) -> u64 {
    world.model().events.get(event).copied().unwrap_or(0)
}

#[tokio::test(start_paused = true)]
async fn a_scan_that_fails_halfway_never_warms_and_is_retried_with_back_off() {
    let world = table(1000);
    world.model().faults.scans_fail_at = Some(500);
    let guard = start(&world, builder(), ModelFeed::exact(&world), None).await;
    sleep(SECOND * 60).await;
    assert_eq!(guard.status().phase, Phase::Warming);
    assert_eq!(guard.status().problem.as_deref(), Some("the scan failed"));
    assert_eq!(found(&guard, 0..1000).await, 1000);
    assert!((10..25).contains(&times(&world, "scan")));

    world.model().faults.scans_fail_at = None;
    guard.warmed_up().await;
    assert_eq!(maybe_share(&guard, 0..1000), 1.0);
}

#[tokio::test(start_paused = true)]
async fn a_scan_that_is_cancelled_halfway_is_neither_used_nor_saved() {
    let (world, disk) = (table(1000), Disk::default());
    world.model().faults.scan_pause = SECOND;
    let guard = start(&world, builder(), ModelFeed::exact(&world), Some(&disk)).await;
    sleep(SECOND * 50 - SECOND / 2).await;
    let build = guard.status().build.unwrap();
    assert_eq!((build.scanned_rows, build.expected_rows), (500, Some(1000)));
    guard.shut_down().await;
    assert!(!disk.has_snapshot());
    assert_eq!(found(&guard, 0..1000).await, 1000);
}

#[tokio::test(start_paused = true)]
async fn the_old_filter_serves_through_a_failed_rebuild_and_a_good_one() {
    let world = table(1000);
    let guard = warm(&world, builder()).await;
    world.model().faults.scan_pause = SECOND / 100;
    world.model().faults.scans_fail_at = Some(500);
    guard.rebuild();
    for key in 1000..1100 {
        if key == 1030 {
            assert!(guard.status().counters.build_failures > 0);
            assert_eq!(guard.status().filter.unwrap().generation, 1);
            world.model().faults.scans_fail_at = None;
        }
        world.model().write(key, true);
        guard.sync(SECOND).await.unwrap();
        assert_eq!(guard.status().phase, Phase::Fresh);
        assert_eq!(maybe_share(&guard, 0..key + 1), 1.0);
        sleep(SECOND / 20).await;
    }
    assert_eq!(guard.status().counters.rebuilds, 1);
}

#[tokio::test(start_paused = true)]
async fn repeats_and_reordering_are_harmless_and_a_gap_ends_the_lease_and_the_snapshot() {
    let (world, disk) = (table(0), Disk::default());
    world.model().faults.repeats = 1.0;
    let guard = start(&world, builder(), ModelFeed::exact(&world), Some(&disk)).await;
    guard.warmed_up().await;
    for (key, present) in [(1, true), (2, true), (2, false), (3, false), (3, true)] {
        world.model().write(key, present);
    }
    sleep(SECOND).await;
    let answers = guard.exists_many(&batch(&guard, 1..4)).await.into_vec();
    assert_eq!(answers.unwrap(), [true, false, true]);
    assert!(disk.has_snapshot());

    world.model().faults.scans_fail_at = Some(0);
    world.model().write_unlogged(7, true);
    world.model().epoch += 1;
    sleep(SECOND).await;
    assert_eq!(guard.status().phase, Phase::Warming);
    assert!(guard.exists(7).await.unwrap());
    assert!(!disk.has_snapshot());
}

#[tokio::test(start_paused = true)]
async fn the_audit_adds_a_key_that_an_assumed_feed_dropped_and_rebuilds_later() {
    let world = table(10);
    let feed = ModelFeed {
        freshness: Freshness::Assumed,
        ..ModelFeed::exact(&world)
    };
    let guard = start(&world, builder().audit_interval(Some(SECOND)), feed, None).await;
    guard.warmed_up().await;
    assert!(matches!(guard.sync(SECOND).await, Err(Error::CannotSync)));
    world.model().write_unlogged(77, true);
    world.model().write_unlogged(78, true);
    assert!(!guard.exists(77).await.unwrap());

    sleep(SECOND * 5).await;
    assert!(guard.exists(77).await.unwrap());
    let counters = guard.status().counters;
    assert_eq!(
        (counters.audit_misses, counters.rebuilds, counters.gaps),
        (1, 0, 0)
    );
    sleep(SECOND * 60).await;
    assert!(guard.exists(78).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn the_audit_takes_a_key_that_a_proved_feed_dropped_for_a_gap() {
    let world = table(10);
    let guard = warm(&world, builder().audit_interval(Some(SECOND))).await;
    world.model().write_unlogged(77, true);
    world.model().write_unlogged(78, true);
    assert!(!guard.may_exist(77).unwrap());
    sleep(SECOND * 2).await;
    assert_eq!(guard.status().counters.gaps, 1);
    assert_eq!(found(&guard, 77..79).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_feed_loses_the_lease_and_is_reopened_without_a_scan() {
    let world = table(10);
    let guard = warm(&world, builder()).await;
    world.model().faults.feed_frozen = true;
    world.model().write(50, true);
    assert!(matches!(guard.sync(SECOND).await, Err(Error::SyncTimeout)));
    sleep(MAX_LAG - SECOND).await;
    let explained = guard.explain(50).await;
    assert_eq!(
        (explained.phase, explained.stage),
        (Phase::Stale, Stage::Database)
    );
    assert!(explained.exists.unwrap());
    assert!(guard.may_exist(51).unwrap());

    sleep(SECOND * 40).await;
    world.model().faults.feed_frozen = false;
    sleep(SECOND * 5).await;
    assert_eq!(guard.explain(51).await.stage, Stage::Filter);
    assert!(times(&world, "resume") > 0);
    assert_eq!(times(&world, "scan"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_restart_takes_no_lease_until_it_has_caught_up_and_never_serves_the_old_row() {
    let (world, disk) = (table(10), Disk::default());
    let guard = start(&world, builder(), ModelFeed::exact(&world), Some(&disk)).await;
    guard.warmed_up().await;
    let old = guard.get(1).await.unwrap();
    guard.shut_down().await;
    (1..500).for_each(|key| world.model().write(key, true));

    world.model().faults.feed_frozen = true;
    let guard = start(&world, builder(), ModelFeed::exact(&world), Some(&disk)).await;
    sleep(SECOND * 5).await;
    assert_eq!(guard.status().phase, Phase::Warming);
    assert!(guard.status().build.unwrap().catching_up);
    world.model().faults.feed_frozen = false;
    guard.warmed_up().await;
    assert_ne!(guard.get(1).await.unwrap(), old);
    assert_eq!(maybe_share(&guard, 0..500), 1.0);
    assert_eq!(times(&world, "scan"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_for_another_rate_is_replaced_by_a_scan() {
    let (world, disk) = (table(10), Disk::default());
    for (scans, rate) in [(1, 0.01), (1, 0.01), (2, 0.001)] {
        let guard = start(
            &world,
            builder().rate(rate),
            ModelFeed::exact(&world),
            Some(&disk),
        )
        .await;
        guard.warmed_up().await;
        guard.shut_down().await;
        assert_eq!(times(&world, "scan"), scans);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cached_absence_goes_when_the_key_is_inserted() {
    let world = table(10);
    let guard = warm(&world, builder()).await;
    world.model().write(1, false);
    sleep(SECOND).await;
    assert!(!guard.exists(1).await.unwrap());
    sleep(SECOND * 60).await;
    assert_eq!(guard.explain(1).await.stage, Stage::Cache);
    world.model().write(1, true);
    sleep(SECOND).await;
    assert!(guard.exists(1).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_load_that_a_change_or_a_clear_overtakes_is_neither_cached_nor_joined() {
    for clear in [false, true] {
        let world = table(10);
        let guard = warm(&world, builder()).await;
        world.model().faults.load_return = SECOND * 3;
        let old = world.model().row(1);
        let slow = tokio::spawn({
            let guard = guard.clone();
            async move { guard.get(1).await }
        });
        sleep(SECOND).await;
        world.model().faults.load_return = Duration::ZERO;
        if clear {
            world.model().write_unlogged(1, true);
            guard.core.live().evict_all();
        } else {
            world.model().write(1, true);
            guard.sync(SECOND).await.unwrap();
        }

        let new = world.model().row(1);
        assert_eq!(guard.get(1).await.unwrap().as_ref().map(version), new);
        assert_eq!(slow.await.unwrap().unwrap().as_ref().map(version), old);
        assert_eq!(guard.get(1).await.unwrap().as_ref().map(version), new);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_makes_one_query_and_many_callers_share_a_load_even_if_the_first_gives_up() {
    let world = table(100);
    let guard = warm(&world, builder()).await;
    assert_eq!(found(&guard, 50..10_000).await, 50);
    assert_eq!(times(&world, "query"), 1);

    world.model().faults.load_return = SECOND;
    let impatient = tokio::time::timeout(SECOND / 2, guard.exists(1));
    let (first, second, third) = tokio::join!(biased; impatient, guard.exists(1), guard.exists(1));
    assert!(first.is_err() && second.unwrap() && third.unwrap());
    assert_eq!(times(&world, "query"), 2);

    let counters = guard.status().counters;
    assert_eq!(counters.filter + counters.false_positives, 9900);
    assert_eq!(
        counters.false_positive_rate(),
        Some(counters.false_positives as f64 / 9900.0)
    );
    assert_eq!(counters.joined, 2);
}

#[tokio::test(start_paused = true)]
async fn a_table_that_grows_a_hundredfold_or_loses_most_rows_settles_at_the_target_rate() {
    let world = table(300);
    world.model().faults.no_estimate = true;
    let guard = warm(&world, builder()).await;
    for key in 300..30_000 {
        world.model().write(key, true);
        if key % 1000 == 0 {
            sleep(SECOND).await;
            assert_eq!(guard.status().phase, Phase::Fresh);
        }
    }
    sleep(SECOND * 10).await;
    assert!(maybe_share(&guard, -50_000..0) < 0.012);
    let grown = guard.status();
    assert!(grown.counters.rebuilds < 8);

    (3000..30_000).for_each(|key| world.model().write(key, false));
    sleep(SECOND * 10).await;
    assert!(maybe_share(&guard, 3000..30_000) < 0.012);
    assert_eq!(maybe_share(&guard, 0..3000), 1.0);
    assert!(guard.status().filter.unwrap().bytes < grown.filter.unwrap().bytes / 5);
}

#[tokio::test(start_paused = true)]
async fn one_hot_false_positive_causes_no_rebuild() {
    let world = table(1000);
    let guard = warm(&world, builder()).await;
    let unlucky = (1000..).find(|key| guard.may_exist(key).unwrap()).unwrap();
    for _ in 0..1000 {
        assert!(!guard.exists(unlucky).await.unwrap());
        sleep(SECOND / 10).await;
    }
    assert_eq!((times(&world, "scan"), times(&world, "query")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn the_application_feed_holds_a_key_across_a_rebuild_and_rescans_on_schedule() {
    let world = table(10);
    let guard = start(
        &world,
        builder().rescan_interval(SECOND * 30),
        AppFeed::new(),
        None,
    )
    .await;
    guard.warmed_up().await;
    let writing = guard.writing(50).unwrap();
    world.model().write(60, true);
    sleep(SECOND * 35).await;
    assert!(guard.exists(60).await.unwrap());
    assert!(!guard.exists(50).await.unwrap());
    world.model().write(50, true);
    assert!(guard.exists(50).await.unwrap());
    drop(writing);
}

#[tokio::test(start_paused = true)]
async fn restarts_do_not_put_off_a_scheduled_scan() {
    let (world, disk) = (table(10), Disk::default());
    for scans in [1, 1, 2, 2, 3] {
        let builder = builder().rescan_interval(SECOND * 100);
        let guard = start(&world, builder, ModelFeed::exact(&world), Some(&disk)).await;
        sleep(SECOND * 45).await;
        guard.shut_down().await;
        assert_eq!(times(&world, "scan"), scans);
    }
}

#[tokio::test(start_paused = true)]
async fn on_stale_error_keeps_lookups_from_the_database() {
    let world = table(10);
    let guard = warm(&world, builder().on_stale(OnStale::Error)).await;
    world.model().faults.feed_frozen = true;
    sleep(MAX_LAG).await;
    assert!(matches!(guard.exists(1).await, Err(Error::Stale)));
    assert!(matches!(guard.exists(99).await, Err(Error::Stale)));
    assert_eq!(times(&world, "query"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_slow_database_fills_the_queue_and_then_lookups_are_refused_at_once() {
    let world = table(100);
    let guard = warm(&world, builder().max_queries(2).max_queued(3)).await;
    world.model().faults.load_return = SECOND * 60;
    let began = Instant::now();
    let lookups: tokio::task::JoinSet<_> = (0..20)
        .map(|key| {
            let guard = guard.clone();
            async move { (guard.exists(key).await.unwrap_err(), began.elapsed()) }
        })
        .collect();
    let results = lookups.join_all().await;
    let count =
        |wanted: fn(&(Error, Duration)) -> bool| results.iter().filter(|r| wanted(r)).count();
    assert_eq!(
        count(|result| matches!(result, (Error::Busy, Duration::ZERO))),
        15
    );
    assert_eq!(count(|result| matches!(result, (Error::Timeout, _))), 2);
    assert_eq!((began.elapsed(), times(&world, "query")), (SECOND * 5, 2));
    assert_eq!(guard.status().queries_pending, 0);
}

#[tokio::test(start_paused = true)]
async fn a_database_that_is_down_is_spared_and_only_keys_that_need_it_fail() {
    let world = table(100);
    let guard = warm(&world, builder()).await;
    world.model().faults.failing_loads = 1.0;
    for _ in 0..1000 {
        let answers = guard.exists_many(&batch(&guard, 99..101)).await;
        assert!(matches!(answers.get(0), Err(Error::Database(_))));
        assert!(matches!(answers.get(1), Ok(false)));
        sleep(SECOND / 100).await;
    }
    assert!(times(&world, "query") < 25);

    world.model().faults.failing_loads = 0.0;
    sleep(SECOND).await;
    assert_eq!(found(&guard, 0..100).await, 100);
}

#[tokio::test(start_paused = true)]
async fn a_key_or_batch_that_does_not_fit_is_an_error_and_never_absent() {
    let world = table(1);
    let guard = warm(&world, builder()).await;
    assert!(matches!(guard.exists("x").await, Err(Error::Key(_))));
    let mut foreign = Keys::new(&KeyFormat::new([("name", KeyType::Text)]));
    foreign.push("12345678").unwrap();
    assert_eq!(guard.may_exist_many(&foreign), Err(KeyError::OtherFormat));
    assert!(guard.exists_many(&foreign).await.into_vec().is_err());
}

#[test]
fn settings_outside_their_range_are_refused() {
    for builder in [
        builder().max_lag(Duration::ZERO),
        builder().max_lag(Duration::MAX),
        builder().rate(1.0),
        builder().max_queries(0),
        builder().query_timeout(Duration::ZERO),
        builder().snapshot_interval(Duration::ZERO),
    ] {
        assert!(builder.check().is_err(), "{builder:?}");
    }
}

/// Another thread's lookup would come at this point, which the simulation's one thread never does.
#[tokio::test(start_paused = true)]
async fn no_lane_can_be_entered_while_a_generation_is_published() {
    let world = table(20);
    let guard = start(&world, builder(), ModelFeed::exact(&world), None).await;
    let lanes = &guard.core.lanes;
    lanes.switch(&guard.core.live(), || assert!(lanes.enter().is_none()));
    assert!(lanes.enter().is_some());
}
