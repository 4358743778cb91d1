//! The Kafka feed, reading from a real broker.

#[allow(dead_code, reason = "shared with the connector's tests")]
#[path = "../../../crates/naysayer-connect/tests/kafka/broker.rs"]
mod broker;
#[allow(dead_code, reason = "shared with the connector's tests")]
#[path = "../../../crates/naysayer-connect/tests/kafka/debezium.rs"]
mod debezium;

use anyhow::{Result, anyhow};
use futures_util::future::try_join_all;
use naysayer_connect::Messages;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use self::broker::{Broker, Topic};
use self::debezium::{change, with_schema};
use super::{EVENTS, PATIENCE, block, measure, options};
use crate::report::Report;

const PARTITIONS: u64 = 4;
const BATCH: u64 = 2_000;

pub(super) fn run(report: &mut Report) -> Result<()> {
    let runtime = Runtime::new()?;
    let broker = runtime.block_on(Broker::start());
    let row = json!({"blocker": "BLOCKER", "blocked": "BLOCKED", "created_at": "2026-01-01T00:00:00.000000Z"});
    let created = change("c", Value::Null, row.clone());
    let kinds = [
        ("plain JSON", Messages::Json, row),
        ("Debezium", Messages::Debezium, created.clone()),
        (
            "Debezium with schemas",
            Messages::Debezium,
            with_schema(created),
        ),
    ];
    for (number, (name, messages, template)) in kinds.into_iter().enumerate() {
        let topic = runtime.block_on(broker.topic(&format!("blocks-{number}"), PARTITIONS as i32));
        let template = template.to_string();
        runtime.block_on(fill(&topic, &template))?;
        let feed = naysayer_connect::feed(&topic.url, options().messages(messages))
            .map_err(|error| anyhow!(error))?;
        let name = format!("{name}, {} bytes", message(&template, 0).len());
        // librdkafka's threads count too.
        measure(report, &name, &feed, libc::CLOCK_PROCESS_CPUTIME_ID)?;
        runtime.block_on(topic.delete());
    }
    Ok(())
}

fn message(template: &str, event: u64) -> String {
    let (blocker, blocked) = block(event);
    template
        .replace("BLOCKER", &blocker)
        .replace("BLOCKED", &blocked)
}

async fn fill(topic: &Topic, template: &str) -> Result<()> {
    for batch in 0..EVENTS / BATCH {
        let send = async |event| {
            let value = message(template, batch * BATCH + event);
            let record = topic.record((batch % PARTITIONS) as i32, &value);
            topic
                .producer
                .send(record, PATIENCE)
                .await
                .map_err(|(error, _)| error)
        };
        try_join_all((0..BATCH).map(send)).await?;
    }
    Ok(())
}
