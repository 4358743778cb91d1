//! What can go wrong with the state directory.

use std::fs;
use std::os::unix::fs::symlink;

use crate::site::{ANY_PORTS, Server, Site, until};
use crate::{stop, until_logged, with_state};

const SNAPSHOT: &str = "state/users/snapshot";

/// A site whose server has stopped and left a snapshot, and which has been written to since.
fn stopped_site() -> Site {
    let site = Site::new(1000);
    stop(site.serve(&with_state()).fresh());
    site.sql("INSERT INTO users (id) VALUES (5000); DELETE FROM users WHERE id = 2");
    site
}

fn check_answers(server: &Server) {
    let mut client = server.client();
    assert_eq!(client.ask("NAYSAYER.SYNC users 60000"), "+OK");
    assert_eq!(client.ask("EXISTS users:1 users:1000 users:5000"), ":3");
    assert_eq!(client.ask("EXISTS users:2 users:5001"), ":0");
}

fn check_scans_because(site: &Site, reason: &str) {
    let server = site.serve(&with_state()).fresh();
    until(|| server.counter("scans") == 1);
    check_answers(&server);
    let log = server.log();
    let explains = |line: &str| line.contains("snapshot cannot be used") && line.contains(reason);
    assert!(log.lines().any(explains), "{log}");
    stop(server);
}

fn check_refused(site: &Site, reason: &str) {
    let (code, _, errors) = site.run(&format!("serve {} {ANY_PORTS}", with_state()));
    assert_eq!((code, errors.lines().count()), (2, 1), "{errors}");
    assert!(errors.contains(reason), "{errors}");
}

#[test]
#[ignore = "scripts/integration sqlite runs it"]
fn a_restart_needs_no_scan() {
    let site = stopped_site();
    let server = site.serve(&with_state()).fresh();
    check_answers(&server);
    until_logged(&server, "resumed the feed without a scan");
    assert_eq!(server.counter("scans"), 0);
}

#[test]
#[ignore = "scripts/integration sqlite runs it"]
fn a_damaged_snapshot_is_explained_and_replaced() {
    let site = stopped_site();
    let whole = fs::read(site.path(SNAPSHOT)).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&flipped, &whole[..whole.len() / 2], &[]] {
        fs::write(site.path(SNAPSHOT), damaged).unwrap();
        check_scans_because(&site, SNAPSHOT);
    }
    let server = site.serve(&with_state()).fresh();
    until_logged(&server, "resumed the feed without a scan");
}

#[test]
#[ignore = "scripts/integration sqlite runs it"]
fn a_foreign_snapshot_is_explained_and_replaced() {
    let (site, other) = (stopped_site(), stopped_site());
    fs::copy(other.path(SNAPSHOT), site.path(SNAPSHOT)).unwrap();
    check_scans_because(&site, "another database, table or key");
}

#[test]
#[ignore = "scripts/integration sqlite runs it"]
fn a_full_disk_costs_only_the_snapshot() {
    let site = stopped_site();
    let server = site.serve(&(with_state() + " --snapshot-interval 20ms"));
    until(|| server.counter("snapshots") == 1);
    symlink("/dev/full", site.path("state/users/snapshot.partial")).unwrap();
    site.sql("INSERT INTO users (id) VALUES (6000)");
    until_logged(&server, "No space left on device");
    check_answers(&server);

    // Clearing away the failed file has removed the link, and so made room.
    until(|| server.counter("snapshots") == 2);
    assert_eq!(server.counter("snapshot_failures"), 1);
}

/// Permissions do not stop root, so these put a directory where a file has to go.
#[test]
#[ignore = "scripts/integration sqlite runs it"]
fn an_unwritable_directory_keeps_its_last_snapshot_and_stops_the_next_start() {
    let site = stopped_site();
    let server = site.serve(&(with_state() + " --snapshot-interval 20ms"));
    until(|| server.counter("snapshots") == 1);
    let obstacle = site.path("state/users/snapshot.partial");
    fs::create_dir(&obstacle).unwrap();
    site.sql("INSERT INTO users (id) VALUES (6000)");
    until_logged(&server, "cannot write the snapshot");
    check_answers(&server);
    stop(server);

    check_refused(&site, "cannot use the state directory");
    fs::remove_dir(obstacle).unwrap();
    let server = site.serve(&with_state()).fresh();
    until_logged(&server, "resumed the feed without a scan");
    assert_eq!(server.client().ask("EXISTS users:6000"), ":1");
}

#[test]
#[ignore = "scripts/integration sqlite runs it"]
fn a_second_server_is_kept_out_of_the_directory_until_the_first_dies() {
    let site = stopped_site();
    let first = site.serve(&with_state()).fresh();
    check_refused(&site, "in use by another guard");
    check_answers(&first);
    drop(first);
    check_answers(&site.serve(&with_state()).fresh());
}
