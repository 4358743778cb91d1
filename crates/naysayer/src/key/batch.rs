//! Many canonical keys in one buffer, and the way back from a key to its parts.

use super::{KeyError, KeyFormat, KeyType, KeyWriter, ToKey};

/// A batch of keys of one table. Clear and reuse it to avoid allocating.
///
/// ```
/// use naysayer::key::{Delimited, KeyFormat, KeyType, Keys};
///
/// let format = KeyFormat::new([("user", KeyType::Integer), ("tag", KeyType::CaselessText)]);
/// let mut keys = Keys::new(&format);
/// keys.push((7, "Rust"))?;
/// keys.push(Delimited(b"007|rust"))?;
/// assert_eq!(keys.get(0), keys.get(1));
/// # Ok::<(), naysayer::key::KeyError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Keys {
    format: KeyFormat,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Keys {
    /// An empty batch.
    pub fn new(format: &KeyFormat) -> Self {
        Self {
            format: format.clone(),
            bytes: Vec::new(),
            ends: Vec::new(),
        }
    }

    /// Adds a key.
    ///
    /// # Errors
    ///
    /// If it does not fit the key's columns. The batch is then unchanged.
    #[inline]
    pub fn push(&mut self, key: impl ToKey) -> Result<(), KeyError> {
        self.format.encode(key, &mut self.bytes)?;
        self.ends.push(self.bytes.len());
        Ok(())
    }

    /// Removes every key, and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    /// Removes all but the first `len` keys.
    pub fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
    }

    /// The number of keys.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no keys.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The bytes that the keys take in their canonical form.
    #[inline]
    pub fn size_in_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The columns that the keys are of.
    #[inline]
    pub fn format(&self) -> &KeyFormat {
        &self.format
    }

    /// The key at `index`.
    pub fn get(&self, index: usize) -> Option<Key<'_>> {
        (index < self.len()).then(|| self.key(self.canonical_at(index)))
    }

    /// The keys, in the order they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Key<'_>> {
        self.canonical().map(|bytes| self.key(bytes))
    }

    #[inline]
    pub(crate) fn canonical(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut start = 0;
        (self.ends.iter()).map(move |&end| &self.bytes[std::mem::replace(&mut start, end)..end])
    }

    #[inline]
    pub(crate) fn canonical_at(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }

    /// The keys as arrays, if every key of this format has `N` bytes.
    #[inline]
    pub(crate) fn as_arrays<const N: usize>(&self) -> Option<&[[u8; N]]> {
        let width = |kind| match kind {
            KeyType::Integer => Some(8),
            KeyType::Uuid => Some(16),
            KeyType::Text | KeyType::CaselessText | KeyType::Blob => None,
        };
        (self.format.types().map(width).sum::<Option<usize>>()? == N)
            .then(|| self.bytes.as_chunks().0)
    }

    /// Adds a key that this batch's format encoded.
    pub(crate) fn push_canonical(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }

    /// Refuses a batch whose bytes would mean other keys under `format`.
    #[inline]
    pub(crate) fn check_format(&self, format: &KeyFormat) -> Result<(), KeyError> {
        if self.format.is_compatible(format) {
            Ok(())
        } else {
            Err(KeyError::OtherFormat)
        }
    }

    fn key<'a>(&'a self, bytes: &'a [u8]) -> Key<'a> {
        Key {
            columns: &self.format.0,
            bytes,
        }
    }
}

/// One key of a [`Keys`] batch. It displays as a [`Delimited`](super::Delimited) key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key<'a> {
    columns: &'a [(String, KeyType)],
    bytes: &'a [u8],
}

impl<'a> Key<'a> {
    /// The value of each key column.
    pub fn parts(self) -> Parts<'a> {
        Parts(self)
    }

    /// The value of the key column at `index`, if there is one and it is an integer.
    pub fn integer(self, index: usize) -> Option<i64> {
        match self.parts().nth(index)? {
            Part::Integer(value) => Some(value),
            _ => None,
        }
    }

    /// The value of the key column at `index`, if there is one and it is text or a blob.
    pub fn bytes(self, index: usize) -> Option<&'a [u8]> {
        match self.parts().nth(index)? {
            Part::Text(bytes) | Part::Blob(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The canonical form: equal exactly when two keys of one table are.
    pub fn as_bytes(self) -> &'a [u8] {
        self.bytes
    }
}

impl ToKey for Key<'_> {
    fn write(&self, key: &mut KeyWriter<'_>) -> Result<(), KeyError> {
        self.parts().try_for_each(|part| part.write(key))
    }
}

/// The value of one key column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part<'a> {
    /// An integer.
    Integer(i64),
    /// Text, in lower case if the column is caseless. It need not be valid UTF-8.
    Text(&'a [u8]),
    /// A blob.
    Blob(&'a [u8]),
    /// A UUID.
    Uuid([u8; 16]),
}

impl ToKey for Part<'_> {
    #[inline]
    fn write(&self, key: &mut KeyWriter<'_>) -> Result<(), KeyError> {
        match *self {
            Self::Integer(value) => key.integer(value),
            Self::Text(bytes) | Self::Blob(bytes) => key.bytes(bytes),
            Self::Uuid(value) => key.uuid(value),
        }
    }
}

/// The iterator of [`Key::parts`].
#[derive(Clone, Debug)]
pub struct Parts<'a>(Key<'a>);

impl<'a> Parts<'a> {
    fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.bytes.split_off(..N)?.try_into().ok()
    }

    fn variable(&mut self) -> Option<&'a [u8]> {
        if self.0.columns.is_empty() {
            return Some(self.0.bytes);
        }
        let length = u16::from_le_bytes(self.fixed()?);
        self.0.bytes.split_off(..usize::from(length))
    }
}

impl<'a> Iterator for Parts<'a> {
    type Item = Part<'a>;

    fn next(&mut self) -> Option<Part<'a>> {
        let (_, kind) = self.0.columns.split_off_first()?;
        Some(match kind {
            KeyType::Integer => Part::Integer(i64::from_le_bytes(self.fixed()?)),
            KeyType::Text | KeyType::CaselessText => Part::Text(self.variable()?),
            KeyType::Blob => Part::Blob(self.variable()?),
            KeyType::Uuid => Part::Uuid(self.fixed()?),
        })
    }
}
