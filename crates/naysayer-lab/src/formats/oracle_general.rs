//! libCacheSim's oracleGeneral: little-endian records of a `u32` time, a `u64` object id, a `u32`
//! size and the `i64` position of the next request for that object.

use std::io::{BufRead, ErrorKind};

use super::{Stop, refuse};
use crate::Error;

const RECORD: usize = 24;

fn word(record: &[u8; RECORD], at: usize) -> [u8; 8] {
    std::array::from_fn(|byte| record[at + byte])
}

/// The format has no signature, but text never has a small number or "never" in every last field.
pub(super) fn recognises(head: &[u8]) -> bool {
    let (records, _) = head.as_chunks::<RECORD>();
    let plausible = |record| {
        matches!(
            i64::from_le_bytes(word(record, 16)),
            -1..0x100_0000_0000 | i64::MAX
        )
    };
    !records.is_empty() && records.iter().all(plausible)
}

/// Passes on each object id in decimal, which is how a list of present keys would spell it.
pub(super) fn read(
    mut input: impl BufRead,
    mut found: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Stop> {
    let mut decimal = itoa::Buffer::new();
    let mut record = [0; RECORD];
    let mut number = 0;
    while !input.fill_buf()?.is_empty() {
        number += 1;
        match input.read_exact(&mut record) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                return Err(refuse(format!(
                    "record {number} is cut short: each has {RECORD} bytes"
                )));
            }
            outcome => outcome?,
        }
        found(
            decimal
                .format(u64::from_le_bytes(word(&record, 4)))
                .as_bytes(),
        )?;
    }
    Ok(())
}
