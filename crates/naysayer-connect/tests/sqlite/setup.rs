//! What `setup` puts in a database, and that `teardown` takes all of it out.

use naysayer_connect::Table;

use crate::database::{Database, USERS, found, table};

const BLOCKS: &str =
    "CREATE TABLE blocks (blocker INT, blocked TEXT, PRIMARY KEY (blocker, blocked))";
const VERSION_1: &str = include_str!("../golden/sqlite-setup-v1.sql");

#[tokio::test]
async fn the_statements_are_those_of_version_1() {
    let blocks = Database::new(BLOCKS);
    let connector = blocks.connect(Table::new("blocks")).await;
    assert_eq!(connector.missing_setup().await.unwrap().unwrap(), VERSION_1);
}

#[tokio::test]
async fn a_database_that_was_set_up_by_version_1_is_followed_as_it_is() {
    let database = Database::new(&format!("{BLOCKS}; {VERSION_1}"));
    let version: i64 = database.value("PRAGMA schema_version");
    let guard = database.guard(Table::new("blocks")).await;
    database
        .write(&guard, "INSERT INTO blocks VALUES (1, 'a')")
        .await;
    assert_eq!(found(&guard, [(1, "a"), (1, "b")]).await, [(1, "a")]);
    assert_eq!(database.value::<i64>("PRAGMA schema_version"), version);
}

#[tokio::test]
async fn a_second_setup_changes_nothing() {
    let database = Database::new(USERS);
    let (one, other) = (
        database.connect(table()).await,
        database.connect(Table::new("T")).await,
    );
    tokio::try_join!(one.setup(), other.setup()).unwrap();
    let versions =
        || ["schema", "data"].map(|of| database.value::<i64>(&format!("PRAGMA {of}_version")));
    let before = versions();
    one.setup().await.unwrap();
    assert_eq!(other.missing_setup().await.unwrap(), None);
    assert_eq!(versions(), before);
}

#[tokio::test]
async fn setup_replaces_a_trigger_that_was_altered() {
    let database = Database::new(USERS);
    let connector = database.connect(table()).await;
    connector.setup().await.unwrap();
    let (intact, name) = (database.schema(), database.log() + "_insert");
    database.sql(&format!(
        "DROP TRIGGER {name}; CREATE TRIGGER {name} AFTER INSERT ON t BEGIN SELECT 1; END"
    ));
    connector.setup().await.unwrap();
    assert_eq!(database.schema(), intact);
}

#[tokio::test]
async fn the_triggers_do_not_change_what_a_writer_is_told() {
    let database = Database::new(USERS);
    database.connect(table()).await.setup().await.unwrap();
    let inserted = database
        .connection
        .execute("INSERT INTO t (id) VALUES (77)", []);
    assert_eq!(
        (inserted.unwrap(), database.connection.last_insert_rowid()),
        (1, 77)
    );
}

#[tokio::test]
async fn teardown_removes_the_logs_of_every_key_and_nothing_else() {
    let database = Database::new(&format!(
        "{USERS} CREATE TABLE naysayer_t_notes (a); CREATE TABLE t_12345678 (id INT PRIMARY KEY)"
    ));
    database
        .connect(Table::new("t_12345678"))
        .await
        .setup()
        .await
        .unwrap();
    let before = database.schema();
    let connector = database.connect(table()).await;
    connector.setup().await.unwrap();
    database
        .connect(table().key(["name"]))
        .await
        .setup()
        .await
        .unwrap();
    assert_eq!(connector.teardown().await.unwrap().len(), 5 + 7);
    assert_eq!(database.schema(), before);
    assert_eq!(connector.teardown().await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn teardown_leaves_nothing_of_a_table_that_was_dropped_or_renamed() {
    for (migration, objects) in [("DROP TABLE t", 0), ("ALTER TABLE t RENAME TO u", 1)] {
        let database = Database::new(USERS);
        database.connect(table()).await.setup().await.unwrap();
        database.sql(migration);
        database.connect(table()).await.teardown().await.unwrap();
        assert_eq!(
            database.value::<i64>("SELECT count(*) FROM sqlite_schema"),
            objects
        );
    }
}
