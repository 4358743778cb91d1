use crate::fixture::Fixture;

#[tokio::test]
async fn hello_switches_the_protocol_until_reset() {
    let mut client = Fixture::start().await.client().await;
    let version = env!("CARGO_PKG_VERSION");
    let hello = |head, proto| {
        format!(
            "{head} 'server' 'naysayer' 'version' '{version}' 'proto' :{proto} 'id' :1 \
             'mode' 'standalone' 'role' 'master' 'modules' *0"
        )
    };
    let script = [
        ("HELLO", &*hello("*14", 2)),
        ("HELLO 4", "-NOPROTO"),
        ("HELLO 3 SETNAME", "-ERR Syntax error"),
        ("CLIENT GETNAME", "$-1"),
        ("hello 3 setname web", &hello("%7", 3)),
        ("HELLO", &hello("%7", 3)),
        ("CLIENT GETNAME", "'web'"),
        ("INFO persistence", "'txt:# Persistence\r\nloading:0\r\n'"),
        ("RESET", "+RESET"),
        ("CLIENT GETNAME", "$-1"),
    ];
    client.expect(&script).await;
}

#[tokio::test]
async fn what_clients_send_on_connect_is_answered() {
    let mut client = Fixture::start().await.client().await;
    let script = [
        ("CLIENT SETINFO LIB-NAME redis-py", "+OK"),
        ("CLIENT MAINT_NOTIFICATIONS ON", "-ERR unknown subcommand"),
        ("CLIENT ID", ":1"),
        ("SELECT 0", "+OK"),
        ("SELECT 1", "-ERR DB index"),
        ("CONFIG GET save", "*2 'save' ''"),
        ("CONFIG GET requirepass", "*0"),
        ("CONFIG SET dir /tmp", "-ERR unknown subcommand"),
        (
            "COMMAND INFO mget nothing",
            "*2 *6 'mget' :-2 *1 +readonly :1 :-1 :1 $-1",
        ),
        ("PING hi", "'hi'"),
        (
            "AUTH secret",
            "-ERR AUTH <password> called without any password",
        ),
    ];
    client.expect(&script).await;
    let count: usize = client.ask("COMMAND COUNT").await[1..].parse().unwrap();
    assert!(
        client
            .ask("COMMAND")
            .await
            .starts_with(&format!("*{count} *6 'exists'"))
    );
    assert!(
        client
            .ask("COMMAND DOCS")
            .await
            .starts_with(&format!("*{} 'exists' *6 'summary'", 2 * count))
    );
    client.send("QUIT\r\nPING\r\n").await;
    assert_eq!(client.rest().await, "+OK\r\n");
}
