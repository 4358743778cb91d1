//! What can go wrong.

use std::io;

use naysayer_filter::ReadError;
use naysayer_input::records::RecordError;

use crate::settings::Settings;

/// Why an index could not be built or searched. "It" in a message is the indexed file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The column has no index.
    #[error("it has no index of this column")]
    Missing,

    /// The file is no longer the one that was indexed, nor that one with rows appended.
    #[error("it was {0} since it was indexed")]
    Stale(&'static str),

    /// The index is not as it was written.
    #[error("its index is damaged")]
    Damaged,

    /// The index was written in a format that this release does not know.
    #[error("its index has format version {0}, and this release reads version 1")]
    UnknownVersion(u32),

    /// The file is a pipe, a folder or a device.
    #[error("it is not a regular file, so an index could not jump to its rows")]
    NotAFile,

    /// The file is compressed.
    #[error(
        "it is compressed ({0}), so an index could not jump to its rows; \
         unpack it to CSV, TSV or JSON Lines"
    )]
    Compressed(&'static str),

    /// The file became shorter during the call.
    #[error("it was truncated while it was being read")]
    Shrank,

    /// The file could not be read, or not as rows that have the column.
    #[error(transparent)]
    Rows(#[from] RecordError),

    /// The number of rows in a granule is out of range.
    #[error("a granule holds from 1 to {} rows", Settings::MOST_GRANULE_ROWS)]
    GranuleRows,

    /// No filter can be made for the settings.
    #[error(transparent)]
    Filter(#[from] naysayer_filter::Error),

    /// The index could not be read.
    #[error("cannot read its index")]
    Load(#[source] io::Error),

    /// The index could not be written.
    #[error("cannot write an index beside it")]
    Save(#[source] io::Error),

    /// The writer of the rows found failed.
    #[error("cannot write the rows found")]
    Output(#[source] io::Error),
}

impl Error {
    /// Whether [`Index::build`](crate::Index::build) is the cure.
    pub fn needs_build(&self) -> bool {
        matches!(
            self,
            Self::Missing | Self::Stale(_) | Self::Damaged | Self::UnknownVersion(_)
        )
    }

    pub(crate) fn reading(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Shrank,
            _ => Self::Rows(error.into()),
        }
    }

    pub(crate) fn loading(error: impl Into<ReadError>) -> Self {
        match error.into() {
            ReadError::Io(error) if error.kind() == io::ErrorKind::NotFound => Self::Missing,
            ReadError::Io(error) => Self::Load(error),
            ReadError::Memory(error) => Self::Filter(error),
            _ => Self::Damaged,
        }
    }
}
