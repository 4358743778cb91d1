//! `size`, `info`, and the numbers that commands take.

use serde_json::json;

use crate::{Folder, keys};

#[test]
fn size_shows_the_classic_figures_beside_ours() {
    let folder = Folder::new();
    let size = folder.json("size -n 1000 -p 0.01");
    assert_eq!(
        [&size["bits"], &size["hashes"], &size["bytes"]],
        [10_240, 6, 1_280]
    );
    assert_eq!([&size["classic_bits"], &size["classic_hashes"]], [9_586, 7]);
    assert!(size["expected_rate"].as_f64().unwrap() <= 0.01);
    assert_eq!(folder.json("size -n 1000 --layout classic")["bits"], 9_586);

    let table = folder.ok("size -n 1000", "");
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|row| row.split_whitespace().take(3).collect())
        .collect();
    assert_eq!(
        rows,
        [
            ["layout", "bits", "hashes"],
            ["blocked", "10240", "6"],
            ["classic", "9586", "7"]
        ]
    );
    let csv = folder.ok("size -n 1000 --format csv", "");
    assert!(
        csv.starts_with("capacity,rate,layout,bits,hashes,"),
        "{csv}"
    );
    assert!(csv.contains("\n1000,0.01,blocked,10240,6,"), "{csv}");
}

#[test]
fn counts_and_rates_can_be_written_in_several_ways() {
    let folder = Folder::new();
    let plain = folder.json("size -n 1500000 -p 0.007");
    for spelling in [
        "-n 1_500_000 -p 7e-3",
        "-n 1.5e6 -p 0.7%",
        "-n 1.5M -p .007",
        "-n 1500k -p 0.007",
    ] {
        assert_eq!(folder.json(&format!("size {spelling}")), plain);
    }
}

#[test]
fn impossible_numbers_are_refused_and_write_nothing() {
    let folder = Folder::new();
    for command in ["size", "build -o f", "dedupe"] {
        for rate in ["0", "1", "2", "-1", "NaN", "100%"] {
            folder.refuses(&format!("{command} -n 10 -p {rate}"), "above 0 and below 1");
        }
        folder.refuses(
            &format!("{command} -n 0.01 -p 1000"),
            "the rate goes after -p",
        );
        folder.refuses(&format!("{command} -n 0"), "at least 1");
        folder.refuses(&format!("{command} -n 1e18"), "the filter would take");
        folder.refuses(&format!("{command} -n 1e9 -p 1e-15"), "hashed to 64 bits");
    }
    folder.refuses(
        "build -o f --layout classic --seed 1",
        "only the blocked layout has a seed",
    );
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 0);
}

#[test]
fn info_describes_what_was_built() {
    let folder = Folder::new();
    folder.ok("build -o f -n 20000 -p 0.001 --seed 7", keys(0..10_000));
    let (info, size) = (folder.json("info f"), folder.json("size -n 20000 -p 0.001"));
    for field in ["layout", "capacity", "rate", "bits", "hashes", "bytes"] {
        assert_eq!(info[field], size[field]);
    }
    assert_eq!(info["seed"], json!(7));
    assert!(info["estimated_keys"].as_u64().unwrap().abs_diff(10_000) < 100);
    assert!(info["estimated_rate"].as_f64().unwrap() < 0.0001);
    assert_eq!(folder.ok("info", folder.read("f")), folder.ok("info f", ""));
}
