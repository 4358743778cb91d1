use std::thread::sleep;
use std::time::Duration;

use crate::site::{Client, Site, USERS, until};

const MAX_LAG: Duration = Duration::from_millis(300);

/// Inserts, changes a key and deletes, among the users from `first` on, and checks that each shows
/// after `settle`. All three are in the cache beforehand.
fn write_and_check(site: &Site, client: &mut Client, first: u32, settle: impl FnOnce(&mut Client)) {
    let (inserted, moved, moved_to, deleted) = (first + 1000, first, first + 2000, first + 1);
    let exists = |client: &mut Client| {
        [inserted, moved, moved_to, deleted]
            .map(|id| client.ask(&format!("EXISTS users:{id}")) == ":1")
    };
    assert_eq!(exists(client), [false, true, false, true]);
    site.sql(&format!(
        "INSERT INTO users (id) VALUES ({inserted});
         UPDATE users SET id = {moved_to} WHERE id = {moved};
         DELETE FROM users WHERE id = {deleted}"
    ));
    settle(client);
    assert_eq!(exists(client), [true, false, true, false]);
}

#[test]
fn writes_show_after_sync_after_max_lag_and_after_a_pause() {
    let site = Site::new(100);
    let server = site
        .serve(&format!("{USERS} --setup --max-lag 300ms"))
        .fresh();
    let mut client = server.client();
    write_and_check(&site, &mut client, 10, |client| {
        assert_eq!(client.ask("NAYSAYER.SYNC users 60000"), "+OK");
    });
    write_and_check(&site, &mut client, 20, |_| sleep(MAX_LAG));

    assert_eq!(client.ask("EXISTS users:30 users:5000"), ":1");
    server.signal("STOP");
    site.sql("DELETE FROM users WHERE id = 30; INSERT INTO users (id) VALUES (5000)");
    sleep(MAX_LAG);
    server.signal("CONT");
    assert_eq!(client.ask("EXISTS users:30 users:5000 users:5000"), ":2");
}

#[test]
fn no_key_is_denied_during_or_after_warm_up() {
    let site = Site::new(200_000);
    let server = site.serve(&format!("{USERS} --setup"));
    let (mut client, mut newest) = (server.client(), 200_000);
    until(|| {
        let was_fresh = server.status()["fresh"] == true;
        newest += 1;
        site.sql(&format!("INSERT INTO users (id) VALUES ({newest})"));
        assert_eq!(client.ask("NAYSAYER.SYNC users 60000"), "+OK");
        let keys = (0..100).map(|n| format!(" users:{} users:{}", 1 + n * 2000, newest - n));
        assert_eq!(
            client.ask(&format!("EXISTS{}", keys.collect::<String>())),
            ":200"
        );
        was_fresh
    });
}

#[test]
fn a_restart_after_a_signal_needs_no_scan() {
    let site = Site::new(1000);
    let arguments = format!("{USERS} --setup --state state");
    for (round, signal) in ["TERM", "INT", "TERM"].into_iter().enumerate() {
        site.sql(&format!("INSERT INTO users (id) VALUES (-{round})"));
        let mut server = site.serve(&arguments).fresh();
        assert_eq!(server.counter("scans"), u64::from(round == 0));
        assert_eq!(
            server
                .client()
                .ask(&format!("EXISTS users:1 users:-{round}")),
            ":2"
        );
        server.signal(signal);
        assert!(server.process.wait().unwrap().success(), "{}", server.log());
    }
}

#[test]
fn the_application_feed_needs_no_setup() {
    let site = Site::new(10);
    let before = site.schema();
    let server = site
        .serve(&format!("{USERS} --feed app --name people -p 1e-7 --setup"))
        .fresh();
    let mut client = server.client();
    site.sql("INSERT INTO users (id) VALUES (11)");
    assert_eq!(client.ask("NAYSAYER.WROTE people 11"), "+OK");
    assert_eq!(client.ask("GET people:11"), r#"{"id":11}"#);
    assert_eq!(server.status()["guards"][0]["freshness"], "assumed");
    assert_eq!(site.schema(), before);
}

#[test]
fn a_rescan_finds_what_was_never_announced() {
    let site = Site::new(10);
    let flags =
        "--feed app --rescan-interval 100ms --max-lag 10m --cache-size 1MiB --on-stale error";
    let server = site.serve(&format!("{USERS} {flags}")).fresh();
    let guard = &server.status()["guards"][0];
    assert_eq!(
        (
            guard["max_lag_seconds"].as_f64(),
            guard["cache"]["budget_bytes"].as_u64()
        ),
        (Some(600.0), Some(1 << 20))
    );
    site.sql("INSERT INTO users (id) VALUES (11)");
    until(|| server.counter("rebuilds") >= 2);
    assert_eq!(server.client().ask("EXISTS users:11"), ":1");
}
