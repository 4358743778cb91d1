//! What cannot be guarded is refused in one line, and the database is left as it was.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use naysayer_connect::{Table, connect};

use crate::database::{Database, USERS, table};

fn files(database: &Database) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(&database.folder).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

async fn check(database: &Database, table: Table, expected: &str) {
    let before = files(database);
    let setup = async { database.try_connect(table).await?.setup().await };
    let error = setup.await.expect_err(expected).to_string();
    assert!(error.contains(expected) && !error.contains('\n'), "{error}");
    assert!(files(database) == before, "changed before: {error}");
}

#[tokio::test]
async fn a_path_that_is_no_database() {
    let database = Database::new(USERS);
    fs::write(database.path("notes.txt"), "words ".repeat(100)).unwrap();
    let before = files(&database);
    for (name, expected) in [
        ("typo.db", "typo.db: "),
        ("typo.db?mode=rwc", "mode=rwc: "),
        ("", "is a directory"),
        ("notes.txt", "not a SQLite database"),
    ] {
        let url = format!("sqlite:{}", database.path(name).display());
        let error = connect(&url, table()).await.err().unwrap().to_string();
        assert!(
            error.starts_with("cannot open the database") && error.contains(expected),
            "{error}"
        );
    }
    assert!(files(&database) == before);
}

#[tokio::test]
async fn what_is_not_a_table_or_a_column() {
    let database = Database::new(&format!(
        "{USERS} CREATE VIEW v AS SELECT * FROM t;
         CREATE VIRTUAL TABLE words USING fts5(word);
         CREATE TABLE keyless (a INT)"
    ));
    for (table, expected) in [
        (Table::new("typo"), r#"no table "typo""#),
        (Table::new("v"), r#""v" is a view"#),
        (Table::new("words"), r#""words" is a virtual table"#),
        (Table::new("keyless"), "has no primary key"),
        (
            table().key(["typo"]),
            r#"no column "typo"; it has "id", "name""#,
        ),
        (table().columns(["typo"]), r#"no column "typo""#),
        (table().key(["id", "ID"]), "named twice"),
    ] {
        check(&database, table, expected).await;
    }
}

#[tokio::test]
async fn a_key_with_no_canonical_form() {
    for (declaration, expected) in [
        ("REAL", r#""k" has the type REAL"#),
        ("DECIMAL(9, 2)", "has the type DECIMAL(9, 2)"),
        ("UUID", "has the type UUID"),
        ("", "has no type"),
        ("TEXT COLLATE RTRIM", "has the collation RTRIM"),
    ] {
        let database = Database::new(&format!("CREATE TABLE t (k {declaration} PRIMARY KEY)"));
        check(&database, table(), expected).await;
    }
    let database =
        Database::new("PRAGMA encoding = 'UTF-16le'; CREATE TABLE t (k TEXT PRIMARY KEY)");
    check(&database, table(), "is text in UTF-16le").await;
}

#[tokio::test]
async fn a_trigger_that_would_skip_ours() {
    for (call, expected) in [("IGNORE", "RAISE(IGNORE)"), ("FAIL, 'no'", "RAISE(FAIL)")] {
        let database = Database::new(&format!(
            "{USERS} CREATE TRIGGER skip AFTER UPDATE ON T BEGIN SELECT RAISE({call}); END"
        ));
        check(&database, table(), &format!(r#""skip" calls {expected}"#)).await;
    }
}

/// Permissions do not stop root, but SQLite only reads a file whose write version is above 2.
fn make_read_only(database: &Database) {
    let mut bytes = fs::read(database.path("app.db")).unwrap();
    bytes[18] = 3;
    fs::write(database.path("app.db"), bytes).unwrap();
}

#[tokio::test]
async fn a_read_only_database_unless_it_is_set_up() {
    let database = Database::new(USERS);
    make_read_only(&database);
    check(&database, table(), "the database is read-only").await;

    let database = Database::new(USERS);
    database.connect(table()).await.setup().await.unwrap();
    make_read_only(&database);
    assert!(database.guard(table()).await.exists(1).await.unwrap());
}

#[tokio::test]
async fn a_locked_database() {
    let [for_writers, for_all] = ["IMMEDIATE", "EXCLUSIVE"].map(|lock| async move {
        let database = Database::new(&format!("{USERS} BEGIN {lock}"));
        check(&database, table(), "the database is locked").await;
    });
    tokio::join!(for_writers, for_all);
}
