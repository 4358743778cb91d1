//! A scan finds every key, or does not say that it is complete.

use std::collections::BTreeSet;
use std::sync::mpsc;

use naysayer::source::Scan;
use naysayer_connect::Table;
use parking_lot::Mutex;

use crate::node::Keyspace;
use crate::support::{assert_says, scan, source};

const CREATE: &str = "CREATE TABLE t (p int, c int, PRIMARY KEY (p, c))";
const INSERT: &str = "INSERT INTO t (p, c) VALUES (?, ?)";

fn delimited(rows: impl Iterator<Item = (i32, i32)>) -> BTreeSet<Vec<u8>> {
    rows.map(|(p, c)| format!("{p}|{c}").into_bytes()).collect()
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn finds_every_key_however_it_is_paged_and_estimates_their_number() {
    let keyspace = Keyspace::shared().await;
    keyspace.run(CREATE).await;
    let rows = (0..20_000)
        .map(|n| (n / 2, n))
        .chain((0..2000).map(|n| (-1, n)));
    keyspace.insert(INSERT, rows.clone()).await;
    let expected = delimited(rows);
    for settings in [
        "",
        "page_size=97&parallelism=1",
        "parallelism=7&consistency=all",
    ] {
        let source = source(&format!("{}?{settings}", keyspace.url()), Table::new("t")).await;
        assert!(scan(&*source).await.unwrap() == expected, "{settings}");
        let estimate = source.estimate_rows().await.unwrap().unwrap();
        assert!((18_000..25_000).contains(&estimate), "{estimate}");
    }
}

/// The node fails a read that meets over 1,000 tombstones, and the first page would meet 2,000.
#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_page_that_fails_is_asked_for_again_in_smaller_pieces() {
    let keyspace = Keyspace::shared().await;
    keyspace.run(CREATE).await;
    let rows = (0..2000).map(|n| (0, 2 * n));
    keyspace.insert(INSERT, rows.clone()).await;
    let between = rows.clone().map(|(p, c)| (p, c + 1));
    keyspace
        .insert("DELETE FROM t WHERE p = ? AND c = ?", between)
        .await;
    assert!(
        keyspace
            .session
            .query_unpaged("SELECT p, c FROM t", ())
            .await
            .is_err()
    );

    let source = source(&keyspace.url(), Table::new("t")).await;
    assert!(scan(&*source).await.unwrap() == delimited(rows));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Cassandra"]
async fn is_not_complete_if_the_table_was_replaced_meanwhile() {
    let keyspace = Keyspace::shared().await;
    keyspace.run(CREATE).await;
    let source = source(
        &format!("{}?parallelism=1", keyspace.url()),
        Table::new("t"),
    )
    .await;

    let ((reached, mut has_reached), (go_on, may_go_on)) = (
        tokio::sync::mpsc::unbounded_channel(),
        mpsc::channel::<()>(),
    );
    let may_go_on = Mutex::new(may_go_on);
    let held = Scan::new(source.describe().await.unwrap().key_format(), move |_| {
        reached.send(())?;
        _ = tokio::task::block_in_place(|| may_go_on.lock().recv());
        Ok(())
    });
    let scanning = tokio::spawn(async move { source.scan(held).await });
    has_reached.recv().await;
    keyspace.run(&format!("DROP TABLE t; {CREATE}")).await;
    drop(go_on);
    assert_says(
        &scanning.await.unwrap().unwrap_err().to_string(),
        "just changed",
    );
}
