//! The race at start-up: Jetstream shows an event before the indexer has stored its row.

use std::time::Duration;

use futures_util::future::join_all;
use naysayer_connect::{FeedOptions, Table};
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

use crate::node::Keyspace;
use crate::stand_in::{BLOCKS, StandIn, Wire};
use crate::support::{PATIENCE, builder, source, until};

const INSERT: &str = "INSERT INTO blocks (actor, subject) VALUES (?, ?)";
/// Rows from before the stream's first event, which only the scan can find.
const OLD_ROWS: u32 = 2000;
const EVENTS: u32 = 400;
const EVENT_INTERVAL: Duration = Duration::from_millis(5);
const INDEXER_LAG: Duration = Duration::from_millis(400);
/// One event in this many is stored only after the scan, however long a busy machine takes over it.
const STRAGGLERS: u32 = 10;

fn block(number: u32) -> (String, String) {
    (
        format!("did:plc:actor{}", number / 4),
        format!("did:plc:subject{number}"),
    )
}

/// Starts a guard half-way through the events. Returns those whose rows it denies in the end.
async fn false_negatives(wire: Wire, allowance: Duration) -> Vec<u32> {
    let (keyspace, stream) = (Keyspace::shared().await, StandIn::start());
    keyspace
        .run("CREATE TABLE blocks (actor text, subject text, PRIMARY KEY (actor, subject))")
        .await;
    keyspace
        .insert(INSERT, (EVENTS..EVENTS + OLD_ROWS).map(block))
        .await;
    let source = source(&keyspace.url(), Table::new("blocks")).await;
    let options = (FeedOptions::new().collection(BLOCKS).allowance(allowance))
        .field("actor", "did")
        .field("subject", "record.subject");
    let feed = naysayer_connect::feed(&stream.url(wire), options).unwrap();

    let is_warm = SetOnce::new();
    let events = join_all((0..EVENTS).map(async |number| {
        sleep(EVENT_INTERVAL * number).await;
        let (actor, subject) = block(number);
        stream.block(&actor, &subject);
        sleep(INDEXER_LAG).await;
        if number % STRAGGLERS == 0 {
            is_warm.wait().await;
        }
        keyspace
            .session
            .query_unpaged(INSERT, (actor, subject))
            .await
            .unwrap();
    }));
    let start = async {
        sleep(EVENT_INTERVAL * EVENTS / 2).await;
        // No false positive is to hide a lost key, and no rebuild to bring it back.
        let builder = builder().rate(1e-9).capacity(10_000);
        let guard = builder.start(source, feed).await.unwrap();
        timeout(PATIENCE, guard.warmed_up()).await.unwrap();
        is_warm.set(()).unwrap();
        guard
    };
    let (_, guard) = tokio::join!(events, start);

    // Once the filter has the last event and denies a stranger, it is answering for all before it.
    stream.block("did:plc:last", "did:plc:last");
    let mut keys = guard.batch();
    keys.push(("did:plc:last", "did:plc:last")).unwrap();
    keys.push(("did:plc:stranger", "did:plc:stranger")).unwrap();
    (0..EVENTS + OLD_ROWS).for_each(|number| keys.push(block(number)).unwrap());
    let mut answers = Vec::new();
    until(async || {
        answers = guard.may_exist_many(&keys).unwrap();
        answers[..2] == [true, false]
    })
    .await;
    assert_eq!(guard.status().counters.scans, 1);
    (0..)
        .zip(&answers[2..])
        .filter(|(_, maybe)| !**maybe)
        .map(|(number, _)| number)
        .collect()
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn no_row_falls_between_the_stream_and_the_scan() {
    let lost = join_all([Wire::V1, Wire::V2].map(|wire| false_negatives(wire, PATIENCE))).await;
    assert_eq!(lost.concat(), [0; 0]);
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn rows_do_fall_between_them_without_the_earlier_start() {
    let lost = false_negatives(Wire::V2, Duration::ZERO).await;
    println!("{} of {EVENTS} events were lost", lost.len());
    assert!(lost.contains(&0), "{lost:?}");
    assert!(lost.iter().all(|number| *number < EVENTS), "{lost:?}");
}
