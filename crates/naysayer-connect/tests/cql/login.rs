//! Passwords, permissions, TLS and consistency levels.

use std::fs;
use std::process::Command;

use naysayer_connect::Table;

use crate::node::Keyspace;
use crate::support::{assert_says, exist, refusal, scan, source};

const CREATE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t (id) VALUES (1)";

async fn assert_works(url: &str) {
    let source = source(url, Table::new("t")).await;
    assert_eq!(scan(&*source).await.unwrap(), [b"1".to_vec()].into());
    assert_eq!(exist(&*source, &[b"1", b"2"]).await, [true, false]);
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn needs_a_password_and_no_permission_but_select() {
    let keyspace = Keyspace::shared().await;
    let role = &keyspace.name;
    keyspace.run(&format!(
        "{CREATE}; CREATE ROLE {role} WITH LOGIN = true AND PASSWORD = 'hunter2@/?%'; GRANT SELECT ON t TO {role};
         CREATE ROLE {role}_x WITH LOGIN = true AND PASSWORD = 'hunter2'"
    )).await;
    let url = |login: &str| keyspace.url().replace("cassandra:cassandra@", login);
    assert_works(&url(&format!("{role}:hunter2@/?%25@"))).await;
    for (login, cause) in [
        (String::new(), "USER:PASSWORD"),
        (format!("{role}:hunter2@"), "password are incorrect"),
        (format!("{role}_x:hunter2@"), "no SELECT permission"),
    ] {
        let message = refusal(&url(&login), Table::new("t")).await;
        assert_says(&message, cause);
        assert!(!message.contains("hunter"), "{message}");
    }
}

/// The node's certificate is self-signed, and names only 127.0.0.1.
#[tokio::test]
#[ignore = "needs Cassandra"]
async fn tls_checks_the_issuer_and_the_name() {
    let keyspace = Keyspace::shared().await;
    keyspace.run(CREATE).await;
    let certificate = std::env::var("NAYSAYER_CASSANDRA_CERTIFICATE").unwrap();
    let by_address = format!("{}?sslrootcert={certificate}", keyspace.url());
    let by_name = by_address.replace("127.0.0.1", "localhost");
    assert_works(&by_address).await;
    assert_works(&format!("{by_name}&sslmode=verify-ca")).await;

    let folder = tempfile::tempdir().unwrap();
    let words = "req -x509 -newkey ed25519 -noenc -keyout key -out stranger -subj /CN=stranger";
    let made = Command::new("openssl")
        .args(words.split(' '))
        .current_dir(&folder)
        .output();
    assert!(made.unwrap().status.success());
    fs::write(folder.path().join("empty"), "").unwrap();
    let trusting =
        |file| by_address.replace(&certificate, folder.path().join(file).to_str().unwrap());
    for (url, cause) in [
        (by_name, "not valid for name \"localhost\""),
        (trusting("stranger"), "UnknownIssuer"),
        (trusting("stranger") + "&sslmode=verify-ca", "UnknownIssuer"),
        (trusting("empty"), "no PEM certificate"),
        (trusting("missing"), "cannot read sslrootcert"),
    ] {
        assert_says(&refusal(&url, Table::new("t")).await, cause);
    }
}

/// With one node of three replicas, a quorum cannot be had.
#[tokio::test]
#[ignore = "needs Cassandra"]
async fn reads_at_the_stated_consistency_level() {
    let keyspace = Keyspace::shared().await;
    let url = |settings: &str| format!("{}?{settings}", keyspace.url());
    keyspace.run(CREATE).await;
    assert_works(&url("datacenter=datacenter1")).await;
    assert_says(
        &refusal(&url("datacenter=east"), Table::new("t")).await,
        "datacenter1",
    );

    let replication = "{'class': 'SimpleStrategy', 'replication_factor': 3}";
    keyspace
        .run(&format!(
            "ALTER KEYSPACE {} WITH replication = {replication}",
            keyspace.name
        ))
        .await;
    assert_works(&url("consistency=one")).await;
    for (settings, level) in [
        ("", "level QUORUM"),
        ("datacenter=datacenter1", "level LOCAL_QUORUM"),
        ("consistency=all", "level ALL"),
    ] {
        assert_says(&refusal(&url(settings), Table::new("t")).await, level);
    }
}
