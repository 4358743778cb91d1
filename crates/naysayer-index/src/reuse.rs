//! Decides which granules of a stored index still describe the file.

use naysayer_filter::Filter;

use crate::data::Data;
use crate::error::Error;
use crate::granule::Granule;
use crate::stamp::Stamp;
use crate::store::Reader;

/// Which granules are compared with their checksums.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verify {
    None,
    FirstAndLast,
    All,
}

impl Verify {
    /// A stamp cannot tell an append from an edit and an append. Only the user's promise can, and
    /// it does not cover another file, nor one that changed without growing.
    pub(crate) fn in_doubt(then: &Stamp, now: &Stamp, append_only: bool) -> Self {
        let has_grown = now.inode == then.inode && now.bytes > then.bytes;
        if append_only && (has_grown || now == then) {
            Self::FirstAndLast
        } else {
            Self::All
        }
    }
}

/// Calls `visit` with each granule that still holds, from the file's start on, and returns how many
/// bytes it verified. After an error, none of them may be used.
pub(crate) fn for_each_granule(
    stored: &mut Reader,
    data: &Data,
    verify: Verify,
    mut visit: impl FnMut(Granule, Filter) -> Result<(), Error>,
) -> Result<u64, Error> {
    let Some(growth) = data.stamp.bytes.checked_sub(stored.manifest.stamp.bytes) else {
        return Err(Error::Stale("truncated or replaced"));
    };
    let mut verified = 0;
    let mut next = stored.next_granule()?;
    while let Some((granule, filter)) = next {
        next = stored.next_granule()?;
        let (is_first, is_last) = (granule.start.offset == 0, next.is_none());
        if verify == Verify::All || (verify == Verify::FirstAndLast && (is_first || is_last)) {
            data.verify(&granule)?;
            verified += granule.bytes();
        }
        // `7,al` may have become `7,alice`, of which the filter knows nothing.
        if !is_last || growth == 0 || data.is_closed(&granule)? {
            visit(granule, filter)?;
        }
    }
    Ok(verified)
}
