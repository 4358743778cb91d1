//! Parses the file a granule at a time. Building and searching share this, so they agree on rows.

use std::fs::File;
use std::io::{BufRead, BufReader, Take};
use std::path::Path;
use std::slice;

use naysayer_input::records::{
    Column, JsonLinesReader, NumberedLines, RecordError, Records, TableLayout, TableReader,
    json_member_names,
};
use serde::{Deserialize, Serialize};

use crate::checksummed::Checksummed;
use crate::data::{CHUNK_BYTES, Data};
use crate::error::Error;
use crate::granule::{Counts, Granule, Place};
use crate::settings::Settings;

/// Everything that decides a file's granules and filters, apart from its bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub(crate) column: Column,
    pub(crate) settings: Settings,
    pub(crate) format: Format,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Format {
    Table(TableLayout),
    JsonLines,
}

impl Recipe {
    pub(crate) fn detect(
        path: &Path,
        data: &Data,
        column: &Column,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let head = data.head()?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_json = match extension.to_str() {
            Some("jsonl" | "ndjson" | "json") => true,
            Some("csv" | "tsv") => false,
            _ => first_members(head.bytes()).is_some(),
        };
        let format = if is_json {
            Format::JsonLines
        } else {
            let columns = slice::from_ref(column);
            Format::Table(TableLayout::detect(&head, columns, &settings.table)?)
        };
        Ok(Self {
            column: column.clone(),
            settings: settings.clone(),
            format,
        })
    }

    fn records<'a>(
        &self,
        input: impl BufRead + 'a,
        Place { offset, line }: Place,
    ) -> Result<Box<dyn Records + 'a>, Error> {
        Ok(match self.format.clone() {
            Format::JsonLines => Box::new(JsonLinesReader::new(
                NumberedLines::resume(input, offset, line),
                vec![self.column.clone()],
            )),
            Format::Table(layout) if offset == 0 => {
                Box::new(TableReader::new(input, layout).map_err(Error::reading)?)
            }
            Format::Table(layout) => Box::new(TableReader::resume(input, layout, offset, line)),
        })
    }
}

/// The names in the first line, if it is a JSON object.
pub(crate) fn first_members(text: &[u8]) -> Option<String> {
    json_member_names(NumberedLines::new(text).next_line().ok()??.text)
}

pub(crate) struct Scanner<'a> {
    input: BufReader<Take<&'a File>>,
    recipe: &'a Recipe,
    place: Place,
    end: u64,
    /// What is wrong with a last line that has no line end, and so may still be being written.
    pub(crate) unfinished: Option<RecordError>,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(
        data: &'a Data,
        recipe: &'a Recipe,
        start: Place,
        end: u64,
    ) -> Result<Self, Error> {
        let capacity = (end - start.offset).min(CHUNK_BYTES as u64) as usize;
        Ok(Self {
            input: BufReader::with_capacity(capacity, data.read(start.offset..end)?),
            recipe,
            place: start,
            end,
            unfinished: None,
        })
    }

    /// Reads up to `most_rows` rows, and calls `visit` with the value and the text of each that has
    /// a value.
    pub(crate) fn next_granule(
        &mut self,
        most_rows: u64,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), Error>,
    ) -> Result<Granule, Error> {
        let start = self.place;
        let mut counts = Counts::default();
        let mut input = Checksummed::new(&mut self.input);
        let mut records = self.recipe.records(&mut input, start)?;
        while counts.rows < most_rows {
            let error = match records.next_record() {
                Ok(None) => break,
                Ok(Some(record)) => {
                    counts.rows += 1;
                    if let Some(value) = record.values().next().flatten() {
                        counts.count_value(value);
                        visit(value, record.text())?;
                    }
                    continue;
                }
                Err(error) => error,
            };
            // With no good row before it, a bad line says that the whole file is of another kind.
            let is_unfinished = records.ended_mid_line() && (start.offset > 0 || counts.rows > 0);
            match error {
                RecordError::BadRow { .. } | RecordError::Quotes { .. } if is_unfinished => {
                    self.unfinished = Some(error);
                }
                RecordError::BadRow { .. } if self.recipe.settings.skip_bad_rows => {
                    counts.bad_rows += 1;
                }
                _ => return Err(error.into()),
            }
        }
        self.place.line = records.next_line();
        drop(records);
        self.place.offset += input.passed();
        if counts.rows < most_rows && self.place.offset < self.end {
            return Err(Error::Shrank);
        }
        Ok(Granule {
            start,
            end: self.place,
            checksum: input.checksum(),
            counts,
        })
    }
}
