//! What can go wrong.

use std::io;

/// Why a filter could not be made or combined.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The rate is not strictly between 0 and 1.
    #[error("the false-positive rate must be above 0 and below 1 (0.01 is 1%), but it is {0}")]
    InvalidRate(f64),

    /// The capacity is zero.
    #[error("the capacity must be at least one key")]
    ZeroCapacity,

    /// A classic filter was given no bits, or a number of hashes that is out of range.
    #[error("a filter needs at least one bit and 1 to 2048 hashes, not {bits} and {hashes}")]
    #[non_exhaustive]
    InvalidSize {
        /// The number of bits asked for.
        bits: u64,
        /// The number of hashes asked for.
        hashes: u32,
    },

    /// The builder was not given enough to size a filter.
    #[error("a filter needs a capacity or a memory budget")]
    Unsized,

    /// So many keys would share a hash with an absent key that no filter could keep the rate.
    #[error(
        "a rate of {rate:e} is out of reach for {capacity} keys, because keys are hashed to 64 \
         bits; the lowest is {lowest:.1e}"
    )]
    #[non_exhaustive]
    RateTooLow {
        /// The number of keys asked for.
        capacity: u64,
        /// The rate asked for.
        rate: f64,
        /// The lowest rate on offer for that many keys.
        lowest: f64,
    },

    /// The filter would be larger than its layout or its memory budget allows.
    #[error("the filter would take {bytes} bytes, and the limit is {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// The size that it would have.
        bytes: u128,
        /// The largest size allowed.
        limit: u64,
    },

    /// The system refused the memory.
    #[error("cannot allocate {bytes} bytes for the filter")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size that was refused.
        bytes: u64,
    },

    /// Two filters put the same key in different places, so their bits cannot be combined.
    #[error("the filters differ in {property}: {ours} and {theirs}")]
    #[non_exhaustive]
    Mismatch {
        /// What differs.
        property: &'static str,
        /// Its value in the filter that was to change.
        ours: String,
        /// Its value in the other filter.
        theirs: String,
    },
}

impl Error {
    pub(crate) fn unless_equal<T>(property: &'static str, ours: T, theirs: T) -> Result<(), Self>
    where
        T: PartialEq + ToString,
    {
        if ours == theirs {
            return Ok(());
        }
        Err(Self::Mismatch {
            property,
            ours: ours.to_string(),
            theirs: theirs.to_string(),
        })
    }
}

/// Why a stored filter could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The data does not start as a filter does.
    #[error("not a Naysayer filter")]
    NotAFilter,

    /// The data was written in a format that this release does not know.
    #[error("the filter has format version {0}, and this release reads version 1")]
    UnknownVersion(u16),

    /// The data holds another kind of filter than the one asked for.
    #[error("the filter's layout is {found}, not {expected}")]
    #[non_exhaustive]
    WrongLayout {
        /// The layout asked for.
        expected: &'static str,
        /// The layout of the data.
        found: &'static str,
    },

    /// The data ends before the filter does.
    #[error("the filter is cut short")]
    Truncated,

    /// A checksum does not match, or a field has an impossible value.
    #[error("the filter is damaged: {0}")]
    Damaged(&'static str),

    /// The filter does not fit in memory.
    #[error(transparent)]
    Memory(#[from] Error),

    /// The reader failed.
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated,
            _ => Self::Io(error),
        }
    }
}
