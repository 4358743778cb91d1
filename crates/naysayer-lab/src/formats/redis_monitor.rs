//! What Redis's `MONITOR` prints: `SECONDS.MICROS [DB CLIENT] "COMMAND" "ARGUMENT"…`.

use memchr::memmem;

use super::quoted::{split_quoted, unescape};

/// Commands that read every one of their arguments.
const READS_ALL: &[&str] = &[
    "MGET", "EXISTS", "TOUCH", "SINTER", "SUNION", "SDIFF", "PFCOUNT",
];

/// Commands that read their first argument.
#[rustfmt::skip]
const READS_FIRST: &[&str] = &[
    "GET", "GETEX", "GETRANGE", "GETBIT", "BITCOUNT", "STRLEN", "JSON.GET",
    "HGET", "HMGET", "HGETALL", "HEXISTS", "HKEYS", "HVALS", "HLEN",
    "LINDEX", "LRANGE", "LLEN",
    "SISMEMBER", "SMISMEMBER", "SMEMBERS", "SCARD", "SRANDMEMBER",
    "ZSCORE", "ZMSCORE", "ZRANK", "ZREVRANK", "ZCARD", "ZCOUNT",
    "ZRANGE", "ZREVRANGE", "ZRANGEBYSCORE", "ZREVRANGEBYSCORE", "ZRANGEBYLEX",
    "XRANGE", "XREVRANGE", "XLEN",
];

const NOT_MONITOR: &str = "not a MONITOR line: expected `TIME [DB CLIENT] \"COMMAND\" \"KEY\"`";

/// The database's number and the quoted words. A raw connection shows a `+` that redis-cli hides.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.strip_prefix(b"+").unwrap_or(line);
    let time = line
        .iter()
        .position(|byte| !matches!(byte, b'0'..=b'9' | b'.'))?;
    let rest = line[time..].strip_prefix(b" [").filter(|_| time > 0)?;
    let database = &rest[..rest.iter().position(|byte| !byte.is_ascii_digit())?];
    let client = rest[database.len()..]
        .strip_prefix(b" ")
        .filter(|_| !database.is_empty())?;
    Some((database, &client[memmem::find(client, b"] \"")? + 2..]))
}

pub(super) fn recognises(line: &[u8]) -> bool {
    split(line).is_some()
}

/// Whether this is the server's reply to `MONITOR` itself.
pub(super) fn is_greeting(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), b"OK" | b"+OK")
}

/// Passes on each key that the line's command reads. Outside database 0 a key is `DB|KEY`.
pub(super) fn read_keys(
    line: &[u8],
    scratch: &mut Vec<u8>,
    mut found: impl FnMut(&[u8]),
) -> Result<(), &'static str> {
    let (database, words) = split(line).ok_or(NOT_MONITOR)?;
    let (command, mut rest) = split_quoted(words).ok_or(NOT_MONITOR)?;
    let among = |names: &[&str]| {
        names
            .iter()
            .any(|name| command.eq_ignore_ascii_case(name.as_bytes()))
    };
    let mut keys_left = match () {
        () if among(READS_FIRST) => 1,
        () if among(READS_ALL) => usize::MAX,
        () => 0,
    };
    while !rest.trim_ascii_start().is_empty() {
        let (argument, after) =
            split_quoted(rest.trim_ascii_start()).ok_or("an argument is not in quotes")?;
        rest = after;
        if keys_left > 0 {
            keys_left -= 1;
            scratch.clear();
            if database != b"0" {
                scratch.extend_from_slice(database);
                scratch.push(b'|');
            }
            unescape(argument, scratch).ok_or("a key has an escape that Redis does not write")?;
            found(scratch);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(line: &str) -> Result<Vec<Vec<u8>>, &'static str> {
        let mut keys = Vec::new();
        read_keys(line.as_bytes(), &mut Vec::new(), |key| {
            keys.push(key.to_vec());
        })?;
        Ok(keys)
    }

    #[test]
    fn every_kind_of_client_is_read() {
        for client in [
            "127.0.0.1:60866",
            "[::1]:6000",
            "lua",
            "unix:/run/redis.sock",
        ] {
            let line = format!(r#"1798216094.107412 [0 {client}] "get" "a b""#);
            assert_eq!(keys(&line).unwrap(), [b"a b"]);
            assert_eq!(keys(&format!("+{line}")).unwrap(), [b"a b"]);
        }
    }

    #[test]
    fn only_keys_that_are_read_count() {
        assert_eq!(keys(r#"1.0 [0 lua] "MGET" "a" "b""#).unwrap(), [b"a", b"b"]);
        assert_eq!(keys(r#"1.0 [0 lua] "HMGET" "a" "f" "g""#).unwrap(), [b"a"]);
        assert_eq!(keys(r#"1.0 [12 lua] "GET" "a""#).unwrap(), [b"12|a"]);
        assert!(keys(r#"1.0 [0 lua] "SET" "a" "b""#).unwrap().is_empty());
        assert!(keys(r#"1.0 [0 lua] "PING""#).unwrap().is_empty());
    }

    #[test]
    fn escapes_become_the_bytes_of_the_key() {
        let line = r#"1.0 [0 lua] "GET" "\x00\xff\"\n\r\t\a\b\\""#;
        assert_eq!(keys(line).unwrap(), [b"\x00\xff\"\n\r\t\x07\x08\\"]);
    }

    #[test]
    fn damage_is_an_error() {
        for line in [
            r#"1.0 [0 lua] "GET" "a"#,
            r#"1.0 [0 lua] "GET" "a\"#,
            r#"1.0 [0 lua] "GET" "\xZZ""#,
            r#"1.0 [0 lua] "GET" a"#,
            r#"[0 lua] "GET" "a""#,
            "Error: Server closed the connection",
        ] {
            assert!(keys(line).is_err(), "{line}");
        }
    }
}
