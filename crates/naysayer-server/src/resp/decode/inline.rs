//! Inline commands: a line of words, quoted as in `redis-cli`.

use std::ops::Range;

use super::Malformed;

/// Finds the words of a line. Quoted words are unescaped in place, since they can only shrink.
pub(super) fn split(line: &mut [u8], words: &mut Vec<Range<u32>>) -> Result<(), Malformed> {
    if is_http(line) {
        return Err(Malformed::Http);
    }
    let mut read = 0;
    while let Some(spaces) = line[read..]
        .iter()
        .position(|byte| !byte.is_ascii_whitespace())
    {
        let start = read + spaces;
        let (length, consumed) = word(&mut line[start..])?;
        words.push(start as u32..(start + length) as u32);
        read = start + consumed;
    }
    Ok(())
}

/// A web page can make a browser send any body to a local port, after a request line and headers.
fn is_http(line: &[u8]) -> bool {
    const METHODS: [&[u8]; 10] = [
        b"GET", b"HEAD", b"POST", b"PUT", b"DELETE", b"CONNECT", b"OPTIONS", b"TRACE", b"PATCH",
        b"PRI",
    ];
    let mut words = line.trim_ascii().split(|&byte| byte == b' ');
    let first = words.next().unwrap_or_default();
    let ends_with_version = words
        .next_back()
        .is_some_and(|last| last.starts_with(b"HTTP/"));
    first.eq_ignore_ascii_case(b"host:") || (ends_with_version && METHODS.contains(&first))
}

/// Unescapes the word at the start of `text`. Returns its length, and how many bytes it was made from.
fn word(text: &mut [u8]) -> Result<(usize, usize), Malformed> {
    let (mut written, mut read, mut quote) = (0, 0, None);
    loop {
        let (byte, consumed) = match (quote, &text[read..]) {
            (None, []) => return Ok((written, read)),
            (None, [space, ..]) if space.is_ascii_whitespace() => return Ok((written, read)),
            (None, &[opening @ (b'"' | b'\''), ..]) => {
                (quote, read) = (Some(opening), read + 1);
                continue;
            }
            (Some(_), []) => return Err(Malformed::Quotes),
            (Some(opening), &[closing, ref after @ ..]) if closing == opening => {
                let is_last = after.first().is_none_or(u8::is_ascii_whitespace);
                return is_last
                    .then_some((written, read + 1))
                    .ok_or(Malformed::Quotes);
            }
            (Some(b'"'), [b'\\', escaped, after @ ..]) => unescape(*escaped, after),
            (Some(b'\''), [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, &[plain, ..]) => (plain, 1),
        };
        text[written] = byte;
        (written, read) = (written + 1, read + consumed);
    }
}

fn unescape(escaped: u8, after: &[u8]) -> (u8, usize) {
    let digit = |at| {
        after
            .get(at)
            .and_then(|&digit: &u8| char::from(digit).to_digit(16))
    };
    match (escaped, digit(0).zip(digit(1))) {
        (b'x', Some((high, low))) => ((high * 16 + low) as u8, 4),
        (b'n', _) => (b'\n', 2),
        (b'r', _) => (b'\r', 2),
        (b't', _) => (b'\t', 2),
        (b'b', _) => (0x08, 2),
        (b'a', _) => (0x07, 2),
        _ => (escaped, 2),
    }
}
