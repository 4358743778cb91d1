//! Gives arbitrary bytes to every reader. The tests and the fuzz target share it.

use naysayer_filter::ClassicLayout::{AtomicBloom, BitsAndBlooms, Textbook};
use naysayer_filter::{ClassicFilter, Filter, GrowingFilter};
use xxhash_rust::xxh3::xxh3_64;

/// Whether any reader accepts `bytes`. A filter that is accepted must work.
pub(crate) fn accepted_by_any(bytes: &[u8]) -> bool {
    let classic = [Textbook, BitsAndBlooms, AtomicBloom].map(|layout| {
        let Ok(filter) = ClassicFilter::read_within(bytes, layout, bytes.len() as u64) else {
            return false;
        };
        filter.insert("key");
        assert!(filter.contains("key"));
        assert!((0.0..=1.0).contains(&filter.estimated_rate()));
        filter.estimated_len();
        true
    });
    blocked(bytes) | growing(bytes) | classic.contains(&true)
}

fn blocked(bytes: &[u8]) -> bool {
    let streamed = Filter::read_from(bytes).ok();
    assert_eq!(
        streamed,
        Filter::read_within(bytes, bytes.len() as u64).ok()
    );
    let Some(filter) = streamed else {
        return false;
    };
    let mut again = Vec::new();
    filter.write_to(&mut again).unwrap();
    assert!(bytes.starts_with(&again));

    filter.insert_batch(0..3);
    assert!((0..3).all(|key| filter.contains(&key)));
    let planned = filter.plan().expected_rate(filter.capacity());
    assert!(
        [planned, filter.estimated_rate()]
            .iter()
            .all(|rate| (0.0..=1.0).contains(rate))
    );
    filter.estimated_len();
    true
}

fn growing(bytes: &[u8]) -> bool {
    let Ok(filter) = GrowingFilter::read_from(bytes) else {
        return false;
    };
    let filter = filter.with_memory_limit(1 << 20);
    assert!((0..3).all(|key| filter.insert(&key).is_err() || filter.contains(&key)));
    true
}

/// Makes the checksums of a file in Naysayer's format right again.
pub(crate) fn repair_checksums(mut bytes: &mut [u8]) {
    let seal = |bytes: &mut [u8], at: usize| {
        let checksum = xxh3_64(&bytes[..at]);
        bytes[at..at + 8].copy_from_slice(&checksum.to_le_bytes());
    };
    while bytes.len() >= 64 && bytes.starts_with(b"NAYSAYBF") {
        seal(bytes, 56);
        let bits = u64::from_le_bytes(bytes.as_chunks().0[2]);
        let mut end = 64;
        if bits > 0 && bits.div_ceil(64) * 8 + 72 <= bytes.len() as u64 {
            end += bits.div_ceil(64) as usize * 8 + 8;
            seal(bytes, end - 8);
        }
        bytes = &mut bytes[end..];
    }
}
