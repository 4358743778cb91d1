//! Scans of several pages, in each order that a table can be read in.

use crate::database::{Database, table};

/// A page holds 32,768 keys.
const ROWS: i64 = 80_000;

/// Fills a table of `(n, a, b)`, and checks that the filter has each `(a, b)` and no other.
///
/// Keys come in threes, so that pages end among duplicates. Some parts are NULL, or of the wrong
/// type. `b` changes case, so that it sorts differently by each collation.
async fn check(schema: &str) {
    let database = Database::new(&format!(
        "{schema};
         WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {ROWS})
         INSERT INTO t SELECT n,
             CASE n % 101 WHEN 0 THEN NULL WHEN 1 THEN 'text' ELSE n / 3 % 7 END,
             CASE n % 103 WHEN 0 THEN NULL ELSE iif(n / 3 % 2, 'k', 'K') || (n / 3) END
         FROM numbers"
    ));
    check_keys(&database).await;
}

/// As [`check`], but no key is repeated, so that a row which a scan skips is missed.
async fn check_distinct(schema: &str) {
    let database = Database::new(&format!(
        "{schema};
         WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {ROWS} / 2)
         INSERT INTO t SELECT n, iif(n % 101, n % 7, 'text'), iif(n % 2, 'k', 'K') || n FROM numbers"
    ));
    check_keys(&database).await;
}

async fn check_keys(database: &Database) {
    let guard = database.guard(table().key(["a", "b"])).await;
    let query = "SELECT a, b FROM t WHERE typeof(a) = 'integer' AND b NOT NULL";
    let mut query = database.connection.prepare(query).unwrap();
    let mut keys = guard.batch();
    for key in query
        .query_map([], |row| <(i64, String)>::try_from(row))
        .unwrap()
    {
        keys.push(key.unwrap()).unwrap();
    }
    assert!(keys.len() > 32_768);
    let answers = guard.may_exist_many(&keys).unwrap();
    assert_eq!(answers.iter().filter(|maybe| !**maybe).count(), 0);
    assert!(!guard.may_exist((7, "k1")).unwrap());
}

async fn check_both(schema: &str) {
    check(schema).await;
    check_distinct(schema).await;
}

#[tokio::test]
async fn by_an_index_of_the_key() {
    check_both("CREATE TABLE t (n INT, a INT, b TEXT); CREATE INDEX i ON t (a, b)").await;
}

#[tokio::test]
async fn by_a_caseless_index_in_another_order_with_more_columns() {
    let schema =
        "CREATE TABLE t (n INT, a INT, b TEXT COLLATE NOCASE); CREATE INDEX i ON t (b, a, n)";
    check_both(schema).await;
}

#[tokio::test]
async fn by_a_descending_index() {
    check_both("CREATE TABLE t (n INT, a INT, b TEXT); CREATE INDEX i ON t (a DESC, b DESC)").await;
}

#[tokio::test]
async fn by_rowid_when_no_index_will_do() {
    let schema = "CREATE TABLE t (rowid INT, a INT, b TEXT);
                  CREATE INDEX partial ON t (a, b) WHERE a > 3;
                  CREATE INDEX mixed ON t (a, b DESC);
                  CREATE INDEX caseless ON t (a, b COLLATE NOCASE)";
    check_both(schema).await;
}

#[tokio::test]
async fn by_the_primary_key_of_a_table_without_rowid() {
    check_both("CREATE TABLE t (n REAL PRIMARY KEY DESC, a INT, b TEXT) WITHOUT ROWID").await;
}

#[tokio::test]
async fn in_one_pass_when_there_is_no_order() {
    let schema = "CREATE TABLE t (n TEXT COLLATE NOCASE, a INT, b TEXT,
                      PRIMARY KEY (n COLLATE BINARY)) WITHOUT ROWID";
    check_both(schema).await;
}

#[tokio::test]
async fn pages_of_long_keys_end_by_size_on_text_that_is_not_utf8() {
    let database = Database::new(
        "CREATE TABLE t (k TEXT PRIMARY KEY);
         WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT 100)
         INSERT INTO t SELECT CAST(x'ff' AS TEXT) || hex(zeroblob(30000)) || n FROM numbers",
    );
    let guard = database.guard(table()).await;
    for n in 0..=100 {
        let key = [&[0xff][..], &[b'0'; 60_000], n.to_string().as_bytes()].concat();
        assert_eq!(guard.may_exist(key).unwrap(), n < 100);
    }
}
