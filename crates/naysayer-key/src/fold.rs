//! Comparing text by less than its bytes.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::zip;
use std::sync::Arc;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const DROPPED: u8 = 128;
/// Text of up to this many bytes is lowered in the quickest way.
pub(crate) const SHORT_TEXT: usize = 64;

/// Maps every spelling that a database calls equal to the same text. It is cheap to clone.
///
/// The filter and the cache go by the folded key, and the database is asked for the key as it was
/// spelt. So a fold may merge spellings that the database tells apart, which costs only a query. It
/// must never tell apart what the database merges: that would deny a key that exists.
///
/// ```
/// use naysayer_key::{Fold, KeyFormat, KeyType, Keys};
///
/// let lower = Fold::new(('A'..='Z').map(|letter| (letter, letter.to_ascii_lowercase())));
/// let mut keys = Keys::new(&KeyFormat::new([("email", KeyType::Text)]).fold(0, lower));
/// keys.push("Ann@example.com")?;
/// let key = keys.get(0).unwrap();
/// assert_eq!(key.to_string(), "Ann@example.com");
/// assert_eq!(key.folded(), b"ann@example.com");
/// # Ok::<(), naysayer_key::KeyError>(())
/// ```
#[derive(Clone)]
pub struct Fold {
    replacements: Arc<BTreeMap<char, Box<str>>>,
    /// What replaces each character beyond U+FFFF that has no replacement of its own.
    supplementary: Option<Arc<str>>,
    /// Whether all that it does to ASCII is to lower its case.
    lowers_ascii: bool,
    /// For each ASCII character, the one that replaces it or [`DROPPED`], if that is all it does to them.
    ascii: Option<Arc<[u8; 128]>>,
    digest: u64,
}

impl Fold {
    /// Replaces each of these characters with its text, which may be empty, and keeps all others.
    pub fn new(replacements: impl IntoIterator<Item = (char, impl Into<String>)>) -> Self {
        let mut replacements: BTreeMap<_, Box<str>> = (replacements.into_iter())
            .map(|(character, text)| (character, text.into().into()))
            .collect();
        replacements.retain(|&character, text| !text.chars().eq([character]));
        let of_ascii = replacements.range(..'\u{80}');
        let lowering = ('A'..='Z').map(|letter| (letter, letter.to_ascii_lowercase().to_string()));
        let mut listing = Vec::new();
        for (&character, text) in &replacements {
            listing.extend(u32::from(character).to_le_bytes());
            listing.extend((text.len() as u32).to_le_bytes());
            listing.extend(text.bytes());
        }
        let entry = |byte: u8| match replacements.get(&byte.into()).map(|text| text.as_bytes()) {
            None => Some(byte),
            Some([]) => Some(DROPPED),
            Some(&[other]) => Some(other),
            Some(_) => None,
        };
        let ascii: Option<Vec<_>> = (0..128).map(entry).collect();
        Self {
            ascii: ascii.and_then(|table| table.try_into().ok().map(Arc::new)),
            supplementary: None,
            lowers_ascii: (of_ascii.map(|(&character, text)| (character, text.to_string())))
                .eq(lowering),
            digest: xxh3_64(&listing),
            replacements: Arc::new(replacements),
        }
    }

    /// Also replaces every other character beyond U+FFFF, which would take a million entries.
    #[doc(hidden)]
    #[must_use]
    pub fn with_supplementary(mut self, text: &str) -> Self {
        self.digest = xxh3_64_with_seed(text.as_bytes(), self.digest);
        self.supplementary = Some(text.into());
        self
    }

    /// The text that was given to [`with_supplementary`](Self::with_supplementary).
    #[doc(hidden)]
    pub fn supplementary(&self) -> Option<&str> {
        self.supplementary.as_deref()
    }

    /// What replaces this character, unless it stays as it is.
    #[doc(hidden)]
    pub fn replacement(&self, character: char) -> Option<&str> {
        let listed = self.replacements.get(&character).map(|text| &**text);
        listed.or(self.supplementary().filter(|_| character > '\u{ffff}'))
    }

    /// For each ASCII character, the one that replaces it or 128 if it is dropped. `None` if it does more.
    #[doc(hidden)]
    pub fn ascii_table(&self) -> Option<&[u8; 128]> {
        self.ascii.as_deref()
    }

    /// All that it changes, besides the [supplementary](Self::supplementary) characters.
    #[doc(hidden)]
    pub fn replacements(&self) -> impl Iterator<Item = (char, &str)> {
        self.replacements
            .iter()
            .map(|(character, text)| (*character, &**text))
    }

    /// Tells folds apart, in this process and in snapshots.
    pub(crate) fn digest(&self) -> u64 {
        self.digest
    }

    /// Whether [`lower_ascii`] folds this text, should it turn out to be ASCII.
    #[inline(always)]
    pub(crate) fn suits_vectors(&self, text: &[u8]) -> bool {
        self.lowers_ascii && text.len() <= SHORT_TEXT
    }

    /// Appends `text`, folded. Bytes that are not UTF-8 stay as they are.
    #[inline(always)]
    pub(crate) fn apply(&self, text: &[u8], folded: &mut Vec<u8>) {
        if self.suits_vectors(text) {
            let (start, end) = (folded.len(), folded.len() + text.len());
            // Room of a fixed size takes no call to make.
            folded.extend_from_slice(&[0; SHORT_TEXT]);
            if lower_ascii(text, &mut folded[start..end]) {
                return folded.truncate(end);
            }
            folded.truncate(start);
        }
        self.apply_to_any_text(text, folded);
    }

    #[inline(never)]
    fn apply_to_any_text(&self, text: &[u8], folded: &mut Vec<u8>) {
        if self.lowers_ascii && text.is_ascii() {
            return folded.extend(text.iter().map(u8::to_ascii_lowercase));
        }
        if let Some(table) = self.ascii_table().filter(|_| text.is_ascii()) {
            let replaced = text.iter().map(|&byte| table[usize::from(byte & 127)]);
            return folded.extend(replaced.filter(|&byte| byte != DROPPED));
        }
        for chunk in text.utf8_chunks() {
            for character in chunk.valid().chars() {
                match self.replacement(character) {
                    Some(replacement) => folded.extend(replacement.bytes()),
                    None => folded.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                }
            }
            folded.extend(chunk.invalid());
        }
    }
}

/// Writes `text` in lower case to `lowered`, which is as long. Returns whether it is all ASCII.
#[inline(always)]
pub(crate) fn lower_ascii(text: &[u8], lowered: &mut [u8]) -> bool {
    match text.len() {
        16.. => lower_in_pieces::<16>(text, lowered),
        8.. => lower_in_pieces::<8>(text, lowered),
        _ => lower_in_pieces::<1>(text, lowered),
    }
}

/// Each piece is a few vector instructions. The last overlaps the one before it, since a loop over
/// the odd bytes would take longer than all the rest.
#[inline(always)]
fn lower_in_pieces<const N: usize>(text: &[u8], lowered: &mut [u8]) -> bool {
    let mut bits = [0; N];
    let mut lower = |piece: &[u8; N]| {
        bits = std::array::from_fn(|index| bits[index] | piece[index]);
        piece.map(|byte| byte.to_ascii_lowercase())
    };
    for (to, from) in zip(lowered.as_chunks_mut().0, text.as_chunks().0) {
        *to = lower(from);
    }
    if let (Some(to), Some(from)) = (lowered.last_chunk_mut(), text.last_chunk()) {
        *to = lower(from);
    }
    bits.is_ascii()
}

impl PartialEq for Fold {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl fmt::Debug for Fold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fold({:016x})", self.digest)
    }
}
