//! Many canonical keys in one buffer.

use crate::{Key, KeyError, KeyFormat, KeyType, ToKey};

/// A batch of keys of one table. Clear and reuse it to avoid allocating.
///
/// ```
/// use naysayer_key::{Delimited, KeyFormat, KeyType, Keys};
///
/// let format = KeyFormat::new([("user", KeyType::Integer), ("tag", KeyType::CaselessText)]);
/// let mut keys = Keys::new(&format);
/// keys.push((7, "Rust"))?;
/// keys.push(Delimited(b"007|rust"))?;
/// assert_eq!(keys.get(0), keys.get(1));
/// # Ok::<(), naysayer_key::KeyError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Keys {
    format: KeyFormat,
    canonical: Packed,
    /// Empty unless the format has folds.
    folded: Packed,
}

/// Byte strings, one after another.
#[derive(Clone, Debug, Default)]
struct Packed {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Packed {
    #[inline]
    fn end_string(&mut self) {
        self.ends.push(self.bytes.len());
    }

    #[inline]
    fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
    }

    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }

    #[inline]
    fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut start = 0;
        (self.ends.iter()).map(move |&end| &self.bytes[std::mem::replace(&mut start, end)..end])
    }
}

impl Keys {
    /// An empty batch.
    pub fn new(format: &KeyFormat) -> Self {
        Self {
            format: format.clone(),
            canonical: Packed::default(),
            folded: Packed::default(),
        }
    }

    /// Adds a key.
    ///
    /// # Errors
    ///
    /// If it does not fit the key's columns. The batch is then unchanged.
    #[inline]
    pub fn push(&mut self, key: impl ToKey) -> Result<(), KeyError> {
        self.format.encode(&key, &mut self.canonical.bytes)?;
        // The caller's text is folded, since reading the fresh copy would stall on store forwarding.
        match (key.as_simple()).and_then(|key| self.format.text_to_fold(key)) {
            Some((text, fold)) => {
                fold.apply(text, &mut self.folded.bytes);
                self.canonical.end_string();
                self.folded.end_string();
            }
            None => self.end_key(),
        }
        Ok(())
    }

    /// Removes every key, and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// Removes all but the first `len` keys.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.canonical.truncate(len);
        self.folded.truncate(len);
    }

    /// The number of keys.
    #[inline]
    pub fn len(&self) -> usize {
        self.canonical.ends.len()
    }

    /// Whether there are no keys.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.canonical.ends.is_empty()
    }

    /// The bytes that the keys take in their canonical form.
    #[inline]
    pub fn size_in_bytes(&self) -> usize {
        self.canonical.bytes.len()
    }

    /// The columns that the keys are of.
    #[inline]
    pub fn format(&self) -> &KeyFormat {
        &self.format
    }

    /// The key at `index`.
    pub fn get(&self, index: usize) -> Option<Key<'_>> {
        (index < self.len()).then(|| self.at(index))
    }

    /// The keys, in the order they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Key<'_>> {
        let forms = self.canonical.iter().zip(self.folded());
        forms.map(|(canonical, folded)| Key::new(&self.format, canonical, folded))
    }

    #[inline]
    #[doc(hidden)]
    pub fn at(&self, index: usize) -> Key<'_> {
        Key::new(
            &self.format,
            self.canonical.get(index),
            self.hashed().get(index),
        )
    }

    /// Each key's [`Key::folded`].
    #[inline]
    #[doc(hidden)]
    pub fn folded(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.hashed().iter()
    }

    /// The keys as arrays, if every key of this format has `N` bytes.
    #[inline]
    #[doc(hidden)]
    pub fn as_arrays<const N: usize>(&self) -> Option<&[[u8; N]]> {
        let width = |kind| match kind {
            KeyType::Integer => Some(8),
            KeyType::Uuid => Some(16),
            _ => None,
        };
        (self.format.types().map(width).sum::<Option<usize>>()? == N)
            .then(|| self.canonical.bytes.as_chunks().0)
    }

    /// Adds a key that this batch's format encoded.
    #[doc(hidden)]
    pub fn push_canonical(&mut self, key: &[u8]) {
        self.canonical.bytes.extend_from_slice(key);
        self.end_key();
    }

    /// Refuses a batch whose bytes would mean other keys under `format`.
    #[inline]
    #[doc(hidden)]
    pub fn check_format(&self, format: &KeyFormat) -> Result<(), KeyError> {
        if self.format.is_compatible(format) {
            Ok(())
        } else {
            Err(KeyError::OtherFormat)
        }
    }

    #[inline]
    fn end_key(&mut self) {
        self.canonical.end_string();
        if self.format.has_folds() {
            let key = self.canonical.get(self.len() - 1);
            self.format.append_folded(key, &mut self.folded.bytes);
            self.folded.end_string();
        }
    }

    #[inline]
    fn hashed(&self) -> &Packed {
        if self.format.has_folds() {
            &self.folded
        } else {
            &self.canonical
        }
    }
}
