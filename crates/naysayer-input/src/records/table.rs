//! CSV, TSV and their relatives.

use std::io::{self, BufRead, Read};

use super::rows::{Rows, is_blank};
use super::{Record, RecordError, Records, TableLayout, without_mark};

/// Reads the chosen columns of a delimited table.
///
/// Empty rows and repeats of the header, as in files joined with `cat`, are not records. A row
/// with another number of fields than the header is a bad row, since its columns may have moved.
pub struct TableReader<R> {
    rows: Rows<R>,
    layout: TableLayout,
    record: Record,
}

impl<R: BufRead> TableReader<R> {
    /// Reads a table from the first byte of its file.
    pub fn new(mut input: R, layout: TableLayout) -> io::Result<Self> {
        io::copy(
            &mut input.by_ref().take(layout.data_offset),
            &mut io::sink(),
        )?;
        let (offset, line) = (layout.data_offset, layout.data_line);
        Ok(Self::resume(input, layout, offset, line))
    }

    /// Reads on from a record's start, which is byte `offset` of the file, on line `line`.
    pub fn resume(input: R, layout: TableLayout, offset: u64, line: u64) -> Self {
        Self {
            rows: Rows::new(input, layout.separator, layout.quotes, offset, line),
            layout,
            record: Record::default(),
        }
    }

    fn repeats_header(&self) -> bool {
        // In a table of one column, the header's text could as well be a value.
        let header = self
            .layout
            .header
            .as_ref()
            .filter(|header| header.len() > 1);
        header.is_some_and(|header| self.rows.fields().map(without_mark).eq(header))
    }
}

impl<R: BufRead> Records for TableReader<R> {
    fn next_record(&mut self) -> Result<Option<&Record>, RecordError> {
        while self.rows.advance()? {
            if is_blank(self.rows.fields()) || self.repeats_header() {
                continue;
            }
            let (found, width) = (self.rows.fields().len(), self.layout.width);
            if found < width || !is_blank(self.rows.fields().skip(width)) {
                let fields = if found == 1 { "field" } else { "fields" };
                return Err(RecordError::BadRow {
                    line: self.rows.line(),
                    problem: format!("{found} {fields}, where the table has {width}"),
                });
            }
            self.record
                .start(self.rows.line(), self.rows.span(), self.rows.raw());
            for &position in &self.layout.positions {
                self.record
                    .push((position < found).then(|| self.rows.field(position)));
            }
            return Ok(Some(&self.record));
        }
        Ok(None)
    }

    fn next_line(&self) -> u64 {
        self.rows.next_line()
    }

    fn ended_mid_line(&self) -> bool {
        let raw = self.rows.raw();
        !raw.is_empty() && memchr::memchr2(b'\n', b'\r', raw).is_none()
    }
}
