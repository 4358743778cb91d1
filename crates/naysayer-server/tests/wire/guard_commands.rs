use crate::fixture::{Fixture, until};

#[tokio::test]
async fn wrote_shows_a_write_to_the_rest_of_the_pipeline() {
    let server = Fixture::start().await;
    let mut client = server.client().await;
    client.expect(&[("GET users:1", r#"'{"id":1}'"#)]).await;
    (server.users.rows.lock()).extend(["1", "200", "201"].map(|id| (id.into(), "new".into())));
    let script = [
        ("MGET users:1 users:200", r#"*2 '{"id":1}' $-1"#),
        ("NAYSAYER.WROTE users 1 200", "+OK"),
        ("MGET users:1 users:200", "*2 'new' 'new'"),
        ("NAYSAYER.WROTE users x 201", "-BADKEY"),
        ("EXISTS users:201", ":1"),
        ("NAYSAYER.WROTE nobody 1", "-NOGUARD"),
    ];
    client.expect(&script).await;
}

#[tokio::test]
async fn sync_is_refused_where_freshness_is_assumed() {
    let script = [
        ("NAYSAYER.SYNC users", "-ERR this guard's feed cannot prove"),
        ("NAYSAYER.SYNC users 0", "-ERR the timeout must be"),
        ("NAYSAYER.SYNC users soon", "-ERR the timeout must be"),
        ("NAYSAYER.SYNC nobody 10", "-NOGUARD"),
    ];
    Fixture::start().await.client().await.expect(&script).await;
}

#[tokio::test]
async fn rebuild_picks_up_what_the_feed_missed() {
    let server = Fixture::start().await;
    let mut client = server.client().await;
    server.users.rows.lock().insert("200".into(), String::new());
    client
        .expect(&[
            ("EXISTS users:200", ":0"),
            ("NAYSAYER.REBUILD users", "+OK"),
        ])
        .await;
    until(async || client.ask("EXISTS users:200").await == ":1").await;
}

#[tokio::test]
async fn explain_names_the_key_the_stage_and_the_lease() {
    let mut client = Fixture::start().await.client().await;
    for (key, parsed, answer, stage) in [
        ("01|RUST", "1|rust", "present", "database"),
        ("1|rust", "1|rust", "present", "cache"),
        ("2|go", "2|go", "absent", "filter"),
    ] {
        let reply = client.ask(&format!("NAYSAYER.EXPLAIN tags {key}")).await;
        let expected = format!(
            "*16 'key' '{parsed}' 'columns' 'user integer, tag caseless text' 'answer' '{answer}' \
             'stage' '{stage}' 'phase' 'fresh' 'freshness' 'assumed' 'lag_ms' :"
        );
        assert!(
            reply.starts_with(&expected) && reply.ends_with(" 'max_lag_ms' :3600000"),
            "{reply}"
        );
    }
    client
        .expect(&[("NAYSAYER.EXPLAIN tags 1", "-BADKEY")])
        .await;
}

#[tokio::test]
async fn bf_info_has_the_shapes_of_redisbloom() {
    let server = Fixture::start().await;
    let mut client = server.client().await;
    until(async || client.ask("BF.CARD tags").await == ":2").await;
    let filter = &server.json("/status").await["guards"][0]["filter"];
    let fields = format!(
        "+Capacity :{} +Size :{} +Number of filters :1 +Number of items inserted :2 +Expansion rate",
        filter["capacity"], filter["bytes"]
    );
    let resp2 = [
        ("BF.INFO tags", &*format!("*10 {fields} $-1")),
        ("BF.INFO tags items", "*1 :2"),
        ("BF.INFO tags colour", "-ERR"),
    ];
    client.expect(&resp2).await;
    client.ask("HELLO 3").await;
    let resp3 = [
        ("BF.INFO tags", &*format!("%5 {fields} _")),
        ("BF.INFO tags FILTERS", "%1 +Number of filters :1"),
    ];
    client.expect(&resp3).await;
}

#[tokio::test]
async fn info_counts_the_lookups_before_it() {
    let mut client = Fixture::start().await.client().await;
    client
        .send("EXISTS users:0 users:1\nINFO guards\nINFO\n")
        .await;
    client.reply().await;
    let guards = client.reply().await;
    assert!(
        guards.starts_with("'# Guards\r\nguard_tags:phase=fresh,"),
        "{guards}"
    );
    assert!(
        guards.contains("lookups=2,filter=1,cache=0,joined=0,database=1,"),
        "{guards}"
    );
    assert!(client.reply().await.contains("\r\nloading:0\r\n"));
}
