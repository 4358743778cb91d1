//! What SQL calls equal must be found, whether the scan or the feed brought it.

use std::fmt::Debug;

use naysayer::key::ToKey;
use naysayer::{Error, Guard};
use naysayer_connect::Table;

use crate::database::{Database, found, row, table};

/// Checks a guard that follows the insert, and one that scans afterwards.
async fn check<K: ToKey + Debug + PartialEq>(
    columns: &str,
    key: &[&str],
    values: &str,
    present: &[K],
    absent: &[K],
) -> (Database, Guard) {
    let database = Database::new(&format!("CREATE TABLE t {columns}"));
    let table = table().key(key.iter().copied());
    let follower = database.guard(table.clone()).await;
    (database.write(&follower, &format!("INSERT INTO t VALUES {values}"))).await;
    for guard in [&follower, &database.guard(table).await] {
        let expected: Vec<_> = present.iter().collect();
        assert_eq!(found(guard, present.iter().chain(absent)).await, expected);
        for key in absent {
            assert!(!guard.may_exist(key).unwrap(), "{key:?} in {columns}");
        }
        assert_eq!(guard.status().counters.scans, 1);
    }
    (database, follower)
}

#[tokio::test]
async fn integers_however_they_were_written() {
    let values =
        "(0), (-1), ('007'), (8.0), ('9e1'), (9223372036854775807), (-9223372036854775808)";
    let present = [0, -1, 7, 8, 90, i64::MAX, i64::MIN];
    for columns in [
        "(k INTEGER PRIMARY KEY)",
        "(k BIGINT UNIQUE)",
        "(k INT)",
        "(k INT PRIMARY KEY) WITHOUT ROWID",
        "(k INT) STRICT",
    ] {
        check(columns, &["k"], values, &present, &[1, i64::MAX - 1]).await;
    }
    let smallest_as_real = "(-9223372036854775808.0)";
    check("(k INT)", &["k"], smallest_as_real, &[i64::MIN], &[0]).await;
}

#[tokio::test]
async fn text_is_compared_byte_for_byte() {
    let values = "('a'), (''), ('é|\\'), (7), (1.5), (CAST(x'ff00fe' AS TEXT))";
    let present: [&[u8]; _] = [b"a", b"", "é|\\".as_bytes(), b"7", b"1.5", b"\xff\0\xfe"];
    let absent: [&[u8]; _] = [b"A", b"a ", b"07", b"\xff"];
    for columns in ["(k TEXT PRIMARY KEY)", "(k VARCHAR(9))"] {
        check(columns, &["k"], values, &present, &absent).await;
    }
}

#[tokio::test]
async fn blobs() {
    let (present, absent): ([&[u8]; _], [&[u8]; _]) = ([b"", b"\0", b"\xffA"], [b"\0\0", b"\xffa"]);
    let values = "(x''), (x'00'), (x'ff41')";
    check("(k BLOB PRIMARY KEY)", &[], values, &present, &absent).await;
}

#[tokio::test]
async fn nocase_ignores_the_case_of_ascii_alone() {
    let columns = "(k TEXT COLLATE nocase PRIMARY KEY)";
    let present = ["Ann", "ANN", "ann", "ÉA", "Éa"];
    let (database, guard) = check(columns, &[], "('Ann'), ('Éa')", &present, &["éa"]).await;
    assert_eq!(row(&guard, "ann").await, r#"{"k":"Ann"}"#);
    (database.write(&guard, "UPDATE t SET k = 'ANN' WHERE k = 'ann'")).await;
    assert_eq!(row(&guard, "ann").await, r#"{"k":"ANN"}"#);
}

#[tokio::test]
async fn the_parts_of_a_key_keep_their_boundaries_and_the_primary_keys_order() {
    let columns = "(b TEXT, a TEXT, n INT, PRIMARY KEY (a, b, n))";
    let present = [("ab", "c", 1), ("", "x", 2)];
    let absent = [("a", "bc", 1), ("c", "ab", 1), ("x", "", 2), ("ab", "c", 2)];
    check(
        columns,
        &[],
        "('c', 'ab', 1), ('x', '', 2)",
        &present,
        &absent,
    )
    .await;
}

#[tokio::test]
async fn a_generated_column_is_a_key_like_any_other() {
    let columns = "(mail TEXT, k TEXT AS (lower(mail)))";
    check(columns, &["k"], "('A@B')", &["a@b"], &["A@B"]).await;
}

#[tokio::test]
async fn a_shared_key_serves_existence_until_its_last_row_goes() {
    let values = "(1, 5), (2, 5)";
    let (database, guard) = check("(id INT PRIMARY KEY, k INT)", &["k"], values, &[5], &[1]).await;
    assert!(matches!(guard.get(5).await, Err(Error::NotUnique)));
    database.write(&guard, "DELETE FROM t WHERE id = 1").await;
    assert!(guard.exists(5).await.unwrap());
    database.write(&guard, "DELETE FROM t WHERE id = 2").await;
    assert!(!guard.exists(5).await.unwrap());
}

#[tokio::test]
async fn a_row_with_a_null_part_has_no_key_until_it_is_filled_in() {
    let (columns, values) = (
        "(a INT, b TEXT, UNIQUE (a, b))",
        "(1, NULL), (NULL, 'x'), (2, 'y')",
    );
    let absent = [(1, ""), (0, "x"), (1, "x")];
    let (database, guard) = check(columns, &["a", "b"], values, &[(2, "y")], &absent).await;
    (database.write(&guard, "UPDATE t SET b = iif(a = 1, 'z', NULL)")).await;
    assert_eq!(found(&guard, [(1, "z"), (2, "y")]).await, [(1, "z")]);
}

#[tokio::test]
async fn a_value_of_another_storage_class_equals_no_key() {
    check(
        "(k INT)",
        &["k"],
        "('one'), (1.5), (x'32'), (3)",
        &[3],
        &[0, 1, 2],
    )
    .await;
    check("(k TEXT)", &["k"], "(x'61'), ('b')", &["b"], &["a"]).await;
    check(
        "(k BLOB)",
        &["k"],
        "('a'), (1), (x'62')",
        &["b"],
        &["a", "1"],
    )
    .await;
    let too_long = "(hex(zeroblob(40000))), ('b')";
    check("(k TEXT)", &["k"], too_long, &["b"], &["0"]).await;
}

#[tokio::test]
async fn names_with_quotes_and_spaces() {
    let name = r#""my ""t""; --'s""#;
    let database = Database::new(&format!(
        r#"CREATE TABLE {name} ("the ""key""" TEXT PRIMARY KEY, "select" INT, rowid INT);
           INSERT INTO {name} VALUES ('a', 1, 9)"#
    ));
    let before = database.schema();
    let table = Table::new(r#"MY "t"; --'s"#).columns([r#"THE "key""#, "select"]);
    let guard = database.guard(table.clone()).await;
    (database.write(&guard, &format!("INSERT INTO {name} VALUES ('b', 2, 9)"))).await;
    assert_eq!(row(&guard, "a").await, r#"{"the \"key\"":"a","select":1}"#);
    assert_eq!(row(&guard, "b").await, r#"{"the \"key\"":"b","select":2}"#);
    database.connect(table).await.teardown().await.unwrap();
    assert_eq!(database.schema(), before);
}

#[tokio::test]
async fn rows_are_json_of_the_named_columns_or_else_of_the_key() {
    let database = Database::new(
        r#"CREATE TABLE t (id INTEGER PRIMARY KEY, v, secret);
           INSERT INTO t (id, v) VALUES (0, NULL), (1, 9223372036854775807), (2, 1.5), (3, -9e999),
               (4, 'é"' || char(10)), (5, x'00ff'), (6, CAST(x'ff' AS TEXT))"#,
    );
    let guard = database.guard(table().columns(["v", "id"])).await;
    let values = [
        "null",
        "9223372036854775807",
        "1.5",
        "-9e999",
        r#""é\"\n""#,
        r#""AP8=""#,
        "\"\u{fffd}\"",
    ];
    for (id, value) in (0..).zip(values) {
        assert_eq!(
            row(&guard, id).await,
            format!(r#"{{"v":{value},"id":{id}}}"#)
        );
    }
    assert_eq!(row(&database.guard(table()).await, 1).await, r#"{"id":1}"#);
}
