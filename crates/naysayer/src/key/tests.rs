use std::collections::HashMap;

use super::KeyType::{Blob, CaselessText, Integer, Text, Uuid};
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
