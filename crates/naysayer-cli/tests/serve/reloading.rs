//! SIGHUP.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;

use serde_json::json;

use crate::site::{Server, Site, until};
use crate::stand_in::{BLOCKS, StandIn, Wire};

/// With so long a lease and so low a rate, only a reload could send an absent key to the database.
const DEFAULTS: &str = "defaults = { source = 'sqlite:app.db', max_lag = '1h', rate = 1e-9 }\n";
const BY_NAME: &str = "guards.people = { table = 'users', key = ['name'], feed = 'app' }";

fn serve(site: &Site, settings: &str, flags: &str) -> Server {
    site.write("naysayer.toml", &format!("{DEFAULTS}{settings}"));
    site.serve(format!("naysayer.toml --setup {flags}").trim())
        .fresh()
}

/// Returns once the server has taken or refused the file. Its guards may not have started yet.
fn reload(site: &Site, server: &Server, settings: &str) {
    site.write("naysayer.toml", &format!("{DEFAULTS}{settings}"));
    server.reload();
}

fn replacements(server: &Server) -> usize {
    server.log().matches("replaced the guard").count()
}

/// Runs `load` over and over on a thread of its own, for as long as `work` takes.
fn under_load(mut load: impl FnMut() + Send, work: impl FnOnce()) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = StopOnDrop(&is_done);
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                load();
            }
        });
        work();
    });
}

#[test]
fn guards_come_change_and_go_while_another_is_under_load_and_notices_nothing() {
    let site = Site::new(100);
    let settings = |round: u32| {
        let (name, capacity) = (["alpha", "zulu"][round as usize % 2], 1000 + round);
        format!(
            "guards.users = {{}}
             guards.changing = {{ table = 'users', capacity = {capacity} }}
             guards.{name} = {{ table = 'users' }}"
        )
    };
    let server = serve(&site, &settings(0), "--state state");
    until(|| server.status()["ready"] == true);
    let (mut client, rounds) = (server.client(), AtomicU32::new(0));
    let load = || {
        assert_eq!(client.ask("BF.EXISTS users 101"), ":0");
        assert_eq!(client.ask("EXISTS users:1 users:101 changing:1"), ":2");
        assert_eq!(client.ask("EXISTS changing:101"), ":0");
        assert_eq!(server.get("/readyz"), "ok\n");
        rounds.fetch_add(1, SeqCst);
    };
    under_load(load, || {
        let mut client = server.client();
        for round in 1..=6 {
            let before = rounds.load(SeqCst);
            reload(&site, &server, &settings(round));
            let [gone, added] = [1, 0].map(|step| ["alpha", "zulu"][(round as usize + step) % 2]);
            assert!((client.ask(&format!("EXISTS {gone}:1"))).starts_with("-NOGUARD"));
            until(|| client.ask(&format!("EXISTS {added}:1")) == ":1");
            until(|| replacements(&server) == round as usize && rounds.load(SeqCst) > before);
        }
    });

    let users = server.guard("users");
    assert_eq!(users["filter"]["generation"], 1);
    assert_eq!(users["counters"]["errors"], 0);
    assert!(
        !server
            .get("/metrics")
            .contains("dropped_connections_total{")
    );
}

#[test]
fn no_announcement_is_lost_to_a_guard_that_is_being_replaced() {
    let (site, stream) = (Site::new(1), StandIn::start());
    // Its successor resumes from the snapshot, and no event names these rows.
    let settings = |cache: usize| {
        let feed = format!("feed = '{}', collection = '{BLOCKS}'", stream.url(Wire::V2));
        format!(
            "guards.users = {{ {feed}, fields.id = 'rkey', capacity = 1000000, cache_size = {cache} }}"
        )
    };
    let server = serve(&site, &settings(0), "--state state --allow-relays");
    let relay = site.serve(&format!("--upstream redis://{}", server.address()));
    let (mut writer, mut relayed, mut reader) = (server.client(), relay.client(), server.client());
    let (mut database, mut announced) = (site.connect(), Vec::new());
    let mut ids = 2..;
    let load = || {
        let id: u32 = ids.next().unwrap();
        let insert = database.transaction().unwrap();
        (insert.execute("INSERT INTO users (id) VALUES (?1)", [id])).unwrap();
        insert.commit().unwrap();
        let command = format!("NAYSAYER.WROTE users {id}");
        // A relay refuses it while it has no upstream, and has then promised nothing.
        if id.is_multiple_of(2) || relayed.ask(&command) != "+OK" {
            assert_eq!(writer.ask(&command), "+OK");
        }
        assert_eq!(reader.ask(&format!("BF.EXISTS users {id}")), ":1");
        announced.push(id);
    };
    under_load(load, || {
        for round in 1..=4 {
            reload(&site, &server, &settings(round));
            until(|| replacements(&server) == round && server.status()["fresh"] == true);
        }
    });

    assert_eq!(server.counter("scans"), 0, "{}", server.log());
    for id in announced {
        assert_eq!(reader.ask(&format!("BF.EXISTS users {id}")), ":1", "{id}");
    }
}

#[test]
fn a_bad_file_changes_nothing_and_settings_that_need_a_restart_are_named() {
    let site = Site::new(3);
    let server = serve(&site, "guards.users = {}", "");
    let mut client = server.client();
    for (settings, cause) in [
        ("guards.other = { maxlag = '1s' }", "line 2"),
        ("server.password = ''\nguards.other = {}", "empty"),
        (
            "server.tls = { certificate = 'none.pem', key = 'none.pem' }\nguards.other = {}",
            "none.pem",
        ),
        ("server.upstream = 'redis://127.0.0.1'", "restart"),
    ] {
        reload(&site, &server, settings);
        let error = server.status()["last_reload"]["error"].to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(client.ask("EXISTS users:1"), ":1");
        assert!(client.ask("EXISTS other:1").starts_with("-NOGUARD"));
    }
    assert!(server.get("/metrics").contains("naysayer_reload_failed 1"));

    let restarts = "server = { state = 'state', limits.max_keys = 10 }\n";
    reload(&site, &server, &format!("{restarts}{BY_NAME}"));
    let reload = &server.status()["last_reload"];
    assert_eq!(reload["needs_restart"], json!(["state", "limits"]));
    assert!(server.log().contains("need a restart: state, limits"));
    until(|| client.ask("EXISTS 'people:user 1'") == ":1");
    assert!(reload["error"].is_null() && !site.path("state").exists());
}

#[test]
fn a_guard_whose_new_settings_do_not_work_keeps_its_old_ones_and_says_so() {
    let site = Site::new(3);
    let server = serve(&site, "guards.users = {}", "");
    reload(&site, &server, "guards.users = { table = 'usres' }");
    let health = server.until_health("users", "not_changed");
    assert_eq!(health["state"], "needs_someone");
    assert_eq!(server.client().ask("BF.EXISTS users 4"), ":0");

    reload(&site, &server, "guards.users = {}");
    server.until_health("users", "well");
    assert_eq!(replacements(&server), 0);
}

#[test]
fn a_guard_whose_key_has_changed_type_is_restarted() {
    let site = Site::new(3);
    let server = serve(&site, "guards.users = {}", "");
    site.sql(
        "BEGIN; DROP TABLE users; CREATE TABLE users (id TEXT PRIMARY KEY);
         INSERT INTO users VALUES ('ann'); COMMIT",
    );
    server.until_health("users", "key_changed");
    server.reload();
    server.until_health("users", "well");
    assert_eq!(server.client().ask("EXISTS users:ann"), ":1");
}

#[test]
fn a_new_password_is_asked_of_new_connections_only() {
    let site = Site::new(3);
    let settings = |password: &str| format!("server.password = '{password}'\nguards.users = {{}}");
    let server = serve(&site, &settings("first"), "");
    let mut old = server.client();
    assert_eq!(old.ask("AUTH first"), "+OK");
    reload(&site, &server, &settings("second"));
    assert_eq!(old.ask("EXISTS users:1"), ":1");
    let mut new = server.client();
    assert!(new.ask("AUTH first").starts_with("-WRONGPASS"));
    assert_eq!(new.ask("AUTH second"), "+OK");
}

#[test]
fn certificates_are_read_again_even_with_no_file() {
    let site = Site::new(3);
    let renew = |trusted: &str| {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        site.write(trusted, &identity.cert.pem());
        site.write("cert.pem", &identity.cert.pem());
        site.write("key.pem", &identity.signing_key.serialize_pem());
    };
    renew("first.pem");
    let tls = "--tls-certificate cert.pem --tls-key key.pem \
               --http-tls-certificate cert.pem --http-tls-key key.pem";
    let server = site.serve(&format!("{} --setup {tls}", crate::site::USERS));
    let is_trusted_by = |file: &str| {
        let mut status = site.command(&format!("status --tls --server {}", server.address()));
        let status = status.env("SSL_CERT_FILE", file).env_remove("SSL_CERT_DIR");
        let is_trusted = status.output().unwrap().status.success();
        assert_eq!(server.has_https_trusted_by(&site.path(file)), is_trusted);
        is_trusted
    };
    renew("second.pem");
    assert!(is_trusted_by("first.pem") && !is_trusted_by("second.pem"));
    server.reload();
    assert!(is_trusted_by("second.pem") && !is_trusted_by("first.pem"));
}

#[test]
fn a_relay_follows_its_upstreams_guards_and_says_when_it_has_lost_it() {
    let site = Site::new(3);
    let first = "guards.users = {}\nguards.people.table = 'users'\nguards.broken = {}";
    site.write("naysayer.toml", &format!("{DEFAULTS}{first}"));
    let server = site.serve("naysayer.toml --setup --allow-relays");
    let relay = site.serve(&format!("--upstream redis://{}", server.address()));
    let mut client = relay.client();
    relay.until_health("people", "well");
    assert!(client.ask("EXISTS broken:1").starts_with("-UNAVAILABLE"));

    let mended = "guards.broken.table = 'users'\nguards.added.table = 'users'";
    reload(&site, &server, &format!("{BY_NAME}\n{mended}"));
    until(|| client.ask("EXISTS users:1").starts_with("-NOGUARD"));
    until(|| {
        let reply = client.ask("EXISTS 'people:user 1'");
        assert_ne!(reply, ":0");
        reply == ":1"
    });
    for guard in ["people", "broken", "added"] {
        relay.until_health(guard, "well");
    }
    let slower = BY_NAME.replace('}', ", max_lag = '2h' }");
    reload(&site, &server, &slower);
    until(|| relay.guard("people")["max_lag_seconds"] == 7200.0);

    drop(server);
    relay.until_health("people", "upstream_lost");
}

#[cfg(target_os = "linux")]
#[test]
fn an_attached_process_moves_to_a_changed_guard_and_lets_go_of_a_removed_one() {
    let site = Site::new(3);
    let some = "guards.users.where = 'id < 3'";
    let server = serve(&site, some, "--share shared");
    let users = naysayer_attach::attach(site.path("shared"), "users");
    until(|| users.may_exist(3) == Ok(false));

    reload(&site, &server, "guards.users = {}");
    until(|| replacements(&server) == 1);
    assert_eq!(users.may_exist(3), Ok(true));
    until(|| users.may_exist(4) == Ok(false));

    reload(&site, &server, BY_NAME);
    assert_eq!(users.may_exist(4), Ok(true));
    assert!(users.exists(4).is_err() && !site.path("shared/users.guard").exists());
}
