//! Scripted runs: the lease of a single lookup, on the precise clock and on the coarse ones.

use std::time::Duration;

use tokio::time::sleep;

use super::cases::{MAX_LAG, SECOND, builder, table, warm};
use crate::clock::simulated as clock;
use crate::status::Phase;

#[tokio::test(start_paused = true)]
async fn a_suspended_process_wakes_without_a_lease() {
    for coarse in [false, true] {
        let world = table(10);
        let guard = warm(&world, builder().coarse_clock(coarse)).await;
        world.model().write(50, true);
        clock::suspend(MAX_LAG);
        assert!(guard.may_exist(50).unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_suspension_is_noticed_even_if_the_wall_clock_is_set_back() {
    for coarse in [false, true] {
        let world = table(10);
        let guard = warm(&world, builder().coarse_clock(coarse)).await;
        world.model().write(50, true);
        clock::suspend(MAX_LAG * 2);
        clock::set_wall_clock_back(MAX_LAG * 2 + Duration::from_nanos(1));
        assert!(guard.may_exist(50).unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_virtual_machine_wakes_without_a_lease() {
    let world = table(10);
    let guard = warm(&world, builder()).await;
    world.model().write(50, true);
    clock::pause(MAX_LAG);
    assert!(guard.may_exist(50).unwrap());
    assert!(guard.exists(50).await.unwrap());
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn the_coarse_clocks_miss_a_pause_only_until_their_next_tick() {
    let world = table(10);
    let guard = warm(&world, builder().coarse_clock(true)).await;
    world.model().faults.feed_frozen = true;
    world.model().write(50, true);
    clock::pause(MAX_LAG);
    assert!(!guard.may_exist(50).unwrap());
    sleep(Duration::from_millis(10)).await;
    assert!(guard.may_exist(50).unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_lease_ends_on_time_between_two_ticks_of_the_coarse_clocks() {
    for coarse in [false, true] {
        let world = table(10);
        let builder = builder().max_lag(Duration::from_millis(45));
        let guard = warm(&world, builder.coarse_clock(coarse)).await;
        world.model().faults.feed_frozen = true;
        while guard.status().phase == Phase::Fresh {
            assert!(!guard.may_exist(50).unwrap());
            sleep(Duration::from_millis(1)).await;
        }
        assert!(guard.may_exist(50).unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_ends_takes_the_lease_of_single_lookups_with_it() {
    for coarse in [false, true] {
        let world = table(10);
        let guard = warm(&world, builder().coarse_clock(coarse)).await;
        assert!(!guard.may_exist(50).unwrap());
        world.model().faults.disconnects = 1.0;
        world.model().write(50, true);
        guard.sync(SECOND).await.unwrap();
        assert!(guard.may_exist(50).unwrap());
    }
}
