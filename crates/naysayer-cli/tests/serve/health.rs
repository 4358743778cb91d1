//! Each kind of trouble shows in the status, the log and `naysayer status`, and clears by itself.

use std::fs;

use serde_json::Value;

use crate::site::{ANY_PORTS, Server, Site, USERS, until};
use crate::stand_in::{BLOCKS, StandIn, Wire};

const THREE_GUARDS: &str = "defaults = { source = 'sqlite:app.db', max_lag = '1h' }
                            guards = { users = {}, tags = {}, zebras = {} }";

fn text<'a>(health: &'a Value, field: &str) -> &'a str {
    health[field].as_str().unwrap()
}

fn status(site: &Site, server: &Server, flags: &str) -> (i32, String) {
    let (code, output, _) = site.run(&format!("status --server {}{flags}", server.address()));
    (code, output)
}

#[test]
fn one_broken_table_does_not_stop_the_others_and_joins_them_once_it_is_mended() {
    let site = Site::new(10);
    site.sql(
        "CREATE TABLE tags (id INTEGER PRIMARY KEY); CREATE TABLE horses (id INTEGER PRIMARY KEY)",
    );
    site.write("three.toml", THREE_GUARDS);
    let (code, _, errors) = site.run("serve three.toml --setup --check");
    assert!(code == 2 && errors.contains("zebras"), "{errors}");

    let server = site.serve("three.toml --setup");
    let health = server.until_health("zebras", "not_started");
    assert_eq!(health["state"], "needs_someone");
    let mut client = server.client();
    assert_eq!(client.ask("EXISTS users:1"), ":1");
    for command in [
        "EXISTS zebras:1",
        "BF.EXISTS zebras 1",
        "NAYSAYER.WROTE zebras 1",
    ] {
        let reply = client.ask(command);
        assert!(reply.starts_with("-UNAVAILABLE"), "{reply}");
        assert!(reply.contains(text(&health, "cause")), "{reply}");
    }
    until(|| server.get("/readyz") == "ok\n");
    assert!(server.get("/freshz").contains("\"zebras\" has not started"));
    let metrics = server.get("/metrics");
    for series in [
        r#"health{guard="zebras",state="needs_someone"} 1"#,
        r#"health{guard="zebras",state="well"} 0"#,
        r#"health_reason{guard="zebras",reason="not_started"} 1"#,
        r#"fresh{guard="zebras"} 0"#,
    ] {
        assert!(metrics.contains(series), "{series} in {metrics}");
    }
    let (code, table) = status(&site, &server, "");
    assert_eq!(code, 1);
    for part in [
        "needs someone",
        text(&health, "cause"),
        text(&health, "fix"),
    ] {
        assert!(table.contains(part), "{part} in {table}");
    }
    let (code, rows) = status(&site, &server, " --format json");
    let row = &serde_json::from_str::<Value>(&rows).unwrap()[2];
    assert_eq!((code, text(row, "guard")), (1, "zebras"));
    assert_eq!(
        (&row["health"], &row["fix"]),
        (&health["state"], &health["fix"])
    );

    site.sql("ALTER TABLE horses RENAME TO zebras; INSERT INTO zebras VALUES (1)");
    until(|| client.ask("EXISTS zebras:1") == ":1");
    server.until_health("zebras", "well");
    let (code, rows) = status(&site, &server, " --format csv");
    assert!(code == 0 && rows.contains("\nzebras,well,"), "{rows}");
    assert_eq!(server.log().matches("needs someone: ").count(), 1);
}

#[test]
fn with_no_guard_that_can_start_each_is_named() {
    let site = Site::new(1);
    site.write("three.toml", THREE_GUARDS);
    let (code, sql, errors) = site.run(&format!("serve three.toml {ANY_PORTS}"));
    assert_eq!((code, errors.lines().count()), (2, 3), "{errors}");
    assert!(sql.starts_with("-- For the guard \"users\""), "{sql}");
}

#[test]
fn a_database_that_is_missing_at_the_start_is_opened_later() {
    let (site, other) = (Site::new(1), Site::new(5));
    site.write(
        "two.toml",
        "guards.users.source = 'sqlite:app.db'
         guards.late = { source = 'sqlite:late.db', table = 'users' }",
    );
    let server = site.serve("two.toml --setup");
    assert!(text(&server.until_health("late", "not_started"), "cause").contains("late.db"));
    other.sql(&format!("VACUUM INTO '{}'", site.path("copy.db").display()));
    fs::rename(site.path("copy.db"), site.path("late.db")).unwrap();
    server.until_health("late", "well");
    assert_eq!(server.client().ask("EXISTS late:5"), ":1");
}

#[test]
fn dropped_triggers_need_someone_until_setup_is_run() {
    let site = Site::new(10);
    let server = site.serve(&format!("{USERS} --setup")).fresh();
    assert_eq!(site.run(&format!("teardown {USERS}")).0, 0);
    until(|| server.health("users")["state"] == "needs_someone");
    let health = server.health("users");
    assert!(text(&health, "cause").contains("triggers"), "{health}");
    assert!(text(&health, "fix").contains("naysayer setup"), "{health}");
    assert_eq!(server.client().ask("EXISTS users:1"), ":1");

    let attempts = server.counter("build_failures");
    until(|| server.counter("build_failures") >= attempts + 2);
    assert_eq!(server.health("users")["since"], health["since"]);
    assert_eq!(server.log().matches("needs someone: ").count(), 1);
    assert_eq!(site.run(&format!("setup {USERS}")).0, 0);
    server.until_health("users", "well");
}

#[test]
fn a_locked_file_is_named_in_the_log_though_nobody_asks() {
    let site = Site::new(10);
    site.sql("PRAGMA journal_mode = DELETE");
    let server = site.serve(&format!("{USERS} --setup")).fresh();
    site.sql("BEGIN EXCLUSIVE");
    until(|| server.log().contains("locked by another connection"));
    until(|| text(&server.health("users"), "cause").contains("locked"));
    site.sql("COMMIT");
    server.until_health("users", "well");
}

#[test]
fn a_limit_on_file_sizes_costs_only_the_snapshot() {
    let site = Site::new(10);
    assert_eq!(site.run(&format!("setup {USERS}")).0, 0);
    site.write(
        "large.toml",
        "guards.users = { source = 'sqlite:app.db', capacity = 4000000 }",
    );
    let server = site.serve_after("ulimit -f 1024", "large.toml --state state");
    let health = server.until_health("users", "snapshots_fail");
    assert!(text(&health, "cause").contains("too large"), "{health}");
    assert_eq!(server.client().ask("EXISTS users:1"), ":1");
}

#[test]
fn a_key_that_the_audit_finds_needs_someone_until_the_filter_is_rebuilt() {
    let site = Site::new(3);
    let flags = format!("{USERS} --feed app --rate 1e-6 --max-lag 500ms");
    let server = site.serve(&flags).fresh();
    site.sql("INSERT INTO users VALUES (4, 'never announced')");
    let mut client = server.client();
    until(|| client.ask("BF.EXISTS users 4") == ":1" && server.counter("audit_misses") > 0);
    until(|| server.health("users")["state"] == "needs_someone");
    assert_eq!(client.ask("NAYSAYER.REBUILD users"), "+OK");
    until(|| server.counter("scans") == 2);
    let health = server.until_health("users", "wrong_answers");
    assert_eq!(health["state"], "degraded");
}

#[test]
fn unreadable_events_degrade_a_guard() {
    let (site, stream) = (Site::new(1), StandIn::start());
    let url = stream.url(Wire::V2);
    let feed = format!("--feed {url} --collection {BLOCKS} --fields id=rkey");
    let server = site.serve(&format!("{USERS} {feed}")).fresh();
    for key in ["7", "seven"] {
        stream.commit("create", "did:a", BLOCKS, key, Some("{}"));
    }
    let health = server.until_health("users", "unreadable_events");
    assert_eq!(health["state"], "degraded");
}

#[test]
fn setup_and_the_status_say_why_cached_entries_expire() {
    let site = Site::new(3);
    site.sql("CREATE TABLE emails (id INT PRIMARY KEY, email TEXT UNIQUE)");
    let emails = "--source sqlite:app.db --table emails";
    let (code, _, advice) = site.run(&format!("setup {emails}"));
    assert!(code == 0 && advice.contains("expire"), "{advice}");
    let server = site.serve(emails);
    server.until_health("emails", "well");
    let (code, table) = status(&site, &server, "");
    assert!(code == 0 && table.ends_with(&advice), "{table}");
}
