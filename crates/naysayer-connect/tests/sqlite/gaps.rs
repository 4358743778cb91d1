//! Whatever breaks the log's continuity must end the filter that relied on it.

use std::fs;

use naysayer::status::{Phase, Stage};
use naysayer::{Error, Guard};

use crate::database::{Database, USERS, builder, found, is_fresh, table, until, until_problem};

const MIGRATION: &str = "BEGIN;
    CREATE TABLE copy (id INTEGER PRIMARY KEY, name TEXT);
    INSERT INTO copy SELECT id + 1, name FROM t;
    DROP TABLE t;
    ALTER TABLE copy RENAME TO t;
    COMMIT";

/// A guard that has cached the keys 1 to 3.
async fn start(database: &Database) -> Guard {
    let guard = database.guard(table()).await;
    assert_eq!(found(&guard, 0..10).await, [1, 2, 3]);
    guard
}

/// Checks the answers straight after a `sync`, and again once a second scan serves.
async fn check_rescanned(database: &Database, guard: &Guard, expected: &[i32]) {
    database.write(guard, "").await;
    assert_eq!(found(guard, 0..10).await, expected);
    until(guard, |status| {
        is_fresh(status) && status.counters.scans == 2
    })
    .await;
    assert_eq!(found(guard, 0..10).await, expected);
    assert_eq!(guard.status().counters.gaps, 1);
}

#[tokio::test]
async fn more_changes_than_the_ring_keeps() {
    let database = Database::new(USERS);
    let guard = start(&database).await;
    database.sql(
        "BEGIN;
         UPDATE t SET id = 4 WHERE id = 1;
         WITH RECURSIVE turns(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM turns LIMIT 260000)
         REPLACE INTO t SELECT 2, n FROM turns;
         COMMIT",
    );
    check_rescanned(&database, &guard, &[2, 3, 4]).await;
    let kept: i64 = database.value(&format!("SELECT count(*) FROM {}", database.log()));
    assert!((250_000..251_024).contains(&kept), "{kept}");
}

#[tokio::test]
async fn rows_deleted_from_the_log() {
    for condition in ["key1 = 4", "key1 IS NOT 5"] {
        let database = Database::new(USERS);
        let guard = start(&database).await;
        database.sql(&format!(
            "BEGIN; INSERT INTO t (id) VALUES (4), (5); DELETE FROM {} WHERE {condition}; COMMIT",
            database.log()
        ));
        check_rescanned(&database, &guard, &[1, 2, 3, 4, 5]).await;
    }
}

#[tokio::test]
async fn an_emptied_log_is_followed_again_after_the_next_write() {
    let database = Database::new(USERS);
    let guard = start(&database).await;
    database.sql(&format!("DELETE FROM {}", database.log()));
    until_problem(&guard, "the change log was emptied").await;
    database.sql("INSERT INTO t (id) VALUES (4)");
    check_rescanned(&database, &guard, &[1, 2, 3, 4]).await;
}

#[tokio::test]
async fn a_migration_that_drops_the_triggers() {
    let database = Database::new(USERS);
    let guard = start(&database).await;
    database.write(&guard, MIGRATION).await;
    assert_eq!(found(&guard, 0..10).await, [2, 3, 4]);
    until_problem(&guard, "lacks Naysayer's triggers; run `naysayer setup`").await;
    database
        .write(&guard, "INSERT INTO t (id) VALUES (5)")
        .await;
    let answer = guard.explain(5).await;
    assert_eq!(
        (answer.phase, answer.stage),
        (Phase::Warming, Stage::Database)
    );
    assert!(answer.exists.unwrap());

    database.connect(table()).await.setup().await.unwrap();
    check_rescanned(&database, &guard, &[2, 3, 4, 5]).await;
    database
        .write(&guard, "INSERT INTO t (id) VALUES (6)")
        .await;
    assert!(guard.exists(6).await.unwrap());
}

#[tokio::test]
async fn a_trigger_that_is_dropped_for_one_write_and_made_again() {
    let database = Database::new(USERS);
    let guard = start(&database).await;
    let name = database.log() + "_insert";
    let create: String = database.value(&format!(
        "SELECT sql FROM sqlite_schema WHERE name = '{name}'"
    ));
    database.sql(&format!(
        "BEGIN; DROP TRIGGER {name}; INSERT INTO t (id) VALUES (4); {create}; COMMIT"
    ));
    check_rescanned(&database, &guard, &[1, 2, 3, 4]).await;
}

#[tokio::test]
async fn vacuum() {
    let database = Database::new(USERS);
    let guard = start(&database).await;
    database.sql("DELETE FROM t WHERE id = 1; VACUUM; INSERT INTO t (id) VALUES (4)");
    check_rescanned(&database, &guard, &[2, 3, 4]).await;
}

/// A copy of the database, in which the key 1 has become 7, and the log has passed the original's.
async fn diverge(database: &Database, guard: &Guard) {
    fs::copy(database.path("app.db"), database.path("other.db")).unwrap();
    database.write(guard, "INSERT INTO t (id) VALUES (4)").await;
    let other = rusqlite::Connection::open(database.path("other.db")).unwrap();
    let regrow = "UPDATE t SET id = 7 WHERE id = 1; UPDATE t SET name = 'again'";
    other.execute_batch(regrow).unwrap();
}

#[tokio::test]
async fn a_restored_backup_that_regrows_past_a_saved_position() {
    let mut database = Database::new(USERS);
    let settings = builder().state_directory(database.path("state"));
    let guard = database.guard_with(table(), settings.clone()).await;
    diverge(&database, &guard).await;
    guard.shut_down().await;
    drop(guard);

    let resumed = database.guard_with(table(), settings.clone()).await;
    assert_eq!(found(&resumed, 0..10).await, [1, 2, 3, 4]);
    resumed.shut_down().await;
    assert_eq!(resumed.status().counters.scans, 0);
    drop(resumed);

    fs::copy(database.path("other.db"), database.path("app.db")).unwrap();
    database.reopen();
    let guard = database.guard_with(table(), settings).await;
    assert_eq!(found(&guard, 0..10).await, [2, 3, 7]);
    until(&guard, |status| status.counters.scans == 1).await;
}

#[tokio::test]
async fn a_backup_copied_over_the_file_under_a_running_guard() {
    let mut database = Database::new(USERS);
    let guard = start(&database).await;
    diverge(&database, &guard).await;
    // The lock keeps the guard from reading half of each.
    database.sql("BEGIN EXCLUSIVE");
    fs::copy(database.path("other.db"), database.path("app.db")).unwrap();
    database.reopen();
    check_rescanned(&database, &guard, &[2, 3, 7]).await;
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_renamed_into_place() {
    let mut database = Database::new(USERS);
    let guard = start(&database).await;
    diverge(&database, &guard).await;
    fs::rename(database.path("other.db"), database.path("app.db")).unwrap();
    database.reopen();
    check_rescanned(&database, &guard, &[2, 3, 7]).await;
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_is_away_gives_errors_and_is_not_created() {
    let database = Database::new(USERS);
    let guard = start(&database).await;
    fs::rename(database.path("app.db"), database.path("away.db")).unwrap();
    database.write(&guard, "").await;
    let error = guard.exists(9).await.unwrap_err().to_string();
    assert!(error.contains("cannot open the database"), "{error}");
    assert!(!database.path("app.db").exists());

    fs::rename(database.path("away.db"), database.path("app.db")).unwrap();
    until(&guard, is_fresh).await;
    assert_eq!(found(&guard, 0..10).await, [1, 2, 3]);
    assert_eq!(guard.status().counters.scans, 1);
}

#[tokio::test]
async fn a_changed_key_type_is_an_error_even_after_setup() {
    let database = Database::new(USERS);
    let guard = start(&database).await;
    (database.write(&guard, &MIGRATION.replace("id INTEGER", "id TEXT"))).await;
    assert!(guard.exists(1).await.is_err());
    database.connect(table()).await.setup().await.unwrap();
    until_problem(&guard, "the types of the key columns have changed").await;
    assert!(matches!(guard.exists(2).await, Err(Error::KeyChanged)));
}

#[tokio::test]
async fn a_new_primary_key_does_not_change_what_keys_mean() {
    let database = Database::new(USERS);
    let guard = start(&database).await;
    database.sql(
        "BEGIN; DROP TABLE t; CREATE TABLE t (id INT, other INTEGER PRIMARY KEY);
         INSERT INTO t VALUES (4, 5); COMMIT",
    );
    database.write(&guard, "").await;
    assert_eq!(found(&guard, 0..10).await, [4]);
}

#[tokio::test]
async fn a_new_trigger_that_would_skip_ours_stops_the_filter_until_it_is_dropped() {
    let database = Database::new(USERS);
    let guard = start(&database).await;
    database.sql(
        "CREATE TRIGGER skip AFTER INSERT ON t BEGIN SELECT RAISE(IGNORE); END;
         INSERT INTO t (id) VALUES (4)",
    );
    until_problem(&guard, r#""skip" calls RAISE(IGNORE)"#).await;
    assert!(guard.exists(4).await.unwrap());
    database.sql("DROP TRIGGER skip");
    check_rescanned(&database, &guard, &[1, 2, 3, 4]).await;
}
