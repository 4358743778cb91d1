//! The guard stays on one primary, and does it no harm.

use std::time::Duration;

use crate::relay::Relay;
use crate::site::{
    Site, USERS, assert_fails, builder, start, sync, until, until_problem, users, warm,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn wal_is_released_when_only_another_table_is_written() {
    let site = Site::new("max_slot_wal_keep_size = 64MB", USERS);
    let guards = [site.lasting_guard().await, site.guard(users()).await];
    let began = site.psql("SELECT pg_current_wal_lsn()");
    for _ in 0..16 {
        site.write_elsewhere(5);
        site.psql("CHECKPOINT");
        for _ in 0..3 {
            sync(&guards[0]).await;
            sync(&guards[1]).await;
        }
    }
    site.until_true(&format!(
        "count(*) = 2 FROM pg_replication_slots WHERE restart_lsn - '{began}' > 32e6"
    ))
    .await;
    for guard in guards {
        let status = guard.status();
        assert_eq!(status.counters.scans, 1);
        assert!(
            status
                .retained_log_bytes
                .is_some_and(|bytes| (1..64 << 20).contains(&bytes)),
            "{status:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_lagging_acknowledgement_does_not_block_a_shutdown() {
    let site = Site::new("", USERS);
    let guard = site.lasting_guard().await;
    until("the first snapshot", || {
        guard.status().counters.snapshots == 1
    })
    .await;
    site.psql("INSERT INTO users VALUES (101)");
    sync(&guard).await;
    // The server takes a client with no flush position for one that it need not wait for.
    site.until_true("flush_lsn IS NULL AND sync_state = 'async' FROM pg_stat_replication")
        .await;
    site.control("stop -m fast -t 15");
    until_problem(&guard, "cannot connect").await;
    assert_fails(guard.exists(999).await, "could not be asked");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn it_never_becomes_a_synchronous_standby() {
    let site = Site::new("synchronous_commit = local", USERS);
    let guard = site.lasting_guard().await;
    site.psql("ALTER SYSTEM SET synchronous_standby_names = '*'");
    site.control("reload");
    until_problem(&guard, "list the real standbys by name").await;
    site.until_true("count(*) = 0 FROM pg_replication_slots")
        .await;
    assert!(guard.exists(1).await.unwrap());
    assert_fails(
        site.table(users()).await.missing_setup().await,
        "synchronous_standby_names",
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn lookups_behind_a_lock_do_not_pile_up_or_stop_fences() {
    let site = Site::new("", USERS);
    let guard = warm(
        &site.url(),
        users(),
        builder().query_timeout(Duration::from_millis(900)),
    )
    .await;
    let locker = site.session().await;
    locker
        .batch_execute("BEGIN; LOCK TABLE users")
        .await
        .unwrap();
    assert_fails(guard.exists(1).await, "in time");
    sync(&guard).await;
    site.until_true("count(*) = 0 FROM pg_locks WHERE NOT granted")
        .await;
    assert!(!guard.exists(999).await.unwrap());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn lookups_that_reach_another_server_end_the_feed() {
    let (first, second) = (Site::new("", USERS), Site::new("", USERS));
    second.psql("INSERT INTO users VALUES (101)");
    second.table(users()).await.setup().await.unwrap();
    let relay = Relay::to(first.port).await;
    let guard = warm(&relay.url, users(), first.lasting()).await;
    relay.redirect(second.port);
    first.psql(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity \
         WHERE application_name = 'naysayer' AND query LIKE '%to_regclass%'",
    );
    assert!(guard.exists(1).await.unwrap());
    until("a scan of the second server", || {
        guard.status().counters.scans == 2
    })
    .await;
    assert_eq!(guard.may_exist(101), Ok(true));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_standby_is_passed_over() {
    let (primary, standby) = (Site::new("", USERS), Site::new("", USERS));
    standby.write("standby.signal", "");
    standby.control("restart");
    assert_fails(
        naysayer_connect::connect(&standby.url(), users()).await,
        "is a standby",
    );
    let both = format!(
        "postgres://postgres@127.0.0.1:{},127.0.0.1:{}/postgres",
        standby.port, primary.port
    );
    assert!(
        warm(&both, users(), builder())
            .await
            .exists(1)
            .await
            .unwrap()
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn teardown_leaves_nothing_even_of_a_running_guard_or_a_dropped_table() {
    let site = Site::new("", USERS);
    let table = site.table(users()).await;
    assert!(
        table
            .missing_setup()
            .await
            .unwrap()
            .unwrap()
            .contains("CREATE PUBLICATION")
    );
    let (one, two) = tokio::join!(table.setup(), table.setup());
    assert!(one.and(two).is_ok() && table.missing_setup().await.unwrap().is_none());
    let left =
        "(SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication) = 0";

    let guard = site.lasting_guard().await;
    assert!(table.teardown().await.unwrap()[0].starts_with("publication naysayer_users_"));
    until_problem(&guard, "run setup").await;
    site.until_true(left).await;
    guard.shut_down().await;
    drop(guard);

    site.lasting_guard().await.shut_down().await;
    site.psql("DROP TABLE users");
    assert_eq!(site.table(users()).await.teardown().await.unwrap().len(), 2);
    assert_eq!(site.psql(&format!("SELECT {left}")), "t");
    assert!(table.teardown().await.unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn each_obstacle_comes_with_its_fix() {
    let site = Site::new(
        "wal_level = replica\nmax_replication_slots = 1\nmax_wal_senders = 0",
        &format!("{USERS}; CREATE ROLE app LOGIN"),
    );
    let url = format!("{}?user=app&options=-c%20lock_timeout%3D300ms", site.url());
    let table = naysayer_connect::connect(&url, users()).await.unwrap();
    // Runs the SQL that the message gives.
    let obey = |message: String| {
        let (_, sql) = message.split_once("run: ").expect(&message);
        let sql = sql.split(" and restart").next().unwrap();
        site.psql(sql.split(" (on Amazon").next().unwrap());
        if message.contains("restart") {
            site.control("restart");
        }
    };
    for words in ["wal_level = logical", "GRANT SELECT", "CREATE PUBLICATION"] {
        let message = table.setup().await.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
        obey(message);
    }

    site.psql("SELECT pg_create_physical_replication_slot('taken')");
    let guard = start(&url, users(), builder()).await;
    until_problem(&guard, "raise max_wal_senders").await;
    obey("run: ALTER SYSTEM SET max_wal_senders = 4 and restart".into());
    until_problem(&guard, r#"ALTER ROLE "app" REPLICATION"#).await;
    obey(guard.status().problem.unwrap());
    until_problem(&guard, "max_replication_slots = 3").await;
    let message = guard.status().problem.unwrap();
    guard.shut_down().await;
    obey(message);

    let writer = site.session().await;
    writer
        .batch_execute("BEGIN; CREATE TABLE other ()")
        .await
        .unwrap();
    let pid: i32 = writer
        .query_one("SELECT pg_backend_pid()", &[])
        .await
        .unwrap()
        .get(0);
    let guard = start(&url, users(), builder()).await;
    until_problem(&guard, &format!("the oldest is process {pid}")).await;
    drop(writer);
    sync(&guard).await;
}
