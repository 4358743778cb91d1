//! A skip index: finds a few rows in a huge CSV, TSV or JSON Lines file without reading it.
//!
//! The file is cut into *granules* of rows, and the index holds a Bloom filter of one column's
//! values for each. A search reads only the granules whose filter says "maybe".
//!
//! This crate is a part of the `naysayer` command. Its items can change in any release.
//!
//! ```
//! use naysayer_index::{Index, Settings};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("users.csv");
//! std::fs::write(&path, "id,name\n1,alice\n2,bob\n")?;
//! let index = Index::new(&path, "name".parse()?);
//! index.build(&Settings::default(), |_bytes_done| {})?;
//!
//! let mut rows = Vec::new();
//! index.find(&["bob"], &mut rows)?;
//! assert_eq!(rows, b"2,bob\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![doc(hidden)]

mod build;
mod checksummed;
mod data;
mod error;
mod find;
mod granule;
mod needle;
mod reuse;
mod scan;
mod settings;
mod sift;
mod stamp;
mod store;

use std::path::PathBuf;

pub use naysayer_input::records::{Column, Doubt, RecordError, TableOptions};
use xxhash_rust::xxh3::xxh3_64;

pub use crate::build::Built;
pub use crate::error::Error;
pub use crate::find::Found;
pub use crate::granule::Counts;
pub use crate::settings::Settings;

/// The index of one column of one file, whether or not it has been built.
#[derive(Clone, Debug)]
pub struct Index {
    file: PathBuf,
    column: Column,
    append_only: bool,
}

impl Index {
    /// Names the index. Nothing is read until it is built or searched.
    pub fn new(file: impl Into<PathBuf>, column: Column) -> Self {
        Self {
            file: file.into(),
            column,
            append_only: false,
        }
    }

    /// Promises that a file which has grown was only appended to.
    ///
    /// Without the promise, all indexed bytes of a file that has changed are compared with their
    /// checksums. With it, only the first and last granule are, so an edit between them that keeps
    /// its length can hide a row.
    #[must_use]
    pub fn append_only(mut self, promised: bool) -> Self {
        self.append_only = promised;
        self
    }

    /// Where the index is kept: `FILE.COLUMN.nsi`.
    pub fn path(&self) -> PathBuf {
        const MOST_LETTERS: usize = 40;
        let name = match &self.column {
            Column::Name(name) => name.clone(),
            Column::Number(number) => number.to_string(),
        };
        let mut plain = name.to_ascii_lowercase();
        plain.retain(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        plain.truncate(MOST_LETTERS);
        // `ID` and `id` need two files, even where file names ignore case. So do the name `2` and
        // the position.
        if plain != self.column.spelling() {
            plain = format!("{plain}-{:08x}", xxh3_64(name.as_bytes()) as u32);
        }
        let mut path = self.file.clone().into_os_string();
        path.push(format!(".{plain}.nsi"));
        path.into()
    }
}
