//! Opening inputs and splitting them into keys.

use std::io::{self, Cursor, Read, Write};

use naysayer_input::{Input, Lines, MAX_KEY_BYTES, open};

/// Gives its bytes in pieces of random length, as a pipe may.
struct Trickle(Cursor<Vec<u8>>, fastrand::Rng);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = self.1.usize(1..8).min(buffer.len());
        self.0.read(&mut buffer[..most])
    }
}

fn keys_of(reader: impl Read + Send + 'static) -> io::Result<Vec<Vec<u8>>> {
    let mut lines = Lines::new(Input::new("keys.txt", reader)?);
    let mut keys = Vec::new();
    while let Some(key) = lines.next_key()? {
        keys.push(key.to_vec());
        if let Some(batch) = lines.next_batch()? {
            keys.extend(batch.keys().map(<[u8]>::to_vec));
        }
    }
    Ok(keys)
}

fn keys(bytes: impl Into<Vec<u8>>) -> io::Result<Vec<Vec<u8>>> {
    keys_of(Cursor::new(bytes.into()))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

#[test]
fn line_ends_marks_and_empty_lines_are_not_keys() {
    for text in [
        "a\nb\n",
        "a\nb",
        "a\r\nb\r\n",
        "\u{feff}a\nb",
        "\u{feff}\r\n\na\n\r\nb\n\n",
    ] {
        assert_eq!(keys(text).unwrap(), [b"a", b"b"], "{text:?}");
    }
    for text in ["", "\n", "\u{feff}"] {
        assert!(keys(text).unwrap().is_empty(), "{text:?}");
    }
}

#[test]
fn key_bytes_are_never_altered() {
    let expected: [&[u8]; 4] = [b"\xff\xfe raw", b" a\t", b"\0b\rc", b"\xef\xbb\xbfd"];
    assert_eq!(keys(expected.join(&b'\n')).unwrap(), expected);
}

#[test]
fn any_bytes_in_any_pieces_split_as_the_obvious_code_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces: [&[u8]; 6] = [b"\n", b"\r", b"\r\n", b"a", b"\xef\xbb\xbf", b"\xef"];
    for _ in 0..3_000 {
        let length = rng.usize(..12);
        let text: Vec<u8> = (0..length)
            .flat_map(|_| pieces[rng.usize(..6)].to_vec())
            .collect();
        let expected: Vec<_> = (text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text))
            .split(|&byte| byte == b'\n')
            .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
            .filter(|key| !key.is_empty())
            .collect();
        if !text.contains(&b'\n') && text.contains(&b'\r') {
            continue;
        }
        let trickle = Trickle(Cursor::new(text.clone()), rng.fork());
        assert_eq!(keys_of(trickle).unwrap(), expected, "{text:?}");
    }
}

#[test]
fn the_longest_key_is_read_and_a_longer_one_is_refused_by_line() {
    let text = |length| [b"a\n\n".to_vec(), vec![b'k'; length], b"\r\nb".to_vec()].concat();
    let lengths: Vec<_> = keys(text(MAX_KEY_BYTES))
        .unwrap()
        .iter()
        .map(Vec::len)
        .collect();
    assert_eq!(lengths, [1, MAX_KEY_BYTES, 1]);

    let error = keys(text(MAX_KEY_BYTES + 1)).unwrap_err().to_string();
    assert_eq!(
        error,
        "keys.txt: line 3 is longer than a key may be (16 MiB)"
    );
    let endless = keys_of(io::repeat(b'k')).unwrap_err().to_string();
    assert!(endless.contains("line 1 is longer"), "{endless}");
}

#[test]
fn utf16_is_refused_by_name() {
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        for text in ["\u{feff}a\r\nb", "\u{feff}a", "\u{feff}鍵\n錠"] {
            let bytes: Vec<u8> = text.encode_utf16().flat_map(encode).collect();
            assert!(keys(bytes).unwrap_err().to_string().contains("UTF-16"));
        }
    }
}

#[test]
fn lines_that_all_end_in_cr_are_refused_by_name() {
    assert!(keys("a\rb\r").unwrap_err().to_string().contains("CR alone"));
    assert_eq!(keys("a\r").unwrap(), [b"a"]);
    assert_eq!(keys("a\rb\n").unwrap(), [b"a\rb"]);
}

#[test]
fn compressed_inputs_are_read_through_every_member() {
    for compress in [gzip, zstd] {
        let bytes = [compress(b"a\nb"), compress(b"c\nd\n")].concat();
        let trickle = Trickle(Cursor::new(bytes), fastrand::Rng::with_seed(2));
        assert_eq!(keys_of(trickle).unwrap(), [&b"a"[..], b"bc", b"d"]);
    }
}

#[test]
fn a_compressed_input_cut_short_is_an_error() {
    for compress in [gzip, zstd] {
        let bytes = compress(b"one\ntwo\nthree\n");
        for length in 4..bytes.len() {
            let error = keys(&bytes[..length]).unwrap_err().to_string();
            assert!(error.starts_with("keys.txt: "), "{error}");
        }
    }
}

#[test]
fn a_short_first_line_does_not_wait_for_a_second() {
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"a\n").unwrap();
    let mut lines = Lines::new(Input::new("pipe", reader).unwrap());
    assert_eq!(lines.next_key().unwrap(), Some(&b"a"[..]));
}

#[test]
fn files_report_progress_and_errors_name_them() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("keys");
    for unreadable in [&path, folder.path()] {
        let error = open(Some(unreadable)).err().unwrap().to_string();
        assert!(error.starts_with(unreadable.to_str().unwrap()), "{error}");
    }

    std::fs::write(&path, "one\ntwo\n").unwrap();
    let mut input = open(Some(&path)).unwrap();
    io::copy(&mut input, &mut io::sink()).unwrap();
    assert_eq!(
        (input.progress().done(), input.progress().total()),
        (8, Some(8))
    );
}
