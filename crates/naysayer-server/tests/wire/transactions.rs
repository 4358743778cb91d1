use crate::fixture::Fixture;

#[tokio::test]
async fn exec_answers_the_queue_in_one_query() {
    let server = Fixture::start().await;
    let script = [
        ("MULTI", "+OK"),
        ("EXISTS users:1", "+QUEUED"),
        ("EXISTS nobody:1", "+QUEUED"),
        ("SMISMEMBER users 0 2", "+QUEUED"),
        ("MULTI", "-ERR MULTI calls can not be nested"),
        ("PING", "+QUEUED"),
        ("BF.EXISTS users 0", "+QUEUED"),
        (
            "EXEC",
            "*5 :1 -NOGUARD no guard is named 'nobody' *2 :0 :1 +PONG :0",
        ),
        ("EXISTS users:0", ":0"),
        ("MULTI", "+OK"),
        ("EXEC", "*0"),
    ];
    server.client().await.expect(&script).await;
    assert_eq!(*server.users.queries.lock(), [2]);
}

#[tokio::test]
async fn a_refused_command_aborts_its_transaction() {
    let server = Fixture::with(|config| config.limits.max_request_size = 4096).await;
    let mut client = server.client().await;
    let large = format!("ECHO {}", "x".repeat(4060));
    for refused in [
        ("SET a b", "-READONLY"),
        ("GET", "-ERR wrong"),
        ("HELLO 3", "-ERR"),
        (&large, "-ERR a transaction may"),
    ] {
        let lookup = ("EXISTS users:1", "+QUEUED");
        client
            .expect(&[
                ("MULTI", "+OK"),
                lookup,
                refused,
                lookup,
                ("EXEC", "-EXECABORT"),
            ])
            .await;
    }
    let script = [
        ("MULTI", "+OK"),
        ("EXISTS users:1", "+QUEUED"),
        ("DISCARD", "+OK"),
        ("EXEC", "-ERR EXEC without MULTI"),
        ("DISCARD", "-ERR DISCARD without MULTI"),
    ];
    client.expect(&script).await;
    assert!(server.users.queries.lock().is_empty());
}
