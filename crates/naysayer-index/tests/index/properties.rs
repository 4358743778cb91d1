//! A search gives what a full scan would. The scan here is the generator's own list of its rows,
//! so it shares no code with the index.

use std::fs;

use fastrand::Rng;

use crate::{Site, entries, settings};

const PIECES: [&str; 16] = [
    "a", "b", "7", "42", "é", "🦀", " ", ",", ";", "\t", "\"", "\n", "\r\n", "\\", "/", "\\u0061",
];

struct Row {
    value: Option<String>,
    text: String,
    end: usize,
}

struct Sample {
    name: &'static str,
    text: String,
    rows: Vec<Row>,
    values: Vec<String>,
}

impl Sample {
    fn new(rng: &mut Rng) -> Self {
        let word = |rng: &mut Rng| -> String {
            (0..rng.usize(..4))
                .map(|_| PIECES[rng.usize(..PIECES.len())])
                .collect()
        };
        let values: Vec<_> = (0..40).map(|_| word(rng)).collect();
        let (name, separator) = [
            ("a.csv", ","),
            ("a.csv", ";"),
            ("a.tsv", "\t"),
            ("a.jsonl", ""),
        ][rng.usize(..4)];
        let is_json = separator.is_empty();
        let line_end = ["\n", "\r\n", "\r"][rng.usize(..if is_json { 2 } else { 3 })];
        let key_is_last = rng.bool();
        let join = |key: String, other: String| match key_is_last {
            true => format!("{other}{separator}{key}{line_end}"),
            false => format!("{key}{separator}{other}{line_end}"),
        };

        let mut text = String::from(["", "\u{feff}"][rng.usize(..2)]);
        if !is_json {
            text += &join("key".into(), "note".into());
        }
        let mut rows = Vec::new();
        for number in 0..rng.usize(3..80) {
            let value = values[rng.usize(..values.len())].clone();
            let note = format!("{number}{}", values[rng.usize(..values.len())]);
            let (value, row) = if is_json {
                let value = (number == 0 || rng.u8(..10) > 0).then_some(value);
                let key = value
                    .as_ref()
                    .map_or("null".into(), |value| json(rng, value));
                let note = serde_json::to_string(&note).unwrap();
                (
                    value,
                    format!("{{\"note\":{note},\"key\":{key}}}{line_end}"),
                )
            } else {
                let row = join(field(rng, &value, separator), field(rng, &note, separator));
                (Some(value), row)
            };
            text += &row;
            rows.push(Row {
                value,
                text: row,
                end: text.len(),
            });
            if rng.u8(..10) == 0 {
                text += line_end;
            }
        }
        Self {
            name,
            text,
            rows,
            values,
        }
    }

    /// Compares searches for one, a few and many values with the first `rows` rows.
    #[track_caller]
    fn check(&self, site: &Site, rows: usize, rng: &mut Rng) {
        for count in [1, 1, 1, 3, 35] {
            let wanted = rng.choose_multiple(self.values.iter().map(String::as_str), count);
            let expected: String = (self.rows[..rows].iter())
                .filter(|row| {
                    row.value
                        .as_deref()
                        .is_some_and(|value| wanted.contains(&value))
                })
                .map(|row| row.text.as_str())
                .collect();
            let (found, _) = site.search(&wanted).unwrap();
            assert_eq!(found, expected, "{wanted:?} in {:?}", self.text);
        }
    }
}

fn field(rng: &mut Rng, value: &str, separator: &str) -> String {
    let must_quote =
        value.contains(separator) || value.contains(['\r', '\n']) || value.starts_with('"');
    match must_quote || rng.bool() {
        true => format!("\"{}\"", value.replace('"', "\"\"")),
        false => value.to_owned(),
    }
}

/// Any of a value's spellings.
fn json(rng: &mut Rng, value: &str) -> String {
    if value.parse::<u32>().is_ok() && rng.bool() {
        return value.to_owned();
    }
    let spell = |letter: char| match (letter, rng.u8(..4)) {
        (_, case @ 0..2) => (letter.encode_utf16(&mut [0; 2]).iter())
            .map(|unit| match case {
                0 => format!("\\u{unit:04x}"),
                _ => format!("\\u{unit:04X}"),
            })
            .collect(),
        ('/', 2) => "\\/".to_owned(),
        _ => {
            let quoted = serde_json::to_string(&letter).unwrap();
            quoted[1..quoted.len() - 1].to_owned()
        }
    };
    format!("\"{}\"", value.chars().map(spell).collect::<String>())
}

#[test]
fn a_search_equals_a_full_scan() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let sample = Sample::new(rng);
        let site = Site::new(sample.name, "key", &sample.text);
        let mut settings = settings(rng.u64(1..20));
        settings.rate = [1e-6, 0.025, 0.6][rng.usize(..3)];
        let built = site.index.build(&settings, drop).unwrap();
        assert_eq!(built.counts.rows, sample.rows.len() as u64);
        assert_eq!(
            built.granules,
            built.counts.rows.div_ceil(settings.granule_rows)
        );
        sample.check(&site, sample.rows.len(), rng);
    }
}

#[test]
fn a_file_may_be_indexed_at_any_byte_of_its_growth() {
    let mut builds_in_mid_row = 0;
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let sample = Sample::new(rng);
        let text = sample.text.as_bytes();
        let granule_rows = rng.u64(1..6);
        let mut written = sample.rows[1].end;
        let mut site = Site::new(sample.name, "key", &text[..written]);
        site.index = site.index.append_only(rng.bool());
        site.build(granule_rows);

        let mut stops = rng.choose_multiple(2..sample.rows.len(), 3);
        stops.sort_unstable();
        for stop in stops {
            let end = sample.rows[stop].end;
            let cut = end - rng.usize(..sample.rows[stop].text.len());
            site.append(&text[written..cut]);
            match site.index.build(&settings(granule_rows), drop) {
                Ok(_) => builds_in_mid_row += usize::from(cut < end),
                Err(error) => {
                    let begun = &text[end - sample.rows[stop].text.len()..cut];
                    let spans_lines = begun.contains(&b'\n') || begun.contains(&b'\r');
                    assert!(spans_lines, "seed {seed}: {error}");
                }
            }
            site.append(&text[cut..end]);
            written = end;
            sample.check(&site, stop + 1, rng);
        }

        site.build(granule_rows);
        let fresh = Site::new(sample.name, "key", &text[..written]);
        fresh.build(granule_rows);
        let [extended, fresh] = [site, fresh].map(|site| fs::read(site.index.path()).unwrap());
        assert_eq!(entries(&extended), entries(&fresh), "seed {seed}");
    }
    assert!(builds_in_mid_row > 100, "{builds_in_mid_row}");
}

#[test]
fn no_changed_byte_goes_unnoticed() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..20 {
        let sample = Sample::new(rng);
        let site = Site::new(sample.name, "key", &sample.text);
        site.build(rng.u64(1..10));
        for _ in 0..20 {
            let mut text = sample.text.clone().into_bytes();
            text[rng.usize(..sample.rows.last().unwrap().end)] ^= rng.u8(1..);
            text.extend(sample.rows[0].text.repeat(rng.usize(..2)).bytes());
            fs::write(&site.file, text).unwrap();
            site.refuses("absent", "rewritten");
        }
    }
}

#[test]
fn a_value_is_seen_wherever_it_straddles_two_reads() {
    let rows = [r#"{"key":"needle"}"#, r#"{"key":"needl\u0065"}"#];
    for row in rows {
        for before in (128 << 10) - row.len()..128 << 10 {
            let site = Site::new("a.jsonl", "key", format!("{}{row}\n", " ".repeat(before)));
            site.build(10);
            assert_eq!(site.find("needle").trim(), row);
        }
    }
}

#[test]
fn matches_among_many_false_positives_all_come_in_order() {
    let mut rng = Rng::with_seed(7);
    let row = |id: u32| format!("{id},user{}\n", rng.u32(..1000));
    let rows = Vec::from_iter((0..200_000).map(row));
    let site = Site::new("users.csv", "name", format!("id,name\n{}", rows.concat()));
    let mut settings = settings(200);
    settings.rate = 0.3;
    site.index.build(&settings, drop).unwrap();

    let (text, found) = site.search(&["user777"]).unwrap();
    let matches = rows.into_iter().filter(|row| row.ends_with(",user777\n"));
    assert_eq!(text, String::from_iter(matches));
    // Either kind alone is more than the threads share at a time.
    assert!(
        found.granules_in_vain > 128 && found.granules_read - found.granules_in_vain > 128,
        "{found:?}"
    );
}
