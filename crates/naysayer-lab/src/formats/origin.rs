//! An account of one file's reading.

use naysayer_input::records::RecordError;

use super::Format;
use crate::{Cell, Error};

const BAD_ROWS_SHOWN: usize = 5;

/// How a file was read, and what in it gave no key.
#[derive(Debug, Clone)]
pub struct Origin {
    pub(super) name: String,
    pub(super) format: Format,
    pub(super) header_line: Option<u64>,
    pub(super) not_lookups: u64,
    /// Keys are never trimmed, but a space at either end is seldom meant.
    pub(super) padded_keys: u64,
    bad_rows: u64,
    first_bad_rows: Vec<String>,
}

impl Origin {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            format: Format::Lines,
            header_line: None,
            not_lookups: 0,
            padded_keys: 0,
            bad_rows: 0,
            first_bad_rows: Vec::new(),
        }
    }

    pub(super) fn count_bad_row(&mut self, error: &RecordError) {
        self.bad_rows += 1;
        if self.first_bad_rows.len() < BAD_ROWS_SHOWN {
            self.first_bad_rows.push(error.to_string());
        }
    }

    /// The file's path, or "standard input".
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The format that it was read as.
    pub fn format(&self) -> Format {
        self.format
    }

    /// A sentence for each kind of line that was left out, or that may not be what was meant.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(line @ 2..) = self.header_line {
            notes.push(format!(
                "The header is on line {line}; what stands above it was left out."
            ));
        }
        if self.not_lookups > 0 {
            let what = match self.format {
                Format::AccessLog => "Requests other than GET and HEAD",
                _ => "Commands that read no key",
            };
            notes.push(format!(
                "{what} were left out: {}.",
                Cell::Count(self.not_lookups)
            ));
        }
        if self.padded_keys > 0 {
            notes.push(format!(
                "Keys that start or end with white space, which is part of the key: {}.",
                Cell::Count(self.padded_keys)
            ));
        }
        if self.bad_rows > 0 {
            let (count, first) = (Cell::Count(self.bad_rows), self.first_bad_rows.join("; "));
            let more = if self.bad_rows > BAD_ROWS_SHOWN as u64 {
                "; …"
            } else {
                ""
            };
            notes.push(format!("Bad rows were left out: {count} ({first}{more})."));
        }
        notes
    }

    pub(crate) fn has_no_keys(&self) -> Error {
        let problem = std::iter::once("it holds no keys".to_owned()).chain(self.notes());
        Error::Input {
            name: self.name.clone(),
            problem: problem.collect::<Vec<_>>().join(". "),
        }
    }
}
