//! Lines with their numbers and places, for formats that have one record a line.

use std::io::{BufRead, Read};
use std::ops::Range;

use super::{MAX_RECORD_BYTES, RecordError, without_mark};

/// Reads the lines that are not blank, one at a time.
pub struct NumberedLines<R> {
    input: R,
    raw: Vec<u8>,
    number: u64,
    offset: u64,
}

/// A line without its end, or the byte-order mark before it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Line<'a> {
    /// The line's bytes.
    pub text: &'a [u8],
    /// Its number, counting from 1.
    pub number: u64,
    /// Where it stands in the input, in bytes, with its line end.
    pub span: Range<u64>,
    /// The bytes of that span.
    pub(super) with_end: &'a [u8],
}

impl<R: BufRead> NumberedLines<R> {
    /// Reads from the first byte of a file.
    pub fn new(input: R) -> Self {
        Self::resume(input, 0, 1)
    }

    /// Reads on from the start of line `line`, which is byte `offset` of the file.
    pub fn resume(input: R, offset: u64, line: u64) -> Self {
        Self {
            input,
            raw: Vec::new(),
            number: line.saturating_sub(1),
            offset,
        }
    }

    pub(super) fn next_number(&self) -> u64 {
        self.number + 1
    }

    pub(super) fn ended_mid_line(&self) -> bool {
        self.raw.last().is_some_and(|&last| last != b'\n')
    }

    /// The next line, or `None` at the end.
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>, RecordError> {
        loop {
            self.raw.clear();
            let mut limited = self.input.by_ref().take(MAX_RECORD_BYTES as u64 + 1);
            let length = limited.read_until(b'\n', &mut self.raw)?;
            if length == 0 {
                return Ok(None);
            }
            self.number += 1;
            self.offset += length as u64;
            if length > MAX_RECORD_BYTES {
                return Err(RecordError::TooLong { line: self.number });
            }
            // Each of the files that `cat` joined may have a mark.
            if !without_mark(&self.raw).trim_ascii().is_empty() {
                let with_end = without_mark(&self.raw);
                let span = self.offset - with_end.len() as u64..self.offset;
                let text = with_end.strip_suffix(b"\n").unwrap_or(with_end);
                let text = text.strip_suffix(b"\r").unwrap_or(text);
                return Ok(Some(Line {
                    text,
                    number: self.number,
                    span,
                    with_end,
                }));
            }
        }
    }
}
