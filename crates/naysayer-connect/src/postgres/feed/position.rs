//! Places in the WAL, and the position that snapshots hold.

use std::fmt;
use std::str::FromStr;

use bytes::{Buf, BufMut};

use crate::postgres::error::Error;

const VERSION: &[u8] = b"pg1";

/// A byte offset in the WAL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lsn(pub(super) u64);

impl Lsn {
    pub(super) const NONE: Self = Self(0);

    pub(super) fn bytes_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl FromStr for Lsn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let half = |digits| u32::from_str_radix(digits, 16).map_err(|_| Error::Protocol);
        let (high, low) = text.split_once('/').ok_or(Error::Protocol)?;
        Ok(Self(u64::from(half(high)?) << 32 | u64::from(half(low)?)))
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Position {
    pub(super) system: u64,
    pub(super) timeline: u32,
    pub(super) lsn: Lsn,
    pub(super) keys_version: u64,
    pub(super) slot: String,
}

impl Position {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = VERSION.to_vec();
        bytes.put_u64(self.system);
        bytes.put_u32(self.timeline);
        bytes.put_u64(self.lsn.0);
        bytes.put_u64(self.keys_version);
        bytes.put_slice(self.slot.as_bytes());
        bytes
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut bytes = bytes.strip_prefix(VERSION)?;
        // The name goes into a command that has no parameters.
        let plain = |slot: &&str| {
            slot.bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        };
        Some(Self {
            system: bytes.try_get_u64().ok()?,
            timeline: bytes.try_get_u32().ok()?,
            lsn: Lsn(bytes.try_get_u64().ok()?),
            keys_version: bytes.try_get_u64().ok()?,
            slot: str::from_utf8(bytes).ok().filter(plain)?.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_bytes() {
        let golden =
            b"pg1\0\0\0\0\0\0\0\x07\0\0\0\x02\0\0\0\x1a\0\0\xb0\x0c\0\0\0\0\0\0\0\x09slot_1";
        let position = Position {
            system: 7,
            timeline: 2,
            lsn: "1A/B00C".parse().unwrap(),
            keys_version: 9,
            slot: "slot_1".into(),
        };
        assert_eq!(position.encode(), golden);
        assert_eq!(Position::decode(golden), Some(position));
        assert_eq!(Position::decode(&golden[..30]), None);
        assert_eq!(Position::decode(&[golden, &b" x"[..]].concat()), None);
    }
}
