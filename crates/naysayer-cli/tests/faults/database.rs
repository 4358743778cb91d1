//! What can be done to the database behind the server's back.

use std::fs;

use rusqlite::Connection;

use crate::site::{Server, Site, USERS, until};
use crate::{stop, until_logged, with_state};

/// What the server says once it has caught up.
fn exists(server: &Server, id: u32) -> bool {
    let mut client = server.client();
    assert_eq!(client.ask("NAYSAYER.SYNC users 60000"), "+OK");
    match client.ask(&format!("EXISTS users:{id}")).as_str() {
        ":0" => false,
        ":1" => true,
        error => panic!("{error}"),
    }
}

/// A site whose database is one file, which can be copied.
fn site_without_wal() -> Site {
    let site = Site::new(100);
    site.sql("PRAGMA journal_mode = DELETE");
    site
}

#[test]
#[ignore = "scripts/integration sqlite runs it"]
fn a_migration_that_drops_the_triggers_is_logged_and_mended_by_setup() {
    let site = Site::new(100);
    let server = site.serve(&with_state()).fresh();
    until(|| server.counter("snapshots") == 1);
    site.sql(
        "BEGIN;
         CREATE TABLE copy (id INTEGER PRIMARY KEY, name TEXT, age INT);
         INSERT INTO copy SELECT *, 0 FROM users;
         DROP TABLE users;
         ALTER TABLE copy RENAME TO users;
         COMMIT",
    );
    until_logged(&server, "the database's schema changed");
    until_logged(&server, "run `naysayer setup`");
    until(|| !site.path("state/users/snapshot").exists());
    assert!(!exists(&server, 500));
    site.sql("INSERT INTO users (id) VALUES (500)");
    assert!(exists(&server, 500));
    assert_eq!(server.status()["fresh"], false);

    assert_eq!(site.run(&format!("setup {USERS}")).0, 0);
    let server = server.fresh();
    site.sql("INSERT INTO users (id) VALUES (501)");
    assert!(exists(&server, 500) && exists(&server, 501));
}

#[test]
#[ignore = "scripts/integration sqlite runs it"]
fn a_restored_backup_that_has_regrown_outdates_the_snapshot() {
    let mut site = site_without_wal();
    let server = site.serve(&with_state()).fresh();
    fs::copy(site.path("app.db"), site.path("backup.db")).unwrap();
    site.sql("INSERT INTO users (id) VALUES (500)");
    assert!(exists(&server, 500));
    stop(server);

    fs::copy(site.path("backup.db"), site.path("app.db")).unwrap();
    site.database = Connection::open(site.path("app.db")).unwrap();
    site.sql("INSERT INTO users (id) VALUES (600), (601), (602)");
    let server = site.serve(&with_state()).fresh();
    until_logged(&server, "another history");
    assert!(exists(&server, 600) && !exists(&server, 500));
}

#[test]
#[ignore = "scripts/integration sqlite runs it"]
fn a_file_renamed_into_place_is_scanned() {
    let site = site_without_wal();
    let server = site.serve(&with_state()).fresh();
    assert!(exists(&server, 1) && !exists(&server, 500));
    fs::copy(site.path("app.db"), site.path("new.db")).unwrap();
    let new = Connection::open(site.path("new.db")).unwrap();
    (new.execute_batch("UPDATE users SET id = 500 WHERE id = 1")).unwrap();
    drop(new);
    fs::rename(site.path("new.db"), site.path("app.db")).unwrap();

    assert!(exists(&server, 500) && !exists(&server, 1));
    until_logged(&server, "the database file was replaced");
    until(|| server.counter("scans") == 2);
    assert!(exists(&server, 500) && !exists(&server, 1));
}
