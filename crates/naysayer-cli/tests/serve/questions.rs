//! Keys with `lower`, conditions and `naysayer suggest`, on SQLite.

use std::fs;

use crate::site::Site;
use crate::traps;

#[test]
fn each_trap_gets_a_warning() {
    let site = Site::new(1);
    site.sql(traps::SCHEMA);
    traps::check_warnings(&site, "sqlite:app.db");

    site.sql("CREATE TABLE days (day DATE PRIMARY KEY); INSERT INTO days VALUES ('2024-2-9')");
    let log = site
        .serve("--source sqlite:app.db --table days --setup")
        .fresh()
        .log();
    assert!(log.contains("not of its column's type"), "{log}");
}

#[test]
fn the_commands_go_by_the_key_and_the_condition() {
    let site = Site::new(1);
    site.sql(traps::SCHEMA);
    traps::check_commands(&site, "sqlite:app.db", |sql| site.sql(sql));
}

#[test]
fn suggest_changes_nothing_and_serve_takes_what_it_prints() {
    let site = Site::new(50);
    site.sql(traps::SCHEMA);
    site.sql(
        r#"CREATE TABLE "it's ""odd"": ${X}
" ("a,B" TEXT, "order" TEXT, "lower(x)" INT UNIQUE);
           CREATE UNIQUE INDEX "line
break" ON "it's ""odd"": ${X}
" (lower("a,B")) WHERE "order" <> 'it''s \"';
           INSERT INTO "it's ""odd"": ${X}
" VALUES ('A', '', 7);
           CREATE TABLE heap (a); CREATE TABLE prices (p REAL UNIQUE, q TEXT);
           CREATE UNIQUE INDEX trimmed ON prices (trim(q)); CREATE UNIQUE INDEX alike ON prices (q) WHERE q LIKE 'a%';
           PRAGMA wal_checkpoint(TRUNCATE)"#,
    );
    let files = || ["app.db", "app.db-wal"].map(|name| fs::read(site.path(name)).unwrap());
    let before = files();
    let (code, config, errors) = site.run("suggest --source sqlite:app.db");
    assert!(code == 0 && files() == before, "{errors}");
    assert!(
        config
            .split("[guards.")
            .nth(1)
            .unwrap()
            .starts_with("users]"),
        "{config}"
    );
    for words in [
        "about 50 rows",
        "about one row,",
        "heap: it has no unique index",
        "the type REAL",
        "TRIM(q)",
        "has LIKE",
        "host is NULL",
    ] {
        assert!(
            config.to_lowercase().contains(&words.to_lowercase()),
            "{words}: {config}"
        );
    }

    fs::create_dir(site.path("etc")).unwrap();
    fs::write(site.path("etc/naysayer.toml"), &config).unwrap();
    let server = site.serve("etc/naysayer.toml --setup").fresh();
    let keys = "users:50 people_email:ANN@a people_token:t people_name_host:bob|b it_s_odd_X_a_B:a it_s_odd_X_x:7";
    assert_eq!(
        server.client().ask(&format!("EXISTS {keys}")),
        ":6",
        "{config}"
    );
    assert_eq!(
        site.run("suggest --source sqlite:app.db").1,
        config,
        "the logs are no candidates"
    );
}
