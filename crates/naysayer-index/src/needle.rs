//! Rules out a granule without parsing it, which is most of what a false positive would cost.

use memchr::memmem::{self, Finder};

use crate::scan::Format;

/// The length of `\u0041`.
const ESCAPE_BYTES: usize = 6;

/// A part of a value that shows in the text of every row that has the value.
pub(crate) struct Needle<'a> {
    finder: Finder<'a>,
    /// In JSON, the part's UTF-16 units, any of which may be spelled `\uXXXX` instead.
    units: Vec<u16>,
}

impl<'a> Needle<'a> {
    pub(crate) fn new(value: &'a [u8], format: &Format) -> Self {
        let is_json = *format == Format::JsonLines;
        let has_short_escape =
            |byte: &u8| *byte == b'"' || (is_json && matches!(byte, b'\\' | b'/' | ..b' '));
        let parts = value.split(has_short_escape);
        let part = parts.max_by_key(|part| part.len()).unwrap_or_default();
        let mut units = Vec::new();
        if is_json {
            units.extend(String::from_utf8_lossy(part).encode_utf16());
            units.sort_unstable();
        }
        Self {
            finder: Finder::new(part),
            units,
        }
    }

    /// The most bytes that one sign of the value takes.
    pub(crate) fn reach(&self) -> usize {
        self.finder.needle().len().max(ESCAPE_BYTES)
    }

    pub(crate) fn may_be_in(&self, text: &[u8]) -> bool {
        let is_ours = |unit| self.units.binary_search(&unit).is_ok();
        self.finder.find(text).is_some() || (!self.units.is_empty() && escapes(text).any(is_ours))
    }
}

fn escapes(text: &[u8]) -> impl Iterator<Item = u16> {
    memmem::find_iter(text, br"\u").filter_map(|at| {
        let digits = text.get(at + 2..at + ESCAPE_BYTES)?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    })
}
