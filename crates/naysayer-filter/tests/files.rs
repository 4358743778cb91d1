//! Stored filters: golden files, streams and damage.

mod readers;

use std::io::{self, Read};

use naysayer_filter::{ClassicFilter, ClassicLayout, Filter, GrowingFilter, ReadError};

/// Capacity, rate and file. Between them they have every number of groups, and every weight.
const BLOCKED: [(u64, f64, &[u8]); 5] = [
    (300, 0.3, include_bytes!("golden/blocked-v1-1x2x1.bin")),
    (300, 0.01, include_bytes!("golden/blocked-v1-1x2x3.bin")),
    (300, 0.001, include_bytes!("golden/blocked-v1-1x4x2.bin")),
    (16, 1e-6, include_bytes!("golden/blocked-v1-1x8x3.bin")),
    (300, 1e-9, include_bytes!("golden/blocked-v1-4x2x3.bin")),
];
const CLASSIC: &[u8] = include_bytes!("golden/classic-v1.bin");
const GROWING: &[u8] = include_bytes!("golden/growing-v1.bin");
const SEED: u64 = 0x0123_4567_89ab_cdef;

fn own_files() -> impl Iterator<Item = &'static [u8]> {
    BLOCKED
        .iter()
        .map(|golden| golden.2)
        .chain([CLASSIC, GROWING])
}

fn written(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    bytes
}

/// Strings of many lengths, integers and tuples, so that the golden files pin how each is hashed.
fn golden_filter(capacity: u64, rate: f64) -> Filter {
    let filter = Filter::builder()
        .capacity(capacity)
        .rate(rate)
        .seed(SEED)
        .build()
        .unwrap();
    for id in 0..capacity as i64 / 3 {
        filter.insert(&"key".repeat(id as usize));
        filter.insert(&(id - 3));
        filter.insert(&(id, "key"));
    }
    filter
}

#[test]
fn blocked_filters_match_their_golden_files() {
    for (capacity, rate, golden) in BLOCKED {
        let filter = golden_filter(capacity, rate);
        assert_eq!(written(|out| filter.write_to(out)), golden);
        assert_eq!(filter.stored_len(), golden.len() as u64);
        let read = Filter::read_from(golden).unwrap();
        assert_eq!((read.plan(), read.seed()), (filter.plan(), SEED));
        assert_eq!(read, filter);
    }
}

#[test]
fn a_classic_filter_matches_its_golden_file() {
    let filter = ClassicFilter::new(100, 0.01).unwrap();
    (0..100).for_each(|id| _ = filter.insert(&format!("key-{id}")));
    assert_eq!(written(|out| filter.write_to(out)), CLASSIC);
    let read = ClassicFilter::read_from(CLASSIC, ClassicLayout::Textbook).unwrap();
    assert_eq!(read.plan(), filter.plan());
    assert!((0..100).all(|id| read.contains(&format!("key-{id}"))));
}

#[test]
fn a_growing_filter_matches_its_golden_file_and_goes_on_growing() {
    let filter = GrowingFilter::with_seed(1_024, 0.3, SEED).unwrap();
    (0..1_500).for_each(|id| _ = filter.insert(&id).unwrap());
    assert_eq!(written(|out| filter.write_to(out)), GROWING);

    let read = GrowingFilter::read_from(GROWING).unwrap();
    assert!(read.estimated_len().abs_diff(filter.estimated_len()) < 20);
    (1_500..30_000).for_each(|id| _ = read.insert(&id).unwrap());
    assert!((0..30_000).all(|id| read.contains(&id)));
    assert!(read.estimated_rate() < 0.3);
}

struct OneByteAtATime<'a>(&'a [u8]);

impl Read for OneByteAtATime<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Read::take(&mut self.0, 1).read(buffer)
    }
}

#[test]
fn filters_in_a_stream_are_read_exactly() {
    let blocked = BLOCKED[1].2;
    let stream = [blocked, GROWING, CLASSIC, blocked, b"the rest"].concat();
    let mut reader = OneByteAtATime(&stream);
    let first = Filter::read_from(&mut reader).unwrap();
    GrowingFilter::read_from(&mut reader).unwrap();
    ClassicFilter::read_from(&mut reader, ClassicLayout::Textbook).unwrap();
    assert_eq!(Filter::read_within(&mut reader, 1 << 20).unwrap(), first);
    assert_eq!(reader.0, b"the rest");
}

#[test]
fn a_filter_on_huge_pages_survives_a_round_trip() {
    let mut filter = Filter::new(2_000_000, 0.01).unwrap();
    filter.extend(0..100_000);
    let bytes = written(|out| filter.write_to(out));
    assert_eq!(
        Filter::read_within(&bytes[..], filter.stored_len()).unwrap(),
        filter
    );
    let outcome = Filter::read_within(&bytes[..], filter.stored_len() - 1);
    assert!(matches!(outcome, Err(ReadError::Truncated)));
}

#[test]
fn every_cut_is_an_error() {
    for file in own_files() {
        assert!(readers::accepted_by_any(file));
        assert!((0..file.len()).all(|cut| !readers::accepted_by_any(&file[..cut])));
    }
}

#[test]
fn every_flipped_bit_is_an_error() {
    for file in own_files() {
        let mut damaged = file.to_vec();
        for bit in 0..file.len() * 8 {
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(!readers::accepted_by_any(&damaged), "bit {bit}");
            damaged[bit / 8] ^= 1 << (bit % 8);
        }
    }
}

#[test]
fn errors_name_the_cause() {
    let message = |bytes: &[u8]| Filter::read_from(bytes).unwrap_err().to_string();
    let changed = |at: usize| {
        let mut bytes = BLOCKED[1].2.to_vec();
        bytes[at] += 1;
        message(&bytes)
    };
    assert_eq!(message(b"alice\nbob\n"), "not a Naysayer filter");
    assert_eq!(message(&BLOCKED[1].2[..100]), "the filter is cut short");
    assert_eq!(
        message(CLASSIC),
        "the filter's layout is classic, not blocked"
    );
    assert_eq!(
        changed(8),
        "the filter has format version 2, and this release reads version 1"
    );
    assert_eq!(
        changed(100),
        "the filter is damaged: its checksum does not match"
    );
}

/// A quick relative of the fuzz target. Checksums are repaired, so that the changes reach the code
/// behind them.
#[test]
fn mutated_files_never_panic() {
    let mut files: Vec<&[u8]> = own_files().collect();
    files.push(include_bytes!("golden/bits-and-blooms-small.bin"));
    files.push(include_bytes!("golden/atomic-bloom-small.bin"));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut bytes = files[rng.usize(..files.len())].to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..128);
            match rng.u8(..3) {
                0 => bytes[at] = rng.u8(..),
                1 => bytes[at] = rng.u8(..10),
                _ => bytes[at / 8 * 8..][..8].fill([0, 0xff][rng.usize(..2)]),
            }
        }
        readers::repair_checksums(&mut bytes);
        accepted += usize::from(readers::accepted_by_any(&bytes));
    }
    assert!((2_000..18_000).contains(&accepted), "{accepted}");
}

#[test]
fn serde_carries_the_file_format() {
    let filter = golden_filter(300, 0.01);
    let json = serde_json::to_string(&filter).unwrap();
    assert_eq!(json, serde_json::to_string(BLOCKED[1].2).unwrap());
    assert_eq!(serde_json::from_str::<Filter>(&json).unwrap(), filter);
    assert!(serde_json::from_str::<Filter>(&json.replace(']', ",0]")).is_err());

    let json = serde_json::to_string(GROWING).unwrap();
    let growing: GrowingFilter = serde_json::from_str(&json).unwrap();
    assert_eq!(serde_json::to_string(&growing).unwrap(), json);
}
