//! Strings in double quotes with backslash escapes, as web servers and Redis log them.

/// Splits `"inside"rest` at the first quote that is not escaped.
pub(super) fn split_quoted(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_prefix(b"\"")?;
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some((&text[..at], &text[at + 1..]));
        }
        at += 2;
    }
}

/// Appends the bytes that `escaped` stands for, or returns `None` at an unknown escape.
pub(super) fn unescape(mut escaped: &[u8], bytes: &mut Vec<u8>) -> Option<()> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    while let Some(at) = memchr::memchr(b'\\', escaped) {
        bytes.extend_from_slice(&escaped[..at]);
        let (byte, length) = match escaped[at + 1..] {
            [byte @ (b'\\' | b'"'), ..] => (byte, 2),
            [b'n', ..] => (b'\n', 2),
            [b'r', ..] => (b'\r', 2),
            [b't', ..] => (b'\t', 2),
            [b'a', ..] => (0x07, 2),
            [b'b', ..] => (0x08, 2),
            [b'x', high, low, ..] => (digit(high)? << 4 | digit(low)?, 4),
            _ => return None,
        };
        bytes.push(byte);
        escaped = &escaped[at + length..];
    }
    bytes.extend_from_slice(escaped);
    Some(())
}
