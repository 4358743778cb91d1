//! No bytes make a filter reader panic or allocate wildly, and a filter that is accepted works.

#![no_main]

#[path = "../../crates/naysayer-filter/tests/readers/mod.rs"]
mod readers;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    readers::accepted_by_any(bytes);
    let mut repaired = bytes.to_vec();
    readers::repair_checksums(&mut repaired);
    readers::accepted_by_any(&repaired);
});
