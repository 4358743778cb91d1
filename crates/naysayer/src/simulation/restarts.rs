//! Scripted runs: what changed a filter from outside its feed outlives the process.

use std::ops::Range;

use tokio::time::sleep;

use super::cases::{SECOND, builder, maybe_share, start, table, times};
use super::disk::Disk;
use super::feed::ModelFeed;
use super::source::ModelSource;
use super::world::World;
use crate::Guard;
use crate::status::Phase;

const NEW_KEYS: Range<i64> = 100..200;

async fn start_on_stream(world: &World, disk: &Disk) -> Guard {
    let builder = builder().audit_interval(Some(SECOND));
    start(world, builder, ModelFeed::stream(world), Some(disk)).await
}

/// A warm guard whose snapshot is on disk.
async fn saved_guard() -> (World, Disk, Guard) {
    let (world, disk) = (table(10), Disk::default());
    let guard = start_on_stream(&world, &disk).await;
    sleep(SECOND).await;
    assert!(disk.has_snapshot());
    (world, disk, guard)
}

fn insert_with_no_event(world: &World) {
    NEW_KEYS.for_each(|key| world.model().write_unlogged(key, true));
}

fn insert_and_announce(world: &World, guard: &Guard) {
    insert_with_no_event(world);
    NEW_KEYS.for_each(|key| guard.wrote(key).unwrap());
}

/// Starts again, checks that no new key is denied, and returns whether that took a scan.
async fn restart_scans(world: &World, disk: &Disk) -> bool {
    world.model().faults = Default::default();
    let scans = times(world, "scan");
    let guard = start_on_stream(world, disk).await;
    guard.warmed_up().await;
    assert_eq!(maybe_share(&guard, NEW_KEYS), 1.0);
    times(world, "scan") > scans
}

#[tokio::test(start_paused = true)]
async fn announcements_survive_a_crash_with_no_scan() {
    let (world, disk, guard) = saved_guard().await;
    insert_and_announce(&world, &guard);
    assert!(!restart_scans(&world, &disk).await);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_open_at_a_crash_survives_it() {
    let (world, disk, guard) = saved_guard().await;
    let _open: Vec<_> = NEW_KEYS.map(|key| guard.writing(key).unwrap()).collect();
    insert_with_no_event(&world);
    assert!(!restart_scans(&world, &disk).await);
}

#[tokio::test(start_paused = true)]
async fn a_stop_while_the_stream_is_stalled_saves_announcements_for_the_next_boot() {
    let (world, disk, guard) = saved_guard().await;
    world.model().faults.feed_frozen = true;
    insert_and_announce(&world, &guard);
    guard.shut_down().await;
    disk.reboot();
    assert!(!restart_scans(&world, &disk).await);
}

#[tokio::test(start_paused = true)]
async fn a_stop_while_resuming_saves_announcements_for_the_next_boot() {
    let (world, disk, _) = saved_guard().await;
    world.model().faults.disconnects = 1.0;
    let guard = start_on_stream(&world, &disk).await;
    insert_and_announce(&world, &guard);
    sleep(SECOND).await;
    assert_eq!(guard.status().phase, Phase::Warming);
    guard.shut_down().await;
    disk.reboot();
    assert!(!restart_scans(&world, &disk).await);
}

#[tokio::test(start_paused = true)]
async fn a_power_cut_forces_a_scan_only_after_an_announcement() {
    let (world, disk, guard) = saved_guard().await;
    insert_and_announce(&world, &guard);
    disk.cut_power(&world);
    assert!(restart_scans(&world, &disk).await);
    sleep(SECOND).await;
    disk.reboot();
    disk.cut_power(&world);
    assert!(!restart_scans(&world, &disk).await);
}

#[tokio::test(start_paused = true)]
async fn an_announcement_that_a_full_disk_refuses_forces_a_scan() {
    let (world, disk, guard) = saved_guard().await;
    world.model().faults.failing_journal_writes = 1.0;
    insert_and_announce(&world, &guard);
    assert!(restart_scans(&world, &disk).await);
}

#[tokio::test(start_paused = true)]
async fn one_key_that_the_audit_finds_makes_the_next_start_scan_for_the_rest() {
    let (world, disk, guard) = saved_guard().await;
    insert_with_no_event(&world);
    assert!(!guard.may_exist(NEW_KEYS.start).unwrap());
    sleep(SECOND * 5).await;
    assert_eq!(guard.status().counters.audit_misses, 1);
    guard.shut_down().await;
    assert!(restart_scans(&world, &disk).await);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_is_being_written_when_the_audit_fails_is_not_used() {
    let (world, disk) = (table(10), Disk::default());
    world.model().faults.save_pause = SECOND * 7;
    let guard = start_on_stream(&world, &disk).await;
    sleep(SECOND).await;
    insert_with_no_event(&world);
    assert!(!guard.may_exist(NEW_KEYS.start).unwrap());
    sleep(SECOND * 5).await;
    assert!(guard.status().counters.audit_misses == 1 && !disk.has_snapshot());
    sleep(SECOND * 2).await;
    assert!(disk.has_snapshot());
    assert!(restart_scans(&world, &disk).await);
}

#[tokio::test(start_paused = true)]
async fn a_restart_never_goes_back_to_the_snapshot_from_before_a_scan() {
    let (world, disk, guard) = saved_guard().await;
    insert_with_no_event(&world);
    world.model().faults.failing_saves = 1.0;
    guard.rebuild();
    sleep(SECOND).await;
    assert_eq!(guard.status().counters.rebuilds, 1);
    assert!(restart_scans(&world, &disk).await);
}

#[tokio::test(start_paused = true)]
async fn announcements_do_not_hide_a_stalled_feed() {
    let (world, _disk, guard) = saved_guard().await;
    world.model().faults.feed_frozen = true;
    for _ in 0..40 {
        guard.wrote(1).unwrap();
        sleep(SECOND).await;
    }
    assert!(times(&world, "resume") > 0);
}

#[tokio::test(start_paused = true)]
async fn a_recheck_that_hangs_is_not_the_last() {
    let world = table(10);
    let mut source = ModelSource::new(&world, 16);
    source.recheck_interval = Some(SECOND);
    let feed = Box::new(ModelFeed::stream(&world));
    let guard = builder()
        .start_with(source, feed, None, None)
        .await
        .unwrap();
    guard.warmed_up().await;
    world.model().faults.describes_hang = true;
    sleep(SECOND * 2).await;
    world.model().faults.describes_hang = false;
    insert_with_no_event(&world);
    world.model().epoch += 1;
    sleep(SECOND * 7).await;
    assert_eq!(maybe_share(&guard, NEW_KEYS), 1.0);
}

#[tokio::test(start_paused = true)]
async fn a_table_that_is_replaced_while_the_feed_reopens_is_scanned() {
    let world = table(10);
    let mut source = ModelSource::new(&world, 16);
    source.recheck_interval = Some(SECOND * 10);
    let feed = Box::new(ModelFeed::stream(&world));
    let guard = (builder().start_with(source, feed, None, None).await).unwrap();
    guard.warmed_up().await;
    world.model().faults.resume_pause = SECOND * 12;
    world.model().faults.disconnects = 1.0;
    while times(&world, "resume") == 0 {
        sleep(SECOND / 10).await;
    }
    world.model().faults.disconnects = 0.0;
    insert_with_no_event(&world);
    world.model().epoch += 1;
    // The recheck at 10 s has seen the other table, and the next is not due.
    sleep(SECOND * 14).await;
    assert_eq!(maybe_share(&guard, NEW_KEYS), 1.0);
}
