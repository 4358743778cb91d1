//! Keys, in a form where what SQL calls equal is the same bytes.
//!
//! A [`KeyFormat`] lists the key's columns. Values are converted to their column's type, as a
//! database would convert a parameter, and joined so that the boundaries between them are
//! unambiguous. Snapshots hold hashes of that *canonical form*, so it is part of their format.

mod batch;
mod text;
mod writer;

use std::sync::Arc;

pub use self::batch::{Key, Keys, Part, Parts};
pub use self::text::Delimited;
pub use self::writer::{KeyWriter, ToKey};

/// The longest key, in bytes of its canonical form.
pub const MAX_KEY_BYTES: usize = u16::MAX as usize;

/// How a key column compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyType {
    /// A signed integer of up to 64 bits.
    Integer,
    /// Text that is equal only when its bytes are.
    Text,
    /// Text that ignores the case of ASCII letters, as SQLite's `NOCASE` does.
    CaselessText,
    /// Bytes.
    Blob,
    /// A UUID, in any of its usual spellings.
    Uuid,
}

impl KeyType {
    /// The type's name in messages and snapshots.
    pub fn name(self) -> &'static str {
        match self {
            Self::Integer => "integer",
            Self::Text => "text",
            Self::CaselessText => "caseless text",
            Self::Blob => "blob",
            Self::Uuid => "uuid",
        }
    }
}

/// The names and types of a key's columns. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct KeyFormat(Arc<[(String, KeyType)]>);

impl KeyFormat {
    /// A key of these columns, in this order.
    pub fn new<N: Into<String>>(columns: impl IntoIterator<Item = (N, KeyType)>) -> Self {
        let owned = |(name, kind): (N, _)| (name.into(), kind);
        Self(columns.into_iter().map(owned).collect())
    }

    /// Each column's name and type.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, KeyType)> {
        self.0.iter().map(|(name, kind)| (name.as_str(), *kind))
    }

    /// Whether the two have the same types in the same order, so that keys of one serve the other.
    #[inline]
    pub fn is_compatible(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.types().eq(other.types())
    }

    pub(crate) fn types(&self) -> impl Iterator<Item = KeyType> {
        self.0.iter().map(|(_, kind)| *kind)
    }

    /// Appends the canonical form of `key` to `bytes`, or nothing if it is refused.
    #[inline]
    pub(crate) fn encode(&self, key: impl ToKey, bytes: &mut Vec<u8>) -> Result<(), KeyError> {
        let start = bytes.len();
        let mut writer = KeyWriter::new(&self.0, bytes);
        key.write(&mut writer)
            .and_then(|()| writer.finish())
            .inspect_err(|_| bytes.truncate(start))
    }
}

/// Why a value is not a key of a table. The messages name columns, never values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The key has more parts than the table has key columns.
    #[error("the key has too many parts: its columns are {0}")]
    TooManyParts(Box<str>),

    /// The key ends before this column.
    #[error("the key has no part for the column {0}")]
    MissingPart(Box<str>),

    /// A part is not a value of its column's type.
    #[error("the part for the column {column} is not {expected}")]
    #[non_exhaustive]
    WrongType {
        /// The column's name.
        column: Box<str>,
        /// What it holds.
        expected: &'static str,
    },

    /// A [`Delimited`] key has a backslash that escapes nothing.
    #[error(r"a backslash in a key must be followed by | or \")]
    BadEscape,

    /// The key is longer than [`MAX_KEY_BYTES`].
    #[error("the key is longer than {MAX_KEY_BYTES} bytes")]
    TooLong,

    /// A batch was made for a key of other types.
    #[error("the batch was made for a table with other key types")]
    OtherFormat,
}

#[cfg(test)]
mod tests;
