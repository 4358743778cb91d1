//! Writes, as the real `redis-cli` sees them.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::site::{Server, Site, USERS, until};

const MAX_LAG: Duration = Duration::from_millis(500);

fn redis_cli(server: &Server, command: &str) -> String {
    let port = server.connect().peer_addr().unwrap().port().to_string();
    let mut redis_cli = Command::new("redis-cli");
    redis_cli.args(["-h", "127.0.0.1", "-p", &port]);
    let output = redis_cli.args(command.split(' ')).output();
    let output = output.expect("redis-cli should be installed");
    assert!(output.status.success(), "{output:?}");
    let lines = String::from_utf8(output.stdout).unwrap();
    lines.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Inserts, changes a key and deletes, once every server answers all of that from memory.
fn check_writes(site: &Site, servers: &[&Server], write: impl FnOnce(&dyn Fn())) {
    let ask = |server| redis_cli(server, "SMISMEMBER users 1000 1 2000 2");
    for server in servers {
        until(|| {
            let before = server.counter("database");
            assert_eq!(ask(server), "0 1 0 1");
            server.counter("database") == before && server.status()["fresh"] == true
        });
    }
    write(&|| {
        site.sql("INSERT INTO users (id) VALUES (1000)");
        site.sql("UPDATE users SET id = 2000 WHERE id = 1");
        site.sql("DELETE FROM users WHERE id = 2");
    });
    for server in servers {
        assert_eq!(ask(server), "1 0 1 0");
    }
}

fn serve(site: &Site, max_lag: Duration) -> Server {
    (site.serve(&format!("{USERS} --setup --max-lag {max_lag:?}"))).fresh()
}

fn sync(server: &Server) {
    assert_eq!(redis_cli(server, "NAYSAYER.SYNC users 60000"), "OK");
}

#[test]
#[ignore = "needs redis-cli"]
fn writes_are_seen_within_max_lag() {
    let site = Site::new(10);
    check_writes(&site, &[&serve(&site, MAX_LAG)], |write| {
        write();
        sleep(MAX_LAG);
    });
}

#[test]
#[ignore = "needs redis-cli"]
fn writes_are_seen_at_once_after_sync() {
    let site = Site::new(10);
    let server = serve(&site, Duration::from_secs(3600));
    check_writes(&site, &[&server], |write| {
        write();
        sync(&server);
    });
}

#[test]
#[ignore = "needs redis-cli"]
fn writes_during_a_pause_past_the_lease_are_seen() {
    let site = Site::new(10);
    let server = serve(&site, MAX_LAG);
    check_writes(&site, &[&server], |write| {
        server.signal("STOP");
        write();
        sleep(MAX_LAG);
        server.signal("CONT");
    });
    assert_eq!(server.fresh().counter("scans"), 1);
}

#[test]
#[ignore = "needs redis-cli"]
fn writes_during_a_pause_are_seen_after_sync() {
    let site = Site::new(10);
    let server = serve(&site, MAX_LAG);
    check_writes(&site, &[&server], |write| {
        server.signal("STOP");
        sleep(MAX_LAG);
        write();
        server.signal("CONT");
        sync(&server);
    });
}

#[test]
#[ignore = "needs redis-cli"]
fn two_servers_follow_one_database() {
    let site = Site::new(10);
    let servers = [&serve(&site, MAX_LAG), &serve(&site, MAX_LAG)];
    check_writes(&site, &servers, |write| {
        write();
        sleep(MAX_LAG);
    });
    assert_eq!(servers.map(|server| server.counter("gaps")), [0, 0]);
}
