//! A key's columns, and the two forms that they give it: canonical and folded.

use std::cell::Cell;
use std::sync::Arc;

use crate::fold::{SHORT_TEXT, lower_ascii};
use crate::simple::{SimpleFormat, SimpleKey};
use crate::{Fold, Key, KeyError, KeyType, KeyWriter, MAX_KEY_BYTES, Part, ToKey};

/// A row whose key is too long to be asked for is in no filter, and yet can equal a key that is
/// spelt in fewer bytes. Changing the case of text changes its length by less than this allows for.
const LONGEST_FOLDED_LOOKUP: usize = MAX_KEY_BYTES / 16;

/// The names and types of a key's columns. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct KeyFormat {
    pub(crate) columns: Arc<[(String, KeyType)]>,
    /// One for each column, unless no column has one.
    folds: Option<Arc<[Option<Fold>]>>,
    simple: SimpleFormat,
}

impl KeyFormat {
    /// A key of these columns, in this order.
    pub fn new<N: Into<String>>(columns: impl IntoIterator<Item = (N, KeyType)>) -> Self {
        let owned = |(name, kind): (N, _)| (name.into(), kind);
        let columns: Arc<[_]> = columns.into_iter().map(owned).collect();
        Self {
            simple: SimpleFormat::of(&columns),
            columns,
            folds: None,
        }
    }

    /// Gives the column at `index` a fold.
    ///
    /// # Panics
    ///
    /// If there is no such column, or it is not [`KeyType::Text`].
    #[must_use]
    pub fn fold(mut self, index: usize, fold: Fold) -> Self {
        assert_eq!(
            self.columns[index].1,
            KeyType::Text,
            "only text can be folded"
        );
        let mut folds = (self.folds.as_deref()).map_or(vec![None; self.columns.len()], Vec::from);
        folds[index] = Some(fold);
        (self.folds, self.simple) = (Some(folds.into()), SimpleFormat::Other);
        self
    }

    /// The fold of the column at `index`, if it has one.
    pub fn fold_of(&self, index: usize) -> Option<&Fold> {
        self.folds.as_ref()?.get(index)?.as_ref()
    }

    /// Each column's name and type.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, KeyType)> {
        self.columns
            .iter()
            .map(|(name, kind)| (name.as_str(), *kind))
    }

    /// Whether the two have the same types and folds in the same order, so that keys of one serve the other.
    #[inline]
    pub fn is_compatible(&self, other: &Self) -> bool {
        (Arc::ptr_eq(&self.columns, &other.columns) || self.types().eq(other.types()))
            && self.folds == other.folds
    }

    /// The types and folds, which decide what a filter's bits mean.
    #[doc(hidden)]
    pub fn signature(&self) -> String {
        let name = |(index, kind): (_, KeyType)| match self.fold_of(index) {
            Some(fold) => format!("{} folded by {:016x}", kind.name(), fold.digest()),
            None => kind.name().into(),
        };
        Vec::from_iter(self.types().enumerate().map(name)).join(",")
    }

    #[inline]
    #[doc(hidden)]
    pub fn has_folds(&self) -> bool {
        self.folds.is_some()
    }

    /// Whether every row that equals this key is one that the filter and the cache hear of.
    #[inline]
    #[doc(hidden)]
    pub fn memory_can_answer(&self, key: Key<'_>) -> bool {
        self.memory_can_answer_up_to(key.as_bytes().len())
    }

    /// Whether that holds of every key of at most so many bytes.
    #[inline]
    #[doc(hidden)]
    pub fn memory_can_answer_up_to(&self, bytes: usize) -> bool {
        !self.has_folds() || bytes <= LONGEST_FOLDED_LOOKUP
    }

    pub(crate) fn types(&self) -> impl Iterator<Item = KeyType> {
        self.columns.iter().map(|(_, kind)| *kind)
    }

    /// Appends the canonical form of `key` to `bytes`, or nothing if it is refused.
    #[inline]
    pub(crate) fn encode(&self, key: impl ToKey, bytes: &mut Vec<u8>) -> Result<(), KeyError> {
        let start = bytes.len();
        let mut writer = KeyWriter::new(&self.columns, bytes);
        key.write(&mut writer)
            .and_then(|()| writer.finish())
            .inspect_err(|_| bytes.truncate(start))
    }

    /// Appends the folded form of a canonical key. A key with no folds has none.
    #[inline]
    pub(crate) fn append_folded(&self, canonical: &[u8], folded: &mut Vec<u8>) {
        match self.folds.as_deref() {
            None => {}
            Some([Some(fold)]) => fold.apply(canonical, folded),
            Some(folds) => self.append_folded_parts(folds, canonical, folded),
        }
    }

    fn append_folded_parts(&self, folds: &[Option<Fold>], canonical: &[u8], folded: &mut Vec<u8>) {
        let key = Key::new(self, canonical, canonical);
        for (index, (part, fold)) in key.parts().zip(folds).enumerate() {
            let text = match part {
                Part::Text(text) | Part::Blob(text) => text,
                Part::Integer(value) => {
                    folded.extend(value.to_le_bytes());
                    continue;
                }
                Part::Uuid(value) => {
                    folded.extend(value);
                    continue;
                }
            };
            let start = folded.len();
            match fold {
                Some(fold) => fold.apply(text, folded),
                None => folded.extend(text),
            }
            if index + 1 < folds.len() {
                // Only hashed, so a length that wraps does no harm.
                let length = (folded.len() - start) as u16;
                folded.extend(length.to_le_bytes());
                folded[start..].rotate_right(2);
            }
        }
    }

    /// Lends the key's canonical form to `then`, unless it would have to be converted or folded.
    #[doc(hidden)]
    #[inline(always)]
    pub fn with_simple_key<T>(
        &self,
        key: SimpleKey<'_>,
        then: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        let mut room = Default::default();
        Some(then(self.simple.canonical(key, &mut room)?))
    }

    /// Lends `key` to `then`, in its canonical form.
    #[doc(hidden)]
    #[inline(always)]
    pub fn with_key<T>(
        &self,
        key: impl ToKey,
        then: impl FnOnce(Key<'_>) -> T,
    ) -> Result<T, KeyError> {
        let (mut room, mut room_to_fold) = (Default::default(), None);
        let forms = key.as_simple().and_then(|key| {
            (self.simple.canonical(key, &mut room))
                .map(|bytes| (bytes, bytes))
                .or_else(|| self.lowered(key, &mut room_to_fold))
        });
        match forms {
            Some((canonical, folded)) => Ok(then(Key::new(self, canonical, folded))),
            None => self.with_encoded_key(key, then),
        }
    }

    /// The text and its fold, if the key is one column that has one. Such text is its own canonical form.
    #[inline(always)]
    pub(crate) fn text_to_fold<'a>(&self, key: SimpleKey<'a>) -> Option<(&'a [u8], &Fold)> {
        match (key, self.folds.as_deref()?) {
            (SimpleKey::Bytes(text), [Some(fold)]) => Some((text, fold)),
            _ => None,
        }
    }

    /// Both forms of a short text, if all that its fold does is to lower ASCII.
    #[inline(always)]
    fn lowered<'a>(
        &self,
        key: SimpleKey<'a>,
        room: &'a mut Option<[u8; SHORT_TEXT]>,
    ) -> Option<(&'a [u8], &'a [u8])> {
        let (text, fold) = self.text_to_fold(key)?;
        if !fold.suits_vectors(text) {
            return None;
        }
        let folded = &mut room.insert([0; _])[..text.len()];
        lower_ascii(text, folded).then_some((text, folded))
    }

    #[inline(never)]
    fn with_encoded_key<T>(
        &self,
        key: impl ToKey,
        then: impl FnOnce(Key<'_>) -> T,
    ) -> Result<T, KeyError> {
        thread_local! {
            static BUFFER: Cell<Option<Box<KeyBuffer>>> = const { Cell::new(None) };
        }
        let mut buffer = BUFFER.take().unwrap_or_default();
        let result = buffer.encode(self, key).map(then);
        BUFFER.set(Some(buffer));
        result
    }
}

/// Room for one key after another.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct KeyBuffer {
    canonical: Vec<u8>,
    folded: Vec<u8>,
}

impl KeyBuffer {
    #[inline]
    pub fn encode<'a>(
        &'a mut self,
        format: &'a KeyFormat,
        key: impl ToKey,
    ) -> Result<Key<'a>, KeyError> {
        self.canonical.clear();
        format.encode(key, &mut self.canonical)?;
        if !format.has_folds() {
            return Ok(Key::new(format, &self.canonical, &self.canonical));
        }
        self.folded.clear();
        format.append_folded(&self.canonical, &mut self.folded);
        Ok(Key::new(format, &self.canonical, &self.folded))
    }
}
