//! Scripted runs: what a rebuild does with the cache.

use std::sync::atomic::Ordering::Relaxed;

use tokio::time::sleep;

use super::cases::{SECOND, builder, start, table, times};
use super::feed::ModelFeed;
use super::source::version;
use super::world::{Report, World};
use crate::Guard;
use crate::status::Stage;

/// A guard whose cache has the rows below 10, and the presence of those from there to 20.
async fn with_hot_keys(world: &World, feed: ModelFeed) -> Guard {
    let guard = start(world, builder().max_lag(SECOND * 60), feed, None).await;
    guard.warmed_up().await;
    for key in 0..10 {
        guard.get(key).await.unwrap();
        guard.exists(key + 10).await.unwrap();
    }
    guard
}

fn overfill(guard: &Guard) {
    (1000..10_000).for_each(|key| guard.wrote(key).unwrap());
}

async fn rebuilt(guard: &Guard) {
    while guard.status().counters.scans < 2 {
        sleep(SECOND / 10).await;
    }
}

async fn assert_current(world: &World, guard: &Guard, key: i64) {
    let row = guard.get(key).await.unwrap();
    assert_eq!(row.as_ref().map(version), world.model().row(key));
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_is_outgrown_leaves_its_cache_to_the_next() {
    for feed in [ModelFeed::exact, ModelFeed::stream] {
        let world = table(20);
        let guard = with_hot_keys(&world, feed(&world)).await;
        let queries = times(&world, "query");
        overfill(&guard);
        rebuilt(&guard).await;
        for key in 0..10 {
            assert_current(&world, &guard, key).await;
        }
        assert_eq!(times(&world, "query"), queries);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_is_not_kept_if_the_old_feed_has_yet_to_report_a_change() {
    let world = table(20);
    let guard = with_hot_keys(&world, ModelFeed::exact(&world)).await;
    world.model().write(1, true);
    world.model().faults.older_feeds_frozen = true;
    overfill(&guard);
    rebuilt(&guard).await;
    guard.sync(SECOND).await.unwrap();
    assert_current(&world, &guard, 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_that_is_asked_for_repairs_the_cache_and_leaves_it_warm() {
    let world = table(20);
    let guard = with_hot_keys(&world, ModelFeed::exact(&world)).await;
    let queries = times(&world, "query");
    world.model().write_unlogged(1, true);
    world.model().write_unlogged(2, false);
    guard.rebuild();
    rebuilt(&guard).await;
    for key in 0..10 {
        assert_current(&world, &guard, key).await;
        assert_eq!(guard.explain(key + 10).await.stage, Stage::Cache);
    }
    assert_eq!(times(&world, "query"), queries + 2);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_not_cached_again_while_its_change_is_hidden() {
    let world = table(20);
    let guard = with_hot_keys(&world, ModelFeed::exact(&world)).await;
    world.model().faults.older_feeds_frozen = true;
    world.model().faults.scan_pause = SECOND * 20;
    let change = world.model().commit(1, true, Report::Key);
    guard.rebuild();
    rebuilt(&guard).await;
    world.model().reveal(change);
    guard.sync(SECOND).await.unwrap();
    assert_current(&world, &guard, 1).await;
}

#[tokio::test(start_paused = true)]
async fn any_scan_finds_a_missed_row_that_the_cache_has_as_absent() {
    let world = table(20);
    let guard = with_hot_keys(&world, ModelFeed::exact(&world)).await;
    world.model().write(1, false);
    guard.sync(SECOND).await.unwrap();
    assert_current(&world, &guard, 1).await;
    world.model().write_unlogged(1, true);
    overfill(&guard);
    rebuilt(&guard).await;
    assert_current(&world, &guard, 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_cache_is_not_kept_if_the_audit_fails_while_the_next_filter_catches_up() {
    let world = table(20);
    let guard = start(&world, builder(), ModelFeed::exact(&world), None).await;
    guard.warmed_up().await;
    world.model().faults.feed_frozen = true;
    overfill(&guard);
    while !(guard.status().build).is_some_and(|build| build.catching_up) {
        sleep(SECOND / 10).await;
    }
    assert_current(&world, &guard, 1).await;
    world.model().write_unlogged(1, true);
    // The audit cannot be made to end at this very moment, so this leaves the mark that it would.
    (guard.core.generations.load().iter())
        .for_each(|generation| generation.keys.failed_audit.store(true, Relaxed));
    world.model().faults.feed_frozen = false;
    rebuilt(&guard).await;
    assert_current(&world, &guard, 1).await;
}
