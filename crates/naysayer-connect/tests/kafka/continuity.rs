//! No message falls between a scan and the topic, or between two connections.

use std::process::Command;
use std::time::Duration;

use naysayer::Guard;
use naysayer_connect::Messages;

use crate::broker::{Broker, Topic};
use crate::debezium::insert;
use crate::site::{
    Site, filter_has, has_problem, is_fresh, scans_and_gaps, stays_without_lease, until,
};
use crate::{feed, ids_table, options, shared_broker};

async fn write(site: &Site, topic: &Topic, partition: i32, ids: impl IntoIterator<Item = u64>) {
    for id in ids {
        site.sql(&format!("INSERT INTO t VALUES ({id})"));
        topic.send(partition, &insert(id)).await;
    }
}

async fn assert_has(guard: &Guard, last: u64) {
    assert!(!filter_has(guard, "0").await);
    for id in 1..=last {
        assert!(filter_has(guard, &id.to_string()).await, "{id}");
    }
}

async fn assert_scanned(guard: &Guard, last: u64) {
    assert_has(guard, last).await;
    assert_eq!(scans_and_gaps(guard).0, 1);
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn only_the_allowance_saves_a_row_that_is_stored_after_the_scan() {
    let broker = shared_broker().await;
    let topic = broker.topic("allowance", 2).await;
    topic.send(1, &insert(1)).await;
    for (allowance, is_found) in [(600, true), (0, false)] {
        let (site, options) = (
            ids_table(),
            options().allowance(Duration::from_secs(allowance)),
        );
        let guard = site.fresh(feed(&topic, options)).await;
        assert_eq!(filter_has(&guard, "1").await, is_found);
    }
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn every_partition_is_read_and_resumed_whenever_it_was_added() {
    let broker = shared_broker().await;
    let (mut topic, site) = (broker.topic("partitions", 2).await, ids_table());
    let guard = site.fresh(feed(&topic, options())).await;
    write(&site, &topic, 0, [1]).await;
    write(&site, &topic, 1, [2]).await;
    topic.grow_to(&broker, 3).await;
    write(&site, &topic, 2, [3]).await;
    assert_has(&guard, 3).await;
    assert_eq!(scans_and_gaps(&guard), (1, 0));
    guard.shut_down().await;

    topic.grow_to(&broker, 4).await;
    for partition in 0..4 {
        write(&site, &topic, partition, [4 + partition as u64]).await;
    }
    let guard = site.start(feed(&topic, options())).await;
    assert_has(&guard, 7).await;
    assert_eq!(scans_and_gaps(&guard), (0, 0));
    guard.shut_down().await;

    let guard = site
        .start(feed(&topic, options().messages(Messages::Json)))
        .await;
    assert_scanned(&guard, 7).await;
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn retention_is_a_gap_only_when_it_takes_what_was_not_read() {
    let broker = shared_broker().await;
    let (topic, site) = (broker.topic("retention", 1).await, ids_table());
    let guard = site.fresh(feed(&topic, options())).await;
    write(&site, &topic, 0, [1]).await;
    assert_has(&guard, 1).await;
    guard.shut_down().await;

    topic.expire(1).await;
    let guard = site.fresh(feed(&topic, options())).await;
    assert_has(&guard, 1).await;
    assert_eq!(scans_and_gaps(&guard), (0, 0));
    guard.shut_down().await;

    write(&site, &topic, 0, [2]).await;
    topic.expire(1).await;
    assert_scanned(&site.start(feed(&topic, options())).await, 2).await;
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn a_topic_that_is_made_again_is_a_gap_even_with_the_same_offsets() {
    let broker = shared_broker().await;
    let (topic, site) = (broker.topic("again", 1).await, ids_table());
    site.fresh(feed(&topic, options())).await.shut_down().await;
    write(&site, &topic, 0, [1]).await;
    topic.delete().await;
    let topic = broker.topic("again", 1).await;
    let guard = site.start(feed(&topic, options())).await;
    assert_scanned(&guard, 1).await;

    topic.delete().await;
    site.sql("INSERT INTO t VALUES (2)");
    until(&guard, |guard| !is_fresh(guard)).await;
    stays_without_lease(&guard).await;
    let _topic = broker.topic("again", 1).await;
    assert_has(&guard, 2).await;
    assert_eq!(scans_and_gaps(&guard), (2, 1));
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn a_missing_topic_is_named_and_waited_for() {
    let broker = shared_broker().await;
    let url = format!("kafka://127.0.0.1:{}/late", broker.ports.plain);
    let site = ids_table();
    let guard = site
        .start(naysayer_connect::feed(&url, options()).unwrap())
        .await;
    until(&guard, |guard| {
        has_problem(guard, "the topic late: UnknownTopic")
    })
    .await;
    let _topic = broker.topic("late", 1).await;
    until(&guard, is_fresh).await;
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn a_restored_log_is_a_gap_and_a_scan_survives_the_outage() {
    let mut broker = Broker::start().await;
    let [regrown, short, whole] = [
        broker.topic("regrown", 1).await,
        broker.topic("short", 1).await,
        broker.topic("whole", 1).await,
    ];
    let mut stopped = Vec::new();
    for topic in [&regrown, &short] {
        let (site, log) = (ids_table(), broker.path(&format!("data/{}-0", topic.name)));
        let guard = site.fresh(feed(topic, options())).await;
        write(&site, topic, 0, [1]).await;
        let backup = broker.path(&topic.name);
        assert!(
            Command::new("cp")
                .arg("-r")
                .args([&log, &backup])
                .status()
                .unwrap()
                .success()
        );
        write(&site, topic, 0, [2, 3]).await;
        assert_has(&guard, 3).await;
        guard.shut_down().await;
        stopped.push((site, log, backup));
    }
    let site = ids_table();
    site.pause_scans(true);
    site.sql("INSERT INTO t VALUES (1)");
    let scanning = site.start(feed(&whole, options())).await;
    until(&scanning, |guard| {
        guard
            .status()
            .build
            .is_some_and(|build| build.scanned_rows == 1)
    })
    .await;

    broker.kill();
    for (_, log, backup) in &stopped {
        std::fs::remove_dir_all(log).unwrap();
        std::fs::rename(backup, log).unwrap();
    }
    broker.start_again().await;

    write(&stopped[0].0, &regrown, 0, [4, 5, 6]).await;
    assert_scanned(&stopped[0].0.start(feed(&regrown, options())).await, 6).await;
    write(&stopped[1].0, &short, 0, [4]).await;
    assert_scanned(&stopped[1].0.start(feed(&short, options())).await, 4).await;

    write(&site, &whole, 0, [2]).await;
    site.pause_scans(false);
    assert_scanned(&scanning, 2).await;
    assert_eq!(scanning.status().counters.build_failures, 0);
}
