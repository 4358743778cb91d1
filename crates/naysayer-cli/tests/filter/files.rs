//! `build`, `add` and `merge`.

use std::fs;

use crate::{Folder, LAYOUTS, keys};

#[test]
fn a_count_is_optional_from_a_file_or_a_pipe_in_every_layout() {
    let folder = Folder::new();
    folder.write("keys", keys(0..2_000));
    for layout in LAYOUTS {
        folder.ok(
            &format!("build keys -o counted -n 2000 --layout {layout}"),
            "",
        );
        folder.ok(&format!("build keys -o file --layout {layout}"), "");
        let piped = folder.run(&format!("build - -o - --layout {layout}"), keys(0..2_000));
        assert_eq!(folder.read("file"), folder.read("counted"));
        assert_eq!(piped.stdout, folder.read("counted"));
        assert_eq!(
            folder.ok(&format!("check file keys --layout {layout}"), ""),
            keys(0..2_000)
        );
    }
}

#[test]
fn more_keys_than_the_spool_keeps_in_memory_are_all_kept() {
    let folder = Folder::new();
    folder.write("keys", keys(0..1_100_000));
    folder.ok("build keys -o f", "");
    assert_eq!(folder.json("info f")["capacity"], 1_100_000);
    assert_eq!(folder.ok("check f keys -c", ""), "1100000\n");
}

#[test]
fn go_files_need_their_layout_named() {
    let folder = Folder::new();
    for (layout, other) in [(LAYOUTS[2], LAYOUTS[3]), (LAYOUTS[3], LAYOUTS[2])] {
        folder.ok(&format!("build -o f --layout {layout}"), keys(0..1_000));
        let found = folder.ok(
            &format!("check f -c --layout {layout}"),
            keys(1_000..101_000),
        );
        assert_eq!(found, "1005\n", "as Go counts");
        folder.refuses("check f", "needs --layout");
        folder.refuses(
            &format!("check f --layout {other}"),
            &format!("is {layout}, not {other}"),
        );
    }
}

#[test]
fn parts_merged_or_added_equal_one_build() {
    let folder = Folder::new();
    for layout in LAYOUTS {
        let seed = if layout == "blocked" { " --seed 5" } else { "" };
        let ok =
            |arguments: &str, input| folder.ok(&format!("{arguments} --layout {layout}"), input);
        ok(&format!("build -o whole -p 0.002{seed}"), keys(0..4_000));
        for part in 0..4 {
            ok(
                &format!("build -o part{part} --like whole"),
                keys(part * 1_000..(part + 1) * 1_000),
            );
        }
        ok("merge part0 part1 part2 part3 -o part3", String::new());
        ok("add part0", keys(1_000..4_000));
        assert_eq!(folder.read("part3"), folder.read("whole"));
        assert_eq!(folder.read("part0"), folder.read("whole"));
    }
}

#[test]
fn parts_of_another_seed_size_or_layout_are_not_merged() {
    let folder = Folder::new();
    folder.ok("build -o a -n 1000", "a\n");
    for (options, reason) in [
        ("-n 1000 --seed 1", "seed"),
        ("-n 2000", "bits"),
        ("--layout classic", "layout"),
    ] {
        folder.ok(&format!("build -o b {options}"), "b\n");
        folder.refuses("merge a b -o merged", &format!("differ in {reason}"));
    }
    assert!(!folder.path("merged").exists());
}

#[test]
fn overfilling_loses_no_key_and_warns_with_the_rate() {
    let folder = Folder::new();
    let built = folder.run("build -o f -n 5000", keys(0..10_000));
    assert!(
        built.stderr.contains("capacity of 5000") && built.stderr.contains("is now 0.1"),
        "{}",
        built.stderr
    );
    let added = folder.run("add f", keys(10_000..100_000));
    assert!(
        added.stderr.contains("is now 0.99") || added.stderr.contains("is now 1.0"),
        "{}",
        added.stderr
    );
    assert_eq!((built.code, added.code), (Some(0), Some(0)));
    assert_eq!(folder.ok("check f -c", keys(0..100_000)), "100000\n");
}

#[test]
fn writers_that_overlap_all_keep_their_keys() {
    let folder = Folder::new();
    folder.ok("build -o f -n 200000 -p 1e-6", "first\n");
    let mut writers: Vec<_> = (0..6).map(|_| folder.start("add f")).collect();
    // Each input overflows a pipe, so every writer has loaded the same file before any finishes.
    for (writer, part) in writers.iter_mut().zip(0..) {
        writer.send(&keys(part * 20_000..(part + 1) * 20_000));
    }
    std::thread::scope(|scope| {
        for writer in writers {
            scope.spawn(|| assert_eq!(writer.finish(), (Some(0), String::new())));
        }
    });
    assert_eq!(
        folder.ok("check f -c", keys(0..120_000) + "first"),
        "120001\n"
    );
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 1);
}

#[test]
fn an_add_overtaken_by_a_rebuild_fails_and_leaves_the_new_file() {
    let folder = Folder::new();
    folder.ok("build -o f -n 30000", "old\n");
    let mut add = folder.start("add f");
    add.send(&keys(0..20_000));
    folder.ok("build -o f", "new\n");
    let (code, stderr) = add.finish();
    assert!(
        code == Some(2) && stderr.contains("rebuilt meanwhile"),
        "{stderr}"
    );
    assert_eq!(folder.ok("check f", "old\nnew\n"), "new\n");
}

#[test]
fn a_failed_or_killed_write_leaves_the_old_file() {
    let folder = Folder::new();
    folder.ok("build -o f -n 30000", "old\n");
    let old = folder.read("f");
    let compressed = zstd::encode_all(keys(0..20_000).as_bytes(), 1).unwrap();
    for command in ["add f", "build -o f"] {
        assert_eq!(
            folder
                .run(command, &compressed[..compressed.len() - 9])
                .code,
            Some(2)
        );
        let mut running = folder.start(command);
        running.send(&keys(0..20_000));
        running.child.kill().unwrap();
        running.finish();
    }
    assert_eq!(folder.read("f"), old);
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_damaged_file_is_refused_by_every_command() {
    let folder = Folder::new();
    folder.ok("build -o good", keys(0..100));
    let good = folder.read("good");
    let mut flipped = good.clone();
    flipped[70] ^= 1;
    let cases = [
        (flipped, "bad: the filter is damaged"),
        (good[..100].to_vec(), "bad: the filter is cut short"),
        ([&good[..], b"\n"].concat(), "other data follows"),
        (keys(0..100).into(), "bad: not a Naysayer filter"),
    ];
    for (bytes, reason) in cases {
        folder.write("bad", &bytes);
        for command in [
            "check bad",
            "info bad",
            "add bad",
            "merge good bad -o out",
            "build --like bad -o out",
        ] {
            folder.refuses(command, reason);
        }
        assert_eq!(folder.read("bad"), bytes);
    }
}

#[test]
fn mistaken_paths_are_named_and_harm_nothing() {
    let folder = Folder::new();
    folder.write("keys", "a\n");
    folder.refuses("build keys -o keys", "keys holds the keys");
    folder.refuses("build keys -o missing/f", "cannot write missing/f");
    folder.refuses("build keys -o .", "cannot write .");
    folder.refuses("build missing -o f", "missing: ");
    folder.refuses("add missing", "missing: ");
    folder.refuses("check -", "cannot both be standard input");
    assert_eq!(folder.read("keys"), b"a\n");
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 1);
}

#[test]
#[cfg(unix)]
fn replacing_a_file_keeps_its_permissions_and_the_links_to_it() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::new();
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    folder.write("ordinary", "");
    folder.ok("build -o f -n 10", "a\n");
    assert_eq!(mode("f"), mode("ordinary"));

    fs::set_permissions(folder.path("f"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("f", folder.path("link")).unwrap();
    folder.ok("add link", "b\n");
    assert_eq!(mode("f"), 0o640);
    assert_eq!(folder.ok("check f", "a\nb\n"), "a\nb\n");
}
