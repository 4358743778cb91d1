//! Splits delimited text into rows of fields, and knows exactly where each row stands.

use std::io::BufRead;
use std::ops::Range;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::{MAX_RECORD_BYTES, RecordError, without_mark};

/// Holds one row at a time.
pub(super) struct Rows<R> {
    input: R,
    parser: Reader,
    quotes: bool,
    /// The row as it stands in the input.
    raw: Vec<u8>,
    /// The row's fields, end to end, and where each ends. Both are longer than the row needs.
    text: Vec<u8>,
    ends: Vec<usize>,
    width: usize,
    line: u64,
    next_line: u64,
    span: Range<u64>,
}

impl<R: BufRead> Rows<R> {
    /// `input` starts at byte `offset` of the file, which is on line `line`.
    pub(super) fn new(input: R, separator: u8, quotes: bool, offset: u64, line: u64) -> Self {
        let mut parser = ReaderBuilder::new()
            .delimiter(separator)
            .quoting(quotes)
            .build();
        // The parser drops a byte-order mark from the first bytes that it sees, wherever in the
        // file those are. An empty line goes first, so that it drops none.
        parser.read_record(b"\n", &mut [0], &mut [0]);
        Self {
            input,
            parser,
            quotes,
            raw: Vec::new(),
            text: vec![0; 1024],
            ends: vec![0; 32],
            width: 0,
            line,
            next_line: line,
            span: offset..offset,
        }
    }

    pub(super) fn line(&self) -> u64 {
        self.line
    }

    pub(super) fn next_line(&self) -> u64 {
        self.next_line
    }

    pub(super) fn span(&self) -> Range<u64> {
        self.span.clone()
    }

    pub(super) fn raw(&self) -> &[u8] {
        &self.raw
    }

    pub(super) fn field(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[index]]
    }

    pub(super) fn fields(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.width).map(|index| self.field(index))
    }

    /// Moves to the next row that is not an empty line, and says whether there was one.
    pub(super) fn advance(&mut self) -> Result<bool, RecordError> {
        loop {
            match self.input.fill_buf()?.first() {
                None => return Ok(false),
                Some(&end @ (b'\n' | b'\r')) => {
                    self.consume(1);
                    self.finish_line(end)?;
                }
                Some(_) => break,
            }
        }
        self.line = self.next_line;
        self.span.start = self.span.end;
        self.parse_row()?;

        let mut row = self.raw.as_slice();
        let mut end = b'\n';
        if let Some((&last @ (b'\n' | b'\r'), before)) = row.split_last() {
            (end, row) = (last, before);
        }
        let mut is_sound = true;
        if self.quotes && memchr::memchr(b'"', row).is_some() {
            is_sound = self.quotes_enclose_fields(row);
            self.next_line += line_ends(row);
        }
        if self.finish_line(end)? {
            self.raw.push(b'\n');
        }
        is_sound
            .then_some(true)
            .ok_or(RecordError::Quotes { line: self.line })
    }

    fn parse_row(&mut self) -> Result<(), RecordError> {
        self.raw.clear();
        self.width = 0;
        let mut length = 0;
        loop {
            let input = self.input.fill_buf()?;
            let (outcome, read, written, fields) = (self.parser).read_record(
                input,
                &mut self.text[length..],
                &mut self.ends[self.width..],
            );
            self.raw.extend_from_slice(&input[..read]);
            self.consume(read);
            length += written;
            self.width += fields;
            if self.raw.len() > MAX_RECORD_BYTES {
                return Err(RecordError::TooLong { line: self.line });
            }
            match outcome {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.text.resize(self.text.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                ReadRecordResult::Record | ReadRecordResult::End => return Ok(()),
            }
        }
    }

    /// The parser accepts any quoting, and would let a stray quote join rows or alter a key. Here
    /// each quoted field must take just the room that quoting its value takes.
    fn quotes_enclose_fields(&self, row: &[u8]) -> bool {
        let mut at = 0;
        self.fields().all(|field| {
            let quoted = row.get(at) == Some(&b'"');
            at += field.len();
            if quoted {
                at += 2 + memchr::memchr_iter(b'"', field).count();
            }
            let closed = !quoted || row.get(at - 1) == Some(&b'"');
            at += 1;
            closed
        }) && at == row.len() + 1
    }

    /// Counts a line whose end began with `end`, and says whether it took the rest of a CRLF.
    fn finish_line(&mut self, end: u8) -> Result<bool, RecordError> {
        self.next_line += 1;
        let is_crlf = end == b'\r' && self.input.fill_buf()?.first() == Some(&b'\n');
        if is_crlf {
            self.consume(1);
        }
        Ok(is_crlf)
    }

    fn consume(&mut self, bytes: usize) {
        self.input.consume(bytes);
        self.span.end += bytes as u64;
    }
}

impl<'a> Rows<&'a [u8]> {
    /// Reads the start of a file, after its byte-order mark.
    pub(super) fn from_start(head: &'a [u8], separator: u8, quotes: bool) -> Self {
        let text = without_mark(head);
        Self::new(text, separator, quotes, (head.len() - text.len()) as u64, 1)
    }
}

fn line_ends(text: &[u8]) -> u64 {
    memchr::memchr2_iter(b'\n', b'\r', text)
        .filter(|&at| !text[at..].starts_with(b"\r\n"))
        .count() as u64
}

/// Whether a row holds nothing, as the rows that spreadsheets leave between and below data.
pub(super) fn is_blank<'a>(mut fields: impl Iterator<Item = &'a [u8]>) -> bool {
    fields.all(|field| field.trim_ascii().is_empty())
}
