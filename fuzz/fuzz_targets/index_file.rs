//! No bytes in an index file make a search or a build panic or allocate wildly.

#![no_main]

#[path = "../../crates/naysayer-index/tests/index/hostile.rs"]
mod hostile;

use std::sync::LazyLock;

use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("users.csv"), hostile::GOLDEN_TABLE).unwrap();
    folder
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut repaired = bytes.to_vec();
    hostile::repair_checksums(&mut repaired);
    hostile::is_accepted(&FOLDER.path().join("users.csv"), &repaired);
});
