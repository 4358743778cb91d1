//! Feeds any bytes to the index's reader. The fuzz target shares this.

use std::fs;
use std::path::Path;

use naysayer_filter::Filter;
use naysayer_index::{Index, Settings};
use xxhash_rust::xxh3::xxh3_64;

/// The file that `golden/users-v1.nsi` describes.
pub(crate) const GOLDEN_TABLE: &str =
    "Users\r\nid,name\r\n1,alice\r\n2,\"bob\r\nby\"\r\n3, carol\r\n\r\n4,alice\r\n5,dave";

pub(crate) fn manifest_end(index: &[u8]) -> Option<usize> {
    let length = u32::from_le_bytes(*index.get(12..)?.first_chunk()?);
    Some(16 + length as usize)
}

/// The bytes of a granule's entry before its filter.
pub(crate) const FIELD_BYTES: usize = 72;

/// Makes the index's own checksums right, so that the checks behind them are reached.
pub(crate) fn repair_checksums(index: &mut [u8]) -> Option<()> {
    let mut at = manifest_end(index)?;
    let checksum = xxh3_64(index.get(..at)?);
    *index[at..].first_chunk_mut()? = checksum.to_le_bytes();
    at += 8;
    let mut covered = index[..at].to_vec();
    while *index.get(at..)?.first_chunk()? != [0; 8] {
        covered.extend(index.get(at..at + FIELD_BYTES)?);
        at += FIELD_BYTES;
        at += Filter::read_from(&index[at..]).ok()?.stored_len() as usize;
    }
    covered.extend([0; 8]);
    *index[at + 8..].first_chunk_mut()? = xxh3_64(&covered).to_le_bytes();
    Some(())
}

/// Searches with `bytes` for an index and builds on them, and says whether the search took them.
pub(crate) fn is_accepted(table: &Path, bytes: &[u8]) -> bool {
    let index = Index::new(table, "name".parse().unwrap());
    fs::write(index.path(), bytes).unwrap();
    let is_accepted = index.find(&["alice", "dave"], Vec::new()).is_ok();
    let mut settings = Settings::default();
    settings.granule_rows = 2;
    _ = index.build(&settings, drop);
    is_accepted
}
