//! Files that change after, or during, a build.

use std::fs::{self, File};
use std::thread;
use std::time::SystemTime;

use naysayer_index::{Error, Index};

use crate::{Site, settings, users};

#[test]
fn appended_rows_are_found_and_then_indexed() {
    let site = Site::of_users();
    site.append(users(100..125));
    let (rows, found) = site.search(&["user3", "user124"]).unwrap();
    assert_eq!(rows, "3,user3\n124,user124\n");
    assert_eq!(found.unindexed_bytes, users(100..125).len() as u64);
    assert_eq!(
        found.verified_bytes + found.unindexed_bytes,
        found.file_bytes
    );

    let built = site.build(10);
    assert_eq!(
        (built.counts.rows, built.granules, built.granules_kept),
        (125, 13, 10)
    );
    assert_eq!(built.started_again, None);
    let (rows, found) = site.search(&["user124"]).unwrap();
    assert_eq!(rows, "124,user124\n");
    assert_eq!((found.verified_bytes, found.unindexed_bytes), (0, 0));
    assert_eq!(found.searched_bytes, users(120..125).len() as u64);
}

#[test]
fn a_last_row_without_a_line_end_may_grow() {
    let site = Site::new("a.csv", "name", "id,name\n1,bob\n2,al");
    site.build(2);
    assert_eq!(site.find("al"), "2,al\n");
    site.append("ice\n");
    assert_eq!(
        (site.find("al"), site.find("alice")),
        ("".into(), "2,alice\n".into())
    );
    assert_eq!(site.build(2).granules_kept, 0);
    assert_eq!(site.find("alice"), "2,alice\n");
}

#[test]
fn a_half_written_line_is_reported_until_it_is_whole() {
    let site = Site::new("a.csv", "name", "id,name\n1,bob\n2,\"al");
    assert!(
        site.build(10)
            .unfinished
            .unwrap()
            .to_string()
            .starts_with("line 3")
    );
    let (rows, found) = site.search(&["bob"]).unwrap();
    assert_eq!(
        (rows.as_str(), found.unfinished.is_some()),
        ("1,bob\n", true)
    );

    // Past a line break, an open quote could as well be a stray one that swallows the other rows.
    site.append("\nice");
    site.refuses("bob", "line 3: a field opens with a quote");
    site.append("\"\n");
    assert_eq!(site.find("al\nice"), "2,\"al\nice\"\n");
}

#[test]
fn a_header_may_be_indexed_before_it_is_whole() {
    let site = Site::new("a.csv", "id", "id,na");
    assert_eq!(site.build(10).granules, 0);
    site.append("me,age\n1,bob,30\n");
    assert_eq!(site.find("1"), "1,bob,30\n");
}

#[test]
fn a_bad_appended_row_is_named_by_its_line() {
    let site = Site::of_users();
    site.append("100\n");
    site.refuses("user1", "line 102: 1 field, where the table has 2");
}

#[test]
fn an_edit_is_noticed_though_it_keeps_size_and_time() {
    let site = Site::of_users();
    let modified = fs::metadata(&site.file).unwrap().modified().unwrap();
    site.edit("user55", "hidden");
    let file = File::options().write(true).open(&site.file).unwrap();
    file.set_modified(modified).unwrap();
    if cfg!(unix) {
        site.refuses("hidden", "rewritten");
    }
    let built = site.build(10);
    assert!(built.started_again.unwrap().contains("rewritten"));
    assert_eq!(site.find("hidden"), "55,hidden\n");
}

#[test]
fn an_edit_does_not_hide_behind_an_append() {
    let site = Site::of_users();
    site.edit("user55", "hidden");
    site.append(users(100..101));
    site.refuses("hidden", "rewritten");
    assert_eq!(site.build(10).granules_kept, 0);
}

#[test]
fn an_edit_during_the_build_is_noticed() {
    let site = Site::new("a.csv", "name", format!("id,name\n{}", users(0..100)));
    let mut edit = Some(|| site.edit("user3\n", "other\n"));
    let after_a_granule = |_| edit.take().map_or((), |edit| edit());
    site.index.build(&settings(10), after_a_granule).unwrap();
    site.refuses("other", "rewritten");
}

#[test]
fn truncation_during_the_build_fails_it() {
    let site = Site::new("a.csv", "name", format!("id,name\n{}", users(0..20_000)));
    let file = File::options().write(true).open(&site.file).unwrap();
    let outcome = site
        .index
        .build(&settings(1000), |_| file.set_len(200_000).unwrap());
    assert!(matches!(outcome, Err(Error::Shrank)), "{outcome:?}");
    assert_eq!(fs::read_dir(&site.folder).unwrap().count(), 1);
}

#[test]
fn truncation_and_replacement_are_noticed() {
    let site = Site::of_users();
    site.edit("99,user99\n", "");
    site.refuses("user1", "truncated");
    let other = site.folder.path().join("other");
    fs::write(&other, format!("id,name\n{}", users(100..300))).unwrap();
    fs::rename(other, &site.file).unwrap();
    site.refuses("user100", "replaced");
}

#[test]
fn a_touched_or_copied_file_keeps_its_index() {
    let site = Site::of_users();
    let copy = Site::new("users.csv", "name", fs::read(&site.file).unwrap());
    fs::copy(site.index.path(), copy.index.path()).unwrap();
    let file = File::options().write(true).open(&site.file).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    for site in [site, copy] {
        let (rows, found) = site.search(&["user7"]).unwrap();
        assert_eq!(
            (rows.as_str(), found.verified_bytes),
            ("7,user7\n", found.file_bytes)
        );
        assert_eq!(site.build(10).granules_kept, 10);
        assert_eq!(site.search(&["user7"]).unwrap().1.verified_bytes, 0);
    }
}

#[test]
fn append_only_verifies_just_the_ends_of_a_file_that_grew() {
    let grown = |edited: &str| {
        let mut site = Site::of_users();
        site.index = site.index.append_only(true);
        site.edit(edited, "hidden");
        site.append(users(100..101));
        site
    };
    grown("user99").refuses("user100", "rewritten");
    grown("0,user0").refuses("user100", "rewritten");

    let site = grown("user55");
    let (rows, found) = site.search(&["user100", "hidden"]).unwrap();
    assert_eq!(rows, "100,user100\n", "this is what the promise gives up");
    assert!(found.verified_bytes < found.file_bytes / 4);
    site.refuses("user54", "rewritten");
}

#[test]
fn append_only_does_not_cover_a_file_that_did_not_grow_or_is_another() {
    let mut site = Site::of_users();
    site.index = site.index.append_only(true);
    site.edit("user55", "hidden");
    site.refuses("hidden", "rewritten");
    if cfg!(unix) {
        site.append(users(100..101));
        let other = site.folder.path().join("other");
        fs::copy(&site.file, &other).unwrap();
        fs::rename(other, &site.file).unwrap();
        site.refuses("hidden", "replaced");
    }
}

#[test]
fn other_settings_start_again() {
    let site = Site::of_users();
    let mut settings = settings(10);
    settings.rate = 1.0 / 3e5;
    let built = site.index.build(&settings, drop).unwrap();
    assert!(built.started_again.unwrap().contains("other settings"));
    assert_eq!(site.index.build(&settings, drop).unwrap().granules_kept, 10);
}

#[test]
fn each_column_has_an_index_of_its_own() {
    let names = ["id", "ID", "a/b", "ab", "../é", &"long".repeat(100)];
    let site = Site::new(
        "a.csv",
        "id",
        format!("{}\nv0,v1,v2,v3,v4,v5\n", names.join(",")),
    );
    let indexes = names.map(|name| Index::new(&site.file, name.parse().unwrap()));
    for index in &indexes {
        index.build(&settings(10), drop).unwrap();
    }
    for (column, index) in indexes.iter().enumerate() {
        for value in 0..names.len() {
            let found = index.find(&[format!("v{value}")], Vec::new()).unwrap();
            assert_eq!(found.matches, u64::from(value == column));
        }
    }
    assert_eq!(fs::read_dir(&site.folder).unwrap().count(), 1 + names.len());
    fs::copy(indexes[1].path(), site.index.path()).unwrap();
    site.refuses("v0", "no index of this column");
}

#[test]
fn an_older_build_may_finish_last() {
    let site = Site::of_users();
    let mut overtake = Some(|| {
        site.append(users(100..150));
        site.build(10);
    });
    let after_a_granule = |_| overtake.take().map_or((), |overtake| overtake());
    site.index.build(&settings(7), after_a_granule).unwrap();
    assert_eq!(site.find("user149"), "149,user149\n");
}

#[test]
fn builds_and_searches_may_run_at_once() {
    let site = &Site::of_users();
    thread::scope(|scope| {
        for granule_rows in [3, 7, 7] {
            scope.spawn(move || {
                for _ in 0..10 {
                    site.build(granule_rows);
                    assert_eq!(site.find("user42"), "42,user42\n");
                }
            });
        }
    });
    assert_eq!(fs::read_dir(&site.folder).unwrap().count(), 2);
}
