//! The skip index, on real files.

mod changes;
mod files;
mod format;
mod hostile;
mod properties;
mod size;

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

use naysayer_index::{Built, Error, Found, Index, Settings};

/// A file in a folder of its own, and the index of one of its columns.
struct Site {
    folder: tempfile::TempDir,
    file: PathBuf,
    index: Index,
}

impl Site {
    fn new(name: &str, column: &str, text: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(name);
        fs::write(&file, text).unwrap();
        let index = Index::new(&file, column.parse().unwrap());
        Self {
            folder,
            file,
            index,
        }
    }

    /// A hundred users in ten granules, indexed by name.
    fn of_users() -> Self {
        let site = Self::new("users.csv", "name", format!("id,name\n{}", users(0..100)));
        site.build(10);
        site
    }

    #[track_caller]
    fn build(&self, granule_rows: u64) -> Built {
        self.index.build(&settings(granule_rows), drop).unwrap()
    }

    fn append(&self, text: impl AsRef<[u8]>) {
        let mut file = File::options().append(true).open(&self.file).unwrap();
        file.write_all(text.as_ref()).unwrap();
    }

    /// Rewrites the file in place.
    fn edit(&self, from: &str, to: &str) {
        let text = fs::read_to_string(&self.file).unwrap();
        assert!(text.contains(from));
        fs::write(&self.file, text.replace(from, to)).unwrap();
    }

    fn search(&self, values: &[&str]) -> Result<(String, Found), Error> {
        let mut rows = Vec::new();
        let found = self.index.find(values, &mut rows)?;
        Ok((String::from_utf8(rows).unwrap(), found))
    }

    #[track_caller]
    fn find(&self, value: &str) -> String {
        self.search(&[value]).unwrap().0
    }

    #[track_caller]
    fn refuses(&self, value: &str, reason: &str) {
        let message = self.search(&[value]).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

fn settings(granule_rows: u64) -> Settings {
    let mut settings = Settings::default();
    settings.granule_rows = granule_rows;
    settings
}

fn users(ids: Range<u32>) -> String {
    ids.map(|id| format!("{id},user{id}\n")).collect()
}

/// An index's entries: all but the manifest, whose stamp is never the same twice, and the checksums.
fn entries(index: &[u8]) -> &[u8] {
    &index[hostile::manifest_end(index).unwrap() + 8..index.len() - 8]
}
