use std::sync::atomic::Ordering::SeqCst;

use naysayer::OnStale;
use tokio::io::AsyncWriteExt;

use crate::client::encode;
use crate::fixture::{Fixture, Table, config, until};

#[tokio::test]
async fn every_lookup_answers_in_resp2() {
    let mut client = Fixture::start().await.client().await;
    let script = [
        ("EXISTS users:1", ":1"),
        ("exists users:0", ":0"),
        ("EXISTS users:1 users:0 tags:1|RUST users:001", ":3"),
        (r"EXISTS tags:1|a\|b:c", ":1"),
        ("GET users:7", r#"'{"id":7}'"#),
        ("GET users:0", "$-1"),
        ("MGET users:0 users:2", r#"*2 $-1 '{"id":2}'"#),
        ("MGET users:0", "*1 $-1"),
        ("SISMEMBER tags 1|rust", ":1"),
        ("SMISMEMBER users 0 1 101", "*3 :0 :1 :0"),
        ("BF.EXISTS users 0", ":0"),
        ("BF.MEXISTS users 1 0", "*2 :1 :0"),
    ];
    client.expect(&script).await;
    for step in script {
        client.expect(&[step]).await;
    }
}

#[tokio::test]
async fn resp3_has_its_own_null_and_booleans_from_hello_on() {
    let mut client = Fixture::start().await.client().await;
    client.send("GET users:0\r\nHELLO 3\r\n").await;
    assert_eq!(client.reply().await, "$-1");
    assert!(client.reply().await.starts_with("%7 "));
    let script = [
        ("MGET users:0 users:2", r#"*2 _ '{"id":2}'"#),
        ("SMISMEMBER users 0 1", "*2 :0 :1"),
        ("BF.EXISTS users 1", "#t"),
        ("BF.MEXISTS users 1 0", "*2 #t #f"),
    ];
    client.expect(&script).await;
}

#[tokio::test]
async fn a_mistake_is_an_error_and_never_absent() {
    let server = Fixture::start().await;
    let too_long = format!("EXISTS tags:1|{}", "x".repeat(70_000));
    let script = [
        ("EXISTS user:1", "-NOGUARD no guard is named 'user'"),
        ("EXISTS a\r\n:1\r\n:1", "-NOGUARD no guard is named 'a  '"),
        ("GET 1", "-NOGUARD the key names no guard"),
        ("BF.EXISTS Users 1", "-NOGUARD"),
        (
            "EXISTS users:1 users:2 users:x",
            "-BADKEY the part for the column id",
        ),
        ("EXISTS users:0", ":0"),
        ("BF.MEXISTS tags 1", "-BADKEY"),
        (r"SISMEMBER tags 1|a\b", "-BADKEY"),
        (&too_long, "-BADKEY the key is longer"),
        ("GET tags:1|rust", "-ERR the key is not unique"),
        (
            "BF.EXISTS users",
            "-ERR wrong number of arguments for 'bf.exists' command",
        ),
        ("KEYS *", "-ERR unknown command 'KEYS'"),
        ("SET users:1 x", "-READONLY"),
        ("del users:1", "-READONLY"),
        ("BF.ADD users 1", "-READONLY"),
        ("PING", "+PONG"),
    ];
    server.client().await.expect(&script).await;
    assert_eq!(
        *server.users.queries.lock(),
        [0; 0],
        "a refused command looks nothing up"
    );
}

#[tokio::test]
async fn a_pipeline_is_one_query() {
    let server = Fixture::start().await;
    let script = [
        ("EXISTS users:1", ":1"),
        ("SISMEMBER users 0", ":0"),
        ("EXISTS tags:1|rust", ":1"),
        ("EXISTS users:x", "-BADKEY"),
        ("SMISMEMBER users 2 3 1", "*3 :1 :1 :1"),
    ];
    server.client().await.expect(&script).await;
    assert_eq!(*server.users.queries.lock(), [3]);
}

/// As redis-py does it. The replies are more than the sockets between the two can hold.
#[tokio::test]
async fn a_client_can_write_a_whole_pipeline_before_it_reads() {
    let mut client = Fixture::start().await.client().await;
    let filler = "x".repeat(1000);
    let commands = (0..15_000)
        .map(|n| encode(&format!("ECHO {filler}")) + &encode(&format!("EXISTS users:{}", n % 200)));
    client.send(commands.collect::<String>()).await;
    for n in 0..15_000 {
        assert_eq!(client.reply().await.len(), 1002);
        assert_eq!(client.reply().await == ":1", (1..=100).contains(&(n % 200)));
    }
}

#[tokio::test]
async fn a_client_that_has_closed_its_side_still_gets_its_replies() {
    let mut client = Fixture::start().await.client().await;
    client.send("EXISTS users:1\nEXISTS users:0\n").await;
    client.0.shutdown().await.unwrap();
    assert_eq!(client.rest().await, ":1\r\n:0\r\n");
}

#[tokio::test]
async fn a_slow_query_holds_up_no_other_connection() {
    let server = Fixture::start().await;
    let (mut slow, mut other) = (server.client().await, server.client().await);
    let held = server.users.loads.write().await;
    slow.send("EXISTS users:1\nPING\n").await;
    until(async || server.users.queries.lock().len() == 1).await;

    other
        .expect(&[("EXISTS users:0", ":0"), ("EXISTS tags:1|rust", ":1")])
        .await;
    drop(held);
    assert_eq!([slow.reply().await, slow.reply().await], [":1", "+PONG"]);
}

#[tokio::test]
async fn only_commands_that_need_a_failed_database_fail() {
    let server = Fixture::start().await;
    server.users.down.store(true, SeqCst);
    let script = [
        ("EXISTS users:0", ":0"),
        (
            "MGET users:0 users:1",
            "-UNAVAILABLE the database could not be asked: it is down  :1",
        ),
        ("SMISMEMBER users 0 2", "-UNAVAILABLE"),
        ("BF.EXISTS users 1", ":1"),
    ];
    server.client().await.expect(&script).await;
}

#[tokio::test]
async fn a_full_queue_is_busy() {
    let users = Table::users();
    let guard = users
        .guard("users", |b| b.max_queries(1).max_queued(0))
        .await;
    let server = Fixture::serve(&config(), users, vec![guard]).await;
    let _held = server.users.loads.write().await;
    let mut first = server.client().await;
    first.send("EXISTS users:1\n").await;
    until(async || server.users.queries.lock().len() == 1).await;
    server
        .client()
        .await
        .expect(&[("EXISTS users:2", "-BUSY")])
        .await;
}

#[tokio::test]
async fn a_warming_guard_answers_through_the_database_unless_told_not_to() {
    let users = Table::users();
    let _held = users.scans.write().await;
    let strict = users.guard("strict", |b| b.on_stale(OnStale::Error)).await;
    let guards = vec![users.guard("users", |b| b).await, strict];
    let server = Fixture::serve(&config(), users.clone(), guards).await;
    let script = [
        ("SMISMEMBER users 0 1", "*2 :0 :1"),
        ("BF.EXISTS users 0", ":1"),
        ("BF.CARD users", ":0"),
        ("EXISTS strict:0", "-UNAVAILABLE"),
    ];
    server.client().await.expect(&script).await;
}

#[tokio::test]
async fn a_shutdown_answers_what_it_has_read() {
    let server = Fixture::start().await;
    let (mut busy, mut idle) = (server.client().await, server.client().await);
    assert_eq!(idle.ask("PING").await, "+PONG");
    let held = server.users.loads.write().await;
    busy.send("EXISTS users:1\nPING\n").await;
    until(async || server.users.queries.lock().len() == 1).await;

    server.stop.cancel();
    assert_eq!(idle.rest().await, "");
    assert!(!server.running.is_finished());
    drop(held);
    assert_eq!(busy.rest().await, ":1\r\n+PONG\r\n");
    server.running.await.unwrap();
}
