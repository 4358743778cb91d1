//! The position that snapshots hold.

use std::time::Duration;

use crate::events::WallTime;

const VERSION: &[u8] = b"js1";

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Position {
    /// Of the server, the collection and the fields.
    pub(super) fingerprint: u64,
    /// The time of the newest event that was applied.
    pub(super) newest: WallTime,
}

impl Position {
    pub(super) fn encode(&self) -> Vec<u8> {
        let micros = self.newest.as_micros() as u64;
        [
            VERSION,
            &self.fingerprint.to_be_bytes(),
            &micros.to_be_bytes(),
        ]
        .concat()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[fingerprint, micros], []) = bytes.strip_prefix(VERSION)?.as_chunks() else {
            return None;
        };
        Some(Self {
            fingerprint: u64::from_be_bytes(fingerprint),
            newest: Duration::from_micros(u64::from_be_bytes(micros)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_bytes() {
        let golden = b"js1\0\0\0\0\0\0\0\x07\0\x06\0\0\0\0\0\x09";
        let position = Position {
            fingerprint: 7,
            newest: Duration::from_micros(6 << 48 | 9),
        };
        assert_eq!(position.encode(), golden);
        assert_eq!(Position::decode(golden), Some(position));
        assert_eq!(Position::decode(&golden[..18]), None);
        assert_eq!(Position::decode(&[&golden[..], b"x"].concat()), None);
    }
}
