//! The textbook layout, and files shared with Go.

use naysayer_filter::ClassicLayout::{AtomicBloom, BitsAndBlooms, Textbook};
use naysayer_filter::{ClassicFilter, ClassicLayout, ClassicPlan, Error, ReadError};

struct Vector {
    keys: u64,
    rate: f64,
    prefix: &'static str,
    /// Among the 100,000 keys that follow, as Go counted them.
    false_positives: usize,
    files: [(ClassicLayout, &'static [u8]); 2],
}

/// Written by the Go libraries, with `NewWithEstimates` and `WriteTo`.
const VECTORS: [Vector; 2] = [
    Vector {
        keys: 1_000,
        rate: 0.01,
        prefix: "key-",
        false_positives: 1_005,
        files: [
            (
                BitsAndBlooms,
                include_bytes!("golden/bits-and-blooms-small.bin"),
            ),
            (AtomicBloom, include_bytes!("golden/atomic-bloom-small.bin")),
        ],
    },
    Vector {
        keys: 5_000,
        rate: 0.001,
        prefix: "did:plc:ünïcode-and-longer-than-sixteen-bytes/",
        false_positives: 111,
        files: [
            (
                BitsAndBlooms,
                include_bytes!("golden/bits-and-blooms-long-keys.bin"),
            ),
            (
                AtomicBloom,
                include_bytes!("golden/atomic-bloom-long-keys.bin"),
            ),
        ],
    },
];

fn empty(layout: ClassicLayout, keys: u64, rate: f64) -> ClassicFilter {
    ClassicFilter::from_plan(ClassicPlan::new(layout, keys, rate).unwrap()).unwrap()
}

fn stored(filter: &ClassicFilter) -> Vec<u8> {
    let mut bytes = Vec::new();
    filter.write_to(&mut bytes).unwrap();
    bytes
}

#[test]
fn we_write_what_go_writes_and_answer_as_go_answers() {
    for vector in VECTORS {
        let key = |id| format!("{}{id}", vector.prefix);
        for (layout, file) in vector.files {
            let built = empty(layout, vector.keys, vector.rate);
            (0..vector.keys).for_each(|id| _ = built.insert(&key(id)));
            assert_eq!(stored(&built), file);

            let read = ClassicFilter::read_from(file, layout).unwrap();
            assert_eq!(stored(&read), file);
            let found = (0..vector.keys + 100_000).filter(|&id| read.contains(&key(id)));
            assert_eq!(found.count(), vector.keys as usize + vector.false_positives);
        }
    }
}

#[test]
fn reading_one_go_format_as_the_other_is_an_error() {
    for Vector {
        files: [first, second],
        ..
    } in VECTORS
    {
        for (layout, file) in [(first.0, second.1), (second.0, first.1)] {
            let outcome = ClassicFilter::read_within(file, layout, file.len() as u64);
            assert!(
                matches!(outcome, Err(ReadError::WrongLayout { .. })),
                "{outcome:?}"
            );
        }
    }
}

#[test]
fn a_go_file_that_is_cut_or_padded_is_an_error() {
    for (layout, file) in VECTORS[0].files {
        assert!((0..file.len()).all(|cut| ClassicFilter::read_from(&file[..cut], layout).is_err()));
        assert!(ClassicFilter::read_from(&[file, b"\n"].concat()[..], layout).is_err());
    }
}

#[test]
fn the_textbook_layout_sets_the_textbook_bits() {
    // From Python, whose integers do not wrap: (h1 + i * h2) % 9586.
    let mut expected = [3681, 6252, 8823, 1808, 4379, 6950, 9521];
    expected.sort_unstable();
    let filter = ClassicFilter::new(1_000, 0.01).unwrap();
    assert!(filter.insert("alice") && !filter.insert("alice"));
    let bits = &stored(&filter)[64..];
    let set: Vec<usize> = (0..9_586)
        .filter(|bit| bits[bit / 8] >> (bit % 8) & 1 == 1)
        .collect();
    assert_eq!(set, expected);
}

#[test]
fn the_textbook_rounds_hashes_to_nearest_and_go_rounds_up() {
    let size = |layout, keys, rate| {
        let plan = ClassicPlan::new(layout, keys, rate).unwrap();
        (plan.bits(), plan.hashes())
    };
    assert_eq!(size(Textbook, 1_000, 0.1), (4_793, 3));
    assert_eq!(size(BitsAndBlooms, 1_000, 0.1), (4_793, 4));
    assert_eq!(size(Textbook, 3, 0.99), (1, 1));
}

#[test]
fn any_size_can_be_chosen_and_behaves_as_the_formula_says() {
    let plan = ClassicPlan::with_size(Textbook, 50_001, 2).unwrap();
    let filter = ClassicFilter::from_plan(plan).unwrap();
    (0..10_000_u32).for_each(|id| _ = filter.insert(&id.to_le_bytes()));
    let found = (10_000..50_000_u32).filter(|id| filter.contains(&id.to_le_bytes()));
    let measured = found.count() as f64 / 40_000.0;
    for rate in [plan.expected_rate(10_000), filter.estimated_rate()] {
        assert!((measured / rate - 1.0).abs() < 0.05, "{measured} {rate}");
    }
    assert!(filter.estimated_len().abs_diff(10_000) < 200);
    assert_eq!(
        ClassicFilter::read_from(&stored(&filter)[..], Textbook)
            .unwrap()
            .plan(),
        plan
    );

    for size in [(0, 1), (1, 0), (1, 2_049)] {
        assert!(matches!(
            ClassicPlan::with_size(Textbook, size.0, size.1),
            Err(Error::InvalidSize { bits, hashes, .. }) if (bits, hashes) == size
        ));
    }
    assert!(matches!(
        ClassicFilter::new(10_u64.pow(18), 0.01),
        Err(Error::TooLarge { .. })
    ));
}

#[test]
fn only_filters_that_hash_alike_are_merged() {
    let (ours, theirs) = (
        empty(BitsAndBlooms, 100, 0.01),
        empty(AtomicBloom, 100, 0.01),
    );
    theirs.insert("alice");
    ours.union(&theirs).unwrap();
    assert!(ours.contains("alice"));
    for other in [empty(Textbook, 100, 0.01), empty(BitsAndBlooms, 101, 0.01)] {
        assert!(matches!(ours.union(&other), Err(Error::Mismatch { .. })));
    }
}
