//! What an index costs, and what it saves.

use naysayer_index::Settings;

use crate::Site;

fn ids(rows: u32, distinct: u32) -> Site {
    let rows = (0..rows).map(|row| format!("{}\n", row % distinct));
    Site::new(
        "ids.csv",
        "id",
        "id\n".to_owned() + &rows.collect::<String>(),
    )
}

#[test]
fn a_million_unique_values_at_the_defaults() {
    let site = ids(1_000_000, u32::MAX);
    let built = site.index.build(&Settings::default(), drop).unwrap();
    assert_eq!(built.granules, 123);
    let bits = built.index_bytes as f64 * 8.0 / 1e6;
    assert!(bits <= 8.5, "{bits} bits a value");

    // The filters aim at 2.45%, so it takes this many searches to tell that from 2.5%.
    let (searches, mut in_vain) = (4000, 0);
    let stored = std::fs::read(site.index.path()).unwrap();
    let mut entries = crate::entries(&stored);
    for granule in 0..123 {
        entries = &entries[crate::hostile::FIELD_BYTES..];
        let filter = naysayer_filter::Filter::read_from(&mut entries).unwrap();
        let elsewhere = (0..searches)
            .map(|search| search * 250)
            .filter(|id| id / 8192 != granule);
        in_vain += elsewhere
            .filter(|id| filter.contains(&id.to_string()))
            .count();
    }
    let share = in_vain as f64 / f64::from(searches * 122);
    assert!((0.02..=0.025).contains(&share), "{share}");

    let (rows, found) = site.search(&["500000"]).unwrap();
    assert_eq!(rows, "500000\n");
    assert_eq!(found.granules_read, 1 + found.granules_in_vain);
    assert!(found.searched_bytes < found.file_bytes / 10, "{found:?}");
}

#[test]
fn filters_are_sized_for_distinct_values() {
    let built = ids(40_000, 20)
        .index
        .build(&Settings::default(), drop)
        .unwrap();
    assert!(built.index_bytes < 2000, "{built:?}");
}
