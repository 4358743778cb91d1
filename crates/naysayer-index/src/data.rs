//! The indexed file, as far as it reached when it was opened.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::ops::Range;
use std::path::Path;

use naysayer_input::NotText;
use naysayer_input::records::Head;
use xxhash_rust::xxh3::Xxh3Default;

use crate::error::Error;
use crate::granule::Granule;
use crate::stamp::Stamp;

/// Small enough to stay in the cache between being read and being searched.
pub(crate) const CHUNK_BYTES: usize = 128 << 10;

pub(crate) struct Data {
    file: File,
    pub(crate) stamp: Stamp,
    pub(crate) permissions: Permissions,
}

impl Data {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        // Opening a pipe would wait for its writer.
        if path.as_os_str() == "-" || !fs::metadata(path).map_err(Error::reading)?.is_file() {
            return Err(Error::NotAFile);
        }
        let file = File::open(path).map_err(Error::reading)?;
        let metadata = file.metadata().map_err(Error::reading)?;
        Ok(Self {
            file,
            stamp: Stamp::of(&metadata),
            permissions: metadata.permissions(),
        })
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Result<Take<&File>, Error> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(range.start))
            .map_err(Error::reading)?;
        Ok(file.take(range.end - range.start))
    }

    /// The start of the file, which must be plain text.
    pub(crate) fn head(&self) -> Result<Head, Error> {
        let head = Head::take(&mut self.read(0..self.stamp.bytes)?).map_err(Error::reading)?;
        if let Some(NotText::Compressed(packing)) = head.not_text() {
            return Err(Error::Compressed(packing));
        }
        head.check_text()?;
        Ok(head)
    }

    /// Whether nothing that is appended to `granule` could become part of its last row.
    pub(crate) fn is_closed(&self, granule: &Granule) -> Result<bool, Error> {
        let (end, mut last) = (granule.end.offset, [0]);
        let outcome = self.read(end - 1..end)?.read_exact(&mut last);
        outcome.map_err(Error::reading)?;
        Ok(last == *b"\n")
    }

    /// Fails unless the granule's bytes are those that were indexed.
    pub(crate) fn verify(&self, granule: &Granule) -> Result<(), Error> {
        let mut hasher = Xxh3Default::new();
        self.any_window(granule, 0, |bytes| {
            hasher.update(bytes);
            false
        })?;
        granule.must_have(hasher.digest())
    }

    /// Whether `holds` is true of any window on the granule. Each window starts with the last
    /// `overlap` bytes of the one before. Several threads can call this at once.
    pub(crate) fn any_window(
        &self,
        granule: &Granule,
        overlap: usize,
        mut holds: impl FnMut(&[u8]) -> bool,
    ) -> Result<bool, Error> {
        let chunk_at = |offset: u64| (granule.end.offset - offset).min(CHUNK_BYTES as u64) as usize;
        let mut window = vec![0; overlap + chunk_at(granule.start.offset)];
        let mut kept = 0;
        for offset in (granule.start.offset..granule.end.offset).step_by(CHUNK_BYTES) {
            let end = kept + chunk_at(offset);
            read_exact_at(&self.file, &mut window[kept..end], offset).map_err(Error::reading)?;
            if holds(&window[..end]) {
                return Ok(true);
            }
            kept = overlap.min(end);
            window.copy_within(end - kept..end, 0);
        }
        Ok(false)
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

/// Threads share the file's cursor, so they take turns.
#[cfg(not(unix))]
fn read_exact_at(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    static CURSOR: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = CURSOR.lock();
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}
