//! Changes to the table's definition, which no feed carries.

use std::time::Duration;

use naysayer::key::Keys;
use naysayer::source::Load;
use naysayer::{Error, Guard};
use naysayer_connect::Table;
use tokio::time::{Instant, sleep};

use crate::node::Keyspace;
use crate::support::{PATIENCE, assert_says, builder, source, until, warm};

async fn until_problem(guard: &Guard, words: &str) {
    until(async || (guard.status().problem).is_some_and(|problem| problem.contains(words))).await;
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_table_that_is_made_again_is_scanned_again() {
    let keyspace = Keyspace::shared().await;
    let create = "CREATE TABLE t (id int PRIMARY KEY, name text)";
    keyspace
        .run(&format!(
            "{create}; INSERT INTO t (id, name) VALUES (1, 'a')"
        ))
        .await;
    let table = Table::new("t").columns(["name"]);
    let guard = warm(builder(), source(&keyspace.url(), table).await).await;

    keyspace.run("ALTER TABLE t ADD other int").await;
    sleep(Duration::from_millis(1500)).await;
    assert_eq!(&*guard.get(1).await.unwrap().unwrap(), br#"{"name":"a"}"#);
    assert_eq!(guard.status().counters.gaps, 0);

    keyspace.run("DROP TABLE t").await;
    until_problem(&guard, "there is no table").await;
    assert!(matches!(guard.exists(2).await, Err(Error::Database(_))));
    keyspace.run(create).await;
    until(async || guard.status().counters.scans == 2).await;
    assert!(!guard.may_exist(1).unwrap());

    keyspace
        .run("DROP TABLE t; CREATE TABLE t (id bigint PRIMARY KEY, name int)")
        .await;
    until(async || guard.status().counters.scans == 3).await;
    keyspace
        .run("INSERT INTO t (id, name) VALUES (5000000000, 7)")
        .await;
    guard.wrote(5_000_000_000_i64).unwrap();
    let row = guard.get(5_000_000_000_i64).await.unwrap().unwrap();
    assert_eq!(&*row, br#"{"name":7}"#);
}

/// The bytes of the integer 1633837924 are the text `abcd`.
#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_key_of_another_type_gives_errors_and_never_answers() {
    let keyspace = Keyspace::shared().await;
    keyspace.run("CREATE TABLE t (id int PRIMARY KEY)").await;
    let url = keyspace.url();
    let (watched, unwatched) = (
        source(&url, Table::new("t")).await,
        source(&url, Table::new("t")).await,
    );
    let mut keys = Keys::new(unwatched.describe().await.unwrap().key_format());
    keys.push(1_633_837_924).unwrap();
    let guard = warm(builder(), watched).await;

    keyspace.run("DROP TABLE t; CREATE TABLE t (id text PRIMARY KEY); INSERT INTO t (id) VALUES ('abcd')").await;
    let load = Load::existence(keys, Instant::now() + PATIENCE);
    assert_says(
        &unwatched.load(load).await.unwrap_err().to_string(),
        "just changed",
    );
    until_problem(&guard, "restart the guard").await;
    assert!(matches!(guard.exists(1).await, Err(Error::KeyChanged)));
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn without_another_feed_it_says_what_to_do() {
    let keyspace = Keyspace::shared().await;
    keyspace.run("CREATE TABLE t (id int PRIMARY KEY)").await;
    let source = source(&keyspace.url(), Table::new("t")).await;
    assert_says(
        &source.missing_setup().await.unwrap_err().to_string(),
        "name a feed",
    );
    assert_says(
        &source.setup().await.unwrap_err().to_string(),
        "name a feed",
    );
    assert!(source.teardown().await.unwrap().is_empty());

    let guard = builder().start(source.clone(), source).await.unwrap();
    until_problem(&guard, "name a feed").await;
    assert!(guard.may_exist(1).unwrap());
}
