//! `naysayer index`, run as a user runs it.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;

/// A temporary folder that holds `users.csv`. Arguments are split at spaces.
struct Folder(tempfile::TempDir);

impl Folder {
    fn with(text: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write(text);
        folder
    }

    fn write(&self, text: impl AsRef<[u8]>) {
        fs::write(self.0.path().join("users.csv"), text).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_naysayer"));
        command
            .arg("index")
            .args(arguments.split(' '))
            .current_dir(&self.0);
        command
    }

    /// Standard output and standard error.
    #[track_caller]
    fn exits(&self, code: i32, arguments: &str) -> (String, String) {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(code), "{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    fn says(&self, code: i32, arguments: &str, message: &str) {
        let (_, stderr) = self.exits(code, arguments);
        assert!(stderr.contains(message), "{stderr}");
    }
}

fn users(count: i32) -> String {
    let rows = (0..count).map(|id| format!("{},user{id},member\n", id - 5));
    "id,name,role\n".to_owned() + &rows.collect::<String>()
}

#[test]
fn builds_finds_and_explains() {
    let folder = Folder::with(users(1000));
    let (built, stderr) = folder.exits(
        0,
        "build users.csv --column id --granule 100 -p 1e-6 --format json",
    );
    let built: Value = serde_json::from_str(&built).unwrap();
    assert_eq!(
        (&built["rows"], &built["granules"]),
        (&1000.into(), &10.into())
    );
    assert_eq!(
        (built["index"].as_str(), &*stderr),
        (Some("users.csv.id.nsi"), "")
    );

    let found = folder.exits(0, "find users.csv --column id 500 -3 500");
    assert_eq!(
        found,
        ("-3,user2,member\n500,user505,member\n".into(), "".into())
    );
    assert_eq!(
        folder.exits(1, "find users.csv --column id 5000"),
        Default::default()
    );
    let explained = "Granules: 1/10\nRead in vain: 0\nBytes read: 1900 ";
    folder.says(0, "find users.csv --column id 500 --explain", explained);

    folder.write(users(1001));
    folder.says(
        0,
        "find users.csv --column id 995 --explain",
        "20 B not indexed yet",
    );
}

#[test]
fn errors_say_what_to_do() {
    let folder = Folder::with(users(10));
    let (build, find) = (
        "build users.csv --column name",
        "find users.csv --column name user1",
    );
    folder.says(
        2,
        find,
        "build one with: naysayer index build \"users.csv\" --column \"name\"",
    );
    folder.exits(0, build);
    folder.write(users(10).replace("user1", "other"));
    folder.says(
        2,
        find,
        "users.csv: it was rewritten or replaced since it was indexed; rebuild",
    );
    folder.says(0, build, "started again");

    folder.says(2, &format!("{build} --granule 0"), "from 1 to");
    folder.says(2, &format!("{build} -p 2"), "rate");
    folder.says(2, "build - --column name", "not a regular file");
    folder.says(2, "build absent.csv --column name", "absent.csv: ");
    folder.says(
        2,
        "find users.csv --column role member",
        "no index of this column",
    );
    folder.write(zstd::encode_all(users(10).as_bytes(), 1).unwrap());
    folder.says(2, "build users.csv --column role", "compressed (zstd)");
    folder.says(
        2,
        "find users.csv --column role member",
        "compressed (zstd)",
    );
}

#[test]
fn whatever_could_hide_a_row_is_told() {
    let folder = Folder::with(b"id,name\n1,Jos\xe9\n2, bob\n3\n4,7.0\n5");
    folder.says(2, "build users.csv --column name", "line 4: 1 field");
    folder.says(
        0,
        "build users.csv --column name --skip-bad-rows",
        "bad rows are left out (1 ",
    );
    for warning in ["bad rows", "last line", "spaces", "not UTF-8"] {
        folder.says(1, "find users.csv --column name José", warning);
    }
    folder.says(1, "find users.csv --column name 7", "only with their .0");
}

#[test]
fn a_search_reads_the_table_as_the_build_was_told_to() {
    let folder = Folder::with("\"a:b\nc:\"d\n");
    folder.exits(
        0,
        "build users.csv --column 2 --separator : --no-header --no-quotes",
    );
    assert_eq!(folder.exits(0, "find users.csv --column 2 b").0, "\"a:b\n");
}

#[test]
fn a_reader_that_has_seen_enough_is_no_failure() {
    let folder = Folder::with(users(10_000));
    folder.exits(0, "build users.csv --column role");
    let mut command = folder.command("find users.csv --column role member");
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
