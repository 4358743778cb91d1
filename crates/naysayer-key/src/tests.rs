use std::collections::HashMap;

use super::KeyType::*;
use super::*;

fn format(types: &[KeyType]) -> KeyFormat {
    KeyFormat::new(["a", "b", "c", "d"].into_iter().zip(types.iter().copied()))
}

fn canonical(types: &[KeyType], key: impl ToKey) -> Result<Vec<u8>, KeyError> {
    let mut bytes = Vec::new();
    format(types).encode(key, &mut bytes).map(|()| bytes)
}

#[test]
fn the_canonical_form_is_pinned() {
    assert_eq!(
        canonical(&[Text, Integer, CaselessText], ("Ab", -2, "Cd")).unwrap(),
        b"\x02\x00Ab\xfe\xff\xff\xff\xff\xff\xff\xffcd"
    );
}

#[test]
fn what_sql_calls_equal_is_the_same_bytes() {
    let seven = canonical(&[Integer], 7).unwrap();
    for spelling in ["7", "007", "+7", " 7 "] {
        assert_eq!(canonical(&[Integer], spelling).unwrap(), seven);
    }
    assert_eq!(canonical(&[Text], 7).unwrap(), b"7");
    assert_eq!(canonical(&[CaselessText], "ÉA").unwrap(), "Éa".as_bytes());
    assert_eq!(
        canonical(&[Uuid], "A0EEBC999C0B4EF8BB6D6BB9BD380A11").unwrap(),
        canonical(&[Uuid], "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11").unwrap()
    );
}

#[test]
fn a_refusal_names_its_cause() {
    let refusal = |types, key: &[u8]| canonical(types, Delimited(key)).unwrap_err().to_string();
    for not_integer in [&b""[..], b"1.5", b"x", b"9223372036854775808", b"\xff"] {
        assert_eq!(
            refusal(&[Integer], not_integer),
            "the part for the column a is not a 64-bit integer"
        );
    }
    assert!(refusal(&[Text], b"x|y").contains("too many parts"));
    assert!(refusal(&[Text, Text], b"x").contains("no part for the column b"));
    assert!(refusal(&[Text], br"x\y").contains("backslash"));
    assert!(refusal(&[Text], br"x\").contains("backslash"));
    assert!(refusal(&[CaselessText], b"x\0").contains("NUL"));
    assert!(refusal(&[Uuid], b"a0ee").contains("UUID"));
    assert!(canonical(&[Integer], u64::MAX).is_err());
}

#[test]
fn the_length_limit_is_on_the_whole_key() {
    let text = "x".repeat(MAX_KEY_BYTES);
    assert!(canonical(&[Text], &text).is_ok());
    assert_eq!(
        canonical(&[Text], text.clone() + "x"),
        Err(KeyError::TooLong)
    );
    assert_eq!(
        canonical(&[Text, Integer], (text, 1)),
        Err(KeyError::TooLong)
    );
}

#[test]
fn a_refused_key_leaves_the_batch_unchanged() {
    let mut keys = Keys::new(&format(&[Text, Integer]));
    keys.push(("x", "y")).unwrap_err();
    keys.push(("z", 1)).unwrap();
    assert_eq!(
        keys.iter().map(|key| key.to_string()).collect::<Vec<_>>(),
        ["z|1"]
    );
}

#[test]
fn random_keys_keep_their_boundaries_and_survive_the_text_form() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut seen = HashMap::new();
    for _ in 0..20_000 {
        let mut bytes = || -> Vec<u8> {
            let length = rng.usize(..4);
            (0..length)
                .map(|_| b"|\\\0\x01\xff"[rng.usize(..5)])
                .collect()
        };
        let parts = (bytes(), bytes(), rng.i64(-1..=1));
        let mut keys = Keys::new(&format(&[Blob, Text, Integer]));
        keys.push(&parts).unwrap();
        let text = keys.get(0).unwrap().to_delimited();
        keys.push(Delimited(&text)).unwrap();

        let key = keys.get(1).unwrap();
        let expected = [
            Part::Blob(&parts.0),
            Part::Text(&parts.1),
            Part::Integer(parts.2),
        ];
        assert!(key.parts().eq(expected));
        assert_eq!(
            *seen.entry(key.as_bytes().to_vec()).or_insert(parts.clone()),
            parts
        );
    }
}

#[test]
fn each_value_has_one_spelling() {
    for (kind, canonical_text, spellings) in [
        (PaddedText, " a\t", &[" a\t", " a\t   "][..]),
        (PaddedText, "", &["  "]),
        (Boolean, "true", &["t", "TRUE", " on ", "1"]),
        (Boolean, "false", &["f", "No", "0"]),
        (Date, "2024-02-29", &["2024-2-29", " 02024-02-29"]),
        (Date, "0001-02-29 BC", &["0001-2-29 BC"]),
        (Date, "-infinity", &["-Infinity"]),
        (Decimal, "7", &["+007", "7.", "7.000"]),
        (Decimal, "0", &["-0.0", ".0"]),
        (Decimal, "-0.5", &["-.50"]),
        (Decimal, "NaN", &["nan"]),
        (IpAddress, "10.0.0.1", &["10.0.0.1/32"]),
        (IpAddress, "2001:db8::1/64", &["2001:0DB8:0:0:0:0:0:1/64"]),
        (IpAddress, "::ffff:1.2.3.4", &["::FFFF:102:304/128"]),
    ] {
        for spelling in spellings.iter().chain([&canonical_text]) {
            assert_eq!(
                canonical(&[kind], spelling).unwrap(),
                canonical_text.as_bytes(),
                "{spelling}"
            );
        }
    }
    let typed = (true, u64::MAX, std::net::IpAddr::from([10, 0, 0, 1]));
    let types = [Boolean, Decimal, IpAddress];
    assert_eq!(
        canonical(&types, typed),
        canonical(&types, Delimited(b"t|18446744073709551615|10.0.0.1"))
    );
}

#[test]
fn what_a_database_would_refuse_or_guess_at_is_refused() {
    for (kind, spellings) in [
        (Boolean, &["", "2", "o"][..]),
        (
            Date,
            &[
                "01-02-03",
                "2023-02-29",
                "2024-13-01",
                "0000-01-01",
                "2024-01-01 10:00",
                "today",
            ],
        ),
        (Date, &["5874898-01-01", "4714-11-23 BC", "2024-+1-01"]),
        (Decimal, &["", ".", "-", "1e3", "1.2.3", "0x10", "--1"]),
        (
            IpAddress,
            &[
                "10.1/16",
                "10.0.0.1/33",
                "10.0.0.1/",
                "010.0.0.1",
                "::1/+1",
                "fe80::1%eth0",
            ],
        ),
    ] {
        for spelling in spellings {
            assert!(canonical(&[kind], spelling).is_err(), "{spelling}");
        }
    }
}

fn lower() -> Fold {
    let ascii = ('A'..='Z').map(|letter| (letter, letter.to_ascii_lowercase().to_string()));
    Fold::new(ascii.chain([
        ('É', "é".into()),
        ('\u{307}', String::new()),
        ('x', "x".into()),
    ]))
}

#[test]
fn a_folded_key_is_the_canonical_form_of_its_folded_parts() {
    let plain = format(&[Text, Integer, Text, Text]);
    let mut keys = Keys::new(&plain.clone().fold(0, lower()).fold(3, lower()));
    keys.push(("dropped", 0, "", "")).unwrap();
    keys.clear();
    keys.push(("ÉI\u{307}", 65, "Kept", b"A\xffB")).unwrap();
    let mut expected = Vec::new();
    plain
        .encode(("éi", 65, "Kept", b"a\xffb"), &mut expected)
        .unwrap();
    assert_eq!(keys.get(0).unwrap().folded(), expected);
    assert_eq!(keys.get(0).unwrap().bytes(0), Some("ÉI\u{307}".as_bytes()));
}

#[test]
fn text_of_any_length_is_lowered_alike_alone_and_in_a_batch() {
    let format = format(&[Text]).fold(0, lower());
    let check = |text: &str| {
        let forms = |key: Key<'_>| [key.as_bytes(), key.folded()].map(<[u8]>::to_vec);
        let expected = [text.to_owned(), text.to_lowercase()].map(String::into_bytes);
        let mut keys = Keys::new(&format);
        keys.push("Before").unwrap();
        keys.push(text).unwrap();
        keys.push(Delimited(text.as_bytes())).unwrap();
        assert_eq!(forms(keys.at(1)), expected);
        assert_eq!(forms(keys.at(2)), expected);
        assert_eq!(format.with_key(text, forms).unwrap(), expected);
    };
    for length in 0..70 {
        // The letters at each end of the alphabet, and their neighbours in ASCII.
        let text = String::from_iter("A@Z[a`z{\x7f".chars().cycle().take(length));
        check(&text);
        (0..=length).for_each(|at| check(&[&text[..at], &text[at..]].join("É")));
    }
}

#[test]
fn a_fold_is_part_of_a_format_and_of_its_pinned_signature() {
    let (plain, folded) = (format(&[Text]), format(&[Text]).fold(0, lower()));
    assert!(folded.is_compatible(&format(&[Text]).fold(0, lower())));
    assert!(!folded.is_compatible(&plain));
    assert!(!folded.is_compatible(&plain.fold(0, Fold::new([('A', 'a')]))));

    let digest = xxhash_rust::xxh3::xxh3_64(b"A\0\0\0\x01\0\0\0a");
    let format = format(&[Integer, Text]).fold(1, Fold::new([('A', 'a'), ('b', 'b')]));
    assert_eq!(
        format.signature(),
        format!("integer,text folded by {digest:016x}")
    );
}

#[test]
fn a_fold_can_drop_ascii_and_replace_all_supplementary_characters() {
    let listed = Fold::new([(' ', ""), ('A', "a"), ('𐐀', "d")]);
    let fold = listed.clone().with_supplementary("?");
    assert_ne!(fold, listed);
    assert_ne!(fold, listed.with_supplementary(""));
    let mut keys = Keys::new(&format(&[Text]).fold(0, fold));
    keys.push("A b ").unwrap();
    keys.push("A \u{ffff}\u{10000}𐐀🙂").unwrap();
    assert!(keys.folded().eq(["ab", "a\u{ffff}?d?"].map(str::as_bytes)));
}

#[test]
fn a_simple_key_is_what_a_batch_makes_of_it() {
    fn check(key: impl ToKey + Copy) {
        use KeyType::{Integer, Text};
        let singles = KeyType::ALL.map(|kind| vec![kind]);
        let several = [
            vec![Integer; 2],
            vec![Integer; 3],
            vec![Integer, Text],
            vec![Text; 2],
        ];
        let formats = singles.into_iter().chain(several);
        let formats =
            formats.map(|kinds| KeyFormat::new(kinds.into_iter().map(|kind| ("a", kind))));
        let folded = KeyFormat::new([("a", Text)]).fold(0, Fold::new([('A', "a")]));
        for format in formats.chain([folded]) {
            let forms = |key: Key<'_>| (key.as_bytes().to_vec(), key.folded().to_vec());
            let mut batch = Keys::new(&format);
            let expected = batch.push(key).map(|()| forms(batch.at(0)));
            assert_eq!(format.with_key(key, forms), expected, "{format:?}");
        }
    }
    check(-7i16);
    check(7u32);
    check(u64::MAX);
    check("12");
    check("Ann ");
    check(*b"Ann");
    check(&vec![b'a'; MAX_KEY_BYTES + 1]);
    check((1, -2i64));
    check((1, "2"));
    check((1, 2, 3));
    check(((1, 2), 3));
}
