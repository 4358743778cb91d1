use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::client::{Client, encode};
use crate::fixture::{Fixture, until};

/// A client that has asked for a gigabyte of replies, and reads none.
async fn hoarder(server: &Fixture) -> Client {
    server
        .users
        .rows
        .lock()
        .insert("1".into(), "x".repeat(1 << 20));
    let mut client = server.client().await;
    client
        .send(encode(&format!("MGET{}", " users:1".repeat(1000))))
        .await;
    client
}

#[tokio::test]
async fn malformed_input_ends_the_connection_after_the_earlier_replies() {
    let server = Fixture::with(|config| config.limits.max_keys = 8).await;
    for (input, reason) in [
        ("*1\r\n*1\r\n", "a command is a flat array of bulk strings"),
        ("*11\r\n", "a command may have at most 10 words"),
        (
            "*1\r\n$16777216\r\n",
            "a command may take at most 16777216 bytes",
        ),
    ] {
        let mut client = server.client().await;
        client
            .send(format!(
                "EXISTS users:1\r\n{input}{}",
                "PING\r\n".repeat(50_000)
            ))
            .await;
        assert_eq!(
            client.rest().await,
            format!(":1\r\n-ERR Protocol error: {reason}\r\n")
        );
    }
    let script = [
        (
            &*format!("EXISTS{}", " users:1".repeat(9)),
            "-ERR a command may have at most 8 keys",
        ),
        (&format!("EXISTS{}", " users:1".repeat(8)), ":8"),
    ];
    server.client().await.expect(&script).await;
}

#[tokio::test]
async fn the_largest_command_is_answered() {
    let mut client = Fixture::start().await.client().await;
    let keys: String = (0..100_000).map(|id| format!(" users:{id}")).collect();
    assert_eq!(client.ask(&format!("EXISTS{keys}")).await, ":100");
}

#[tokio::test]
async fn a_client_past_the_limit_is_told_so_until_a_place_is_free() {
    let server = Fixture::with(|config| config.limits.max_connections = 1).await;
    let mut first = server.client().await;
    assert_eq!(first.ask("PING").await, "+PONG");
    assert_eq!(
        server.client().await.rest().await,
        "-ERR max number of clients reached\r\n"
    );
    drop(first);
    until(async || server.metric("connections").await == 0.0).await;
    assert_eq!(server.client().await.ask("PING").await, "+PONG");
}

#[tokio::test]
async fn an_unfinished_command_times_out_and_an_idle_client_does_not() {
    let server =
        Fixture::with(|config| config.limits.client_timeout = Duration::from_millis(200)).await;
    let (mut idle, mut silent, mut dripping) = (
        server.client().await,
        server.client().await,
        server.client().await,
    );
    assert_eq!(idle.ask("PING").await, "+PONG");
    silent.send("*2\r\n$4\r\nECHO").await;
    dripping.send("*2\r\n$4\r\nECHO\r\n$1000000\r\n").await;
    until(async || dripping.0.write_all(b"x").await.is_err()).await;
    assert!(silent.rest().await.starts_with("-ERR the client did not"));
    server.dropped("too_slow", 2).await;
    assert_eq!(idle.ask("PING").await, "+PONG");
}

#[tokio::test]
async fn unsent_replies_stay_bounded_and_are_all_delivered_to_a_late_reader() {
    let server = Fixture::with(|config| config.limits.max_unsent_size = 2 << 20).await;
    server
        .users
        .rows
        .lock()
        .insert("1".into(), "x".repeat(1 << 20));
    let mut late = server.client().await;
    late.send("GET users:1\n".repeat(40)).await;
    until(async || server.metric("shared_buffer_bytes").await > 0.0).await;
    assert!(server.metric("shared_buffer_bytes").await < 10e6);
    assert_eq!(server.client().await.ask("EXISTS users:2").await, ":1");
    for _ in 0..40 {
        assert_eq!(late.reply().await.len(), (1 << 20) + 2);
    }
    until(async || server.metric("shared_buffer_bytes").await == 0.0).await;
}

#[tokio::test]
async fn a_client_that_never_reads_is_dropped() {
    let server =
        Fixture::with(|config| config.limits.client_timeout = Duration::from_millis(200)).await;
    let _hoarder = hoarder(&server).await;
    server.dropped("not_reading", 1).await;
    until(async || server.metric("shared_buffer_bytes").await == 0.0).await;
}

#[tokio::test]
async fn when_memory_is_short_only_those_who_hold_it_suffer() {
    let server = Fixture::with(|config| {
        config.limits.shared_buffer_size = 1 << 20;
        config.limits.client_timeout = Duration::from_secs(3600);
    })
    .await;
    let (mut modest, mut large) = (server.client().await, server.client().await);
    let _hoarder = hoarder(&server).await;
    large
        .send(encode(&format!("ECHO {}", "x".repeat(3 << 20))))
        .await;
    assert_eq!(modest.ask("EXISTS users:2").await, ":1");

    assert!(
        large
            .rest()
            .await
            .starts_with("-BUSY the server has no memory")
    );
    server.dropped("not_reading", 1).await;
    assert_eq!(modest.ask("EXISTS users:2").await, ":1");
}

#[tokio::test]
async fn a_shutdown_does_not_wait_for_ever() {
    let server =
        Fixture::with(|config| config.limits.shutdown_timeout = Duration::from_millis(50)).await;
    let _held = server.users.loads.write().await;
    let mut client = server.client().await;
    client.send("EXISTS users:1\n").await;
    until(async || server.users.queries.lock().len() == 1).await;
    server.stop.cancel();
    crate::client::in_time(server.running).await.unwrap();
}
