//! Each way to change a row, seen through a cache that already holds the old answer.

use std::time::Duration;

use naysayer::status::{Phase, Stage};
use naysayer::{Error, Guard};
use naysayer_connect::Table;

use crate::database::{Database, USERS, builder, found, is_fresh, row, table, until};

/// Runs each statement, and compares the guard's keys 0 to 9 with what is expected.
async fn check(database: &Database, guard: &Guard, steps: &[(&str, &[i32])]) {
    found(guard, 0..10).await;
    for (sql, expected) in steps {
        database.write(guard, sql).await;
        assert_eq!(found(guard, 0..10).await, *expected, "after {sql}");
    }
    let status = guard.status();
    assert_eq!((status.phase, status.counters.gaps), (Phase::Fresh, 0));
}

#[tokio::test]
async fn every_kind_of_statement_in_every_journal_mode() {
    for mode in ["WAL", "DELETE", "TRUNCATE", "PERSIST"] {
        let database = Database::new(&format!("PRAGMA journal_mode = {mode}; {USERS}"));
        let guard = database.guard(table()).await;
        let steps: [(_, &[_]); _] = [
            ("INSERT INTO t (name) VALUES ('d')", &[1, 2, 3, 4]),
            ("UPDATE t SET id = 5 WHERE id = 1", &[2, 3, 4, 5]),
            ("UPDATE t SET rowid = 6 WHERE id = 2", &[3, 4, 5, 6]),
            ("DELETE FROM t WHERE id = 3", &[4, 5, 6]),
            (
                "INSERT INTO t (id) VALUES (4), (8) ON CONFLICT DO UPDATE SET id = 7",
                &[5, 6, 7, 8],
            ),
            (
                "INSERT OR IGNORE INTO t (id) VALUES (5), (9)",
                &[5, 6, 7, 8, 9],
            ),
            (
                "BEGIN; DELETE FROM t; INSERT INTO t (id) VALUES (1); ROLLBACK",
                &[5, 6, 7, 8, 9],
            ),
            ("DELETE FROM t", &[]),
        ];
        check(&database, &guard, &steps).await;
        assert!(!guard.may_exist(0).unwrap());
    }
}

#[tokio::test]
async fn a_cached_row_lasts_until_it_changes() {
    let database = Database::new(USERS);
    let guard = database.guard(table().columns(["name"])).await;
    assert_eq!(row(&guard, 1).await, r#"{"name":"a"}"#);
    (database.write(&guard, "UPDATE t SET name = 'x' WHERE id = 2")).await;
    assert_eq!(guard.explain(1).await.stage, Stage::Cache);
    for (sql, name) in [
        ("UPDATE t SET name = 'updated' WHERE id = 1", "updated"),
        (
            "INSERT INTO t VALUES (1, '') ON CONFLICT DO UPDATE SET name = 'upserted'",
            "upserted",
        ),
        ("REPLACE INTO t VALUES (1, 'replaced')", "replaced"),
    ] {
        database.write(&guard, sql).await;
        assert_eq!(row(&guard, 1).await, format!(r#"{{"name":"{name}"}}"#));
    }
}

#[tokio::test]
async fn a_cascade_from_another_table() {
    let database = Database::new(
        "PRAGMA foreign_keys = ON;
         CREATE TABLE parent (id INTEGER PRIMARY KEY);
         CREATE TABLE t (k INT PRIMARY KEY REFERENCES parent ON UPDATE CASCADE ON DELETE CASCADE);
         INSERT INTO parent VALUES (1), (2); INSERT INTO t VALUES (1), (2)",
    );
    let steps: [(_, &[_]); _] = [
        ("UPDATE parent SET id = 3 WHERE id = 1", &[2, 3]),
        ("DELETE FROM parent WHERE id = 2", &[3]),
    ];
    check(&database, &database.guard(table()).await, &steps).await;
}

#[tokio::test]
async fn replace_through_the_rowid_names_the_row_that_it_displaces() {
    let database = Database::new(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, k INT UNIQUE);
         INSERT INTO t VALUES (10, 1), (20, 2), (30, 3), (40, 4)",
    );
    let guard = database.guard(table().key(["k"])).await;
    let steps: [(_, &[_]); _] = [
        ("REPLACE INTO t VALUES ('10', 5)", &[2, 3, 4, 5]),
        ("UPDATE OR REPLACE t SET id = 20 WHERE k = 3", &[3, 4, 5]),
    ];
    check(&database, &guard, &steps).await;
    database.write(&guard, "").await;
    assert_eq!(guard.explain(4).await.stage, Stage::Cache);
}

#[tokio::test]
async fn replace_through_another_unique_column_is_covered_by_expiry() {
    let database = Database::new(&format!("{USERS} CREATE UNIQUE INDEX i ON t (name)"));
    let steps: [(_, &[_]); _] = [
        ("REPLACE INTO t VALUES (4, 'a')", &[2, 3, 4]),
        ("UPDATE OR REPLACE t SET name = 'b' WHERE id = 3", &[3, 4]),
    ];
    check(&database, &database.guard(table()).await, &steps).await;

    let max_lag = Duration::from_millis(100);
    let guard = database
        .guard_with(table(), builder().max_lag(max_lag))
        .await;
    assert!(guard.exists(4).await.unwrap());
    database.sql("REPLACE INTO t VALUES (5, 'a')");
    // The promise itself is a length of time.
    tokio::time::sleep(max_lag).await;
    until(&guard, is_fresh).await;
    assert_eq!(found(&guard, 0..10).await, [3, 5]);
}

#[tokio::test]
async fn a_table_called_new_logs_one_row_for_an_insert() {
    let database =
        Database::new("CREATE TABLE new (k INT PRIMARY KEY); INSERT INTO new VALUES (1), (2)");
    let guard = database.guard(Table::new("new")).await;
    check(
        &database,
        &guard,
        &[("INSERT INTO new VALUES (3)", &[1, 2, 3])],
    )
    .await;
    let logged: i64 = database.value(&format!("SELECT count(key1) FROM {}", database.log()));
    assert_eq!(logged, 1);
}

#[tokio::test]
async fn a_transaction_longer_than_one_poll() {
    let database = Database::new(USERS);
    let guard = (database.guard_with(table(), builder().capacity(100_000))).await;
    let insert =
        "WITH RECURSIVE ids(id) AS (SELECT 4 UNION ALL SELECT id + 1 FROM ids WHERE id < 40000)
                  INSERT INTO t (id) SELECT id FROM ids";
    database.write(&guard, insert).await;
    assert!((1..=40_000).all(|id| guard.may_exist(id).unwrap()));
    assert!(!guard.may_exist(40_001).unwrap());
    assert_eq!(guard.status().counters.scans, 1);
}

#[tokio::test]
async fn a_writer_that_locks_readers_out_causes_errors_and_no_scan() {
    let database = Database::new(USERS);
    let settings = builder()
        .max_lag(Duration::from_millis(100))
        .query_timeout(Duration::from_millis(50));
    let guard = database.guard_with(table(), settings).await;
    database.sql("BEGIN EXCLUSIVE; INSERT INTO t (id) VALUES (4)");
    until(&guard, |status| status.phase == Phase::Stale).await;
    assert!(guard.exists(9).await.is_err());
    let synced = guard.sync(Duration::from_millis(10)).await;
    assert!(matches!(synced, Err(Error::SyncTimeout)));

    database.write(&guard, "COMMIT").await;
    until(&guard, is_fresh).await;
    assert!(guard.may_exist(4).unwrap());
    assert_eq!(guard.status().counters.scans, 1);
}
