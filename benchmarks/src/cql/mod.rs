//! A guard's warm-up from real Cassandra, beside the driver reading the same rows for nothing.

#[allow(dead_code, reason = "shared with the connector's tests")]
#[path = "../../../crates/naysayer-connect/tests/cql/node.rs"]
mod node;

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use futures_util::stream::{self, StreamExt};
use naysayer::feed::AppFeed;
use naysayer::{BoxError, Guard};
use naysayer_connect::Table;
use scylla::response::PagingState;
use tokio::runtime::Runtime;

use self::node::{Keyspace, Node};
use crate::measure::{interleave, time};
use crate::report::{Bound, Report};

const ROWS: u64 = 2_000_000;
const ROWS_PER_PARTITION: u64 = 8;
const PAGE_ROWS: i32 = 20_000;
const RANGES: i128 = 64;

pub(crate) fn run(report: &mut Report) -> Result<()> {
    if report.section("Cassandra: warm-up, 2M rows keyed by two DIDs") {
        ensure!(
            std::env::var_os("NAYSAYER_CASSANDRA_JARS").is_some(),
            "this needs Cassandra; put scripts/suites/cassandra before the command"
        );
        warm_up(report, &Runtime::new()?)?;
    }
    Ok(())
}

/// As long as a real one.
fn did(number: u64) -> String {
    format!(
        "did:plc:{:024x}",
        number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    )
}

fn block(number: u64) -> (String, String) {
    (did(number / ROWS_PER_PARTITION), did(number))
}

fn warm_up(report: &mut Report, runtime: &Runtime) -> Result<()> {
    let node = Node::new(&["-Xms4g", "-Xmx4g"]);
    let keyspace = runtime.block_on(async {
        let keyspace = Keyspace::on(node.port).await;
        let name = &keyspace.name;
        keyspace
            .run(&format!(
                "ALTER KEYSPACE {name} WITH durable_writes = false;
             CREATE TABLE blocks (actor text, subject text, PRIMARY KEY (actor, subject))"
            ))
            .await;
        let insert = "INSERT INTO blocks (actor, subject) VALUES (?, ?)";
        keyspace.insert(insert, (0..ROWS).map(block)).await;
        keyspace
    });

    let bare = |readers, page_size| {
        let scan = || {
            assert_eq!(
                runtime.block_on(bare_scan(&keyspace, readers, page_size)),
                ROWS
            )
        };
        time(scan).as_secs_f64()
    };
    let mut guard = || {
        let mut guard = None;
        let elapsed = time(|| guard = Some(runtime.block_on(warm_guard(&keyspace))));
        let guard = guard.expect("it was just set").expect("the guard warms up");
        let filter = guard.status().filter.expect("it is warm");
        assert!(filter.keys.abs_diff(ROWS) < ROWS / 100, "{filter:?}");
        assert!(
            filter.estimated_rate <= filter.target_rate,
            "a rebuild would follow: {filter:?}"
        );
        runtime.block_on(guard.shut_down());
        elapsed.as_secs_f64()
    };
    // Java compiles what runs often.
    bare(4, PAGE_ROWS);
    guard();

    let [same, wider, guard] = interleave(
        7,
        [
            &mut || bare(4, PAGE_ROWS),
            &mut || bare(8, PAGE_ROWS),
            &mut guard,
        ],
    );
    report.figure(
        "the driver alone, with the guard's 4 readers and 20,000-row pages",
        same,
        "s",
    );
    report.figure("the same, with 8 readers", wider, "s");
    report.figure("from connecting to the first lease", guard, "s");
    report.target(
        "guard / the faster scan",
        guard / same.min(wider),
        "×",
        Bound::AtMost(1.25),
    );
    Ok(())
}

async fn warm_guard(keyspace: &Keyspace) -> Result<Guard, BoxError> {
    let table = naysayer_connect::connect(&keyspace.url(), Table::new("blocks")).await?;
    let guard = Guard::builder("blocks")
        .start(table, AppFeed::new())
        .await?;
    tokio::time::timeout(std::time::Duration::from_secs(120), guard.warmed_up()).await?;
    Ok(guard)
}

/// Counts the rows from each page's header, without decoding one, on a session that is already open.
async fn bare_scan(keyspace: &Keyspace, readers: usize, page_size: i32) -> u64 {
    let cql = "SELECT actor, subject FROM blocks WHERE token(actor) > ? AND token(actor) <= ?";
    let mut statement = keyspace
        .session
        .prepare(cql)
        .await
        .expect("the table exists");
    statement.set_page_size(page_size);
    let boundary = |index| (i128::from(i64::MIN) + i128::from(u64::MAX) * index / RANGES) as i64;
    let count = async |index| {
        let (bounds, mut from, mut rows) = (
            (boundary(index), boundary(index + 1)),
            PagingState::start(),
            0,
        );
        loop {
            let page = keyspace
                .session
                .execute_single_page(&statement, bounds, from);
            let (page, next) = page.await.expect("the node answers");
            rows += page.into_rows_result().expect("it has rows").rows_num() as u64;
            match next.into_paging_control_flow() {
                ControlFlow::Continue(next) => from = next,
                ControlFlow::Break(()) => return rows,
            }
        }
    };
    let counts = stream::iter(0..RANGES).map(count).buffer_unordered(readers);
    counts.collect::<Vec<_>>().await.iter().sum()
}
