//! The indexed file, as far as it reached when it was opened.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::ops::Range;
use std::path::Path;

use naysayer_input::records::Head;

use crate::checksummed::Checksummed;
use crate::error::Error;
use crate::granule::Granule;
use crate::stamp::Stamp;

/// Small enough to stay in the cache between being read, checksummed and searched.
pub(crate) const CHUNK_BYTES: usize = 128 << 10;

pub(crate) struct Data {
    file: File,
    pub(crate) stamp: Stamp,
    pub(crate) permissions: Permissions,
    window: Vec<u8>,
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
            window: Vec::new(),
        })
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Result<Take<&File>, Error> {
        section(&self.file, range).map_err(Error::reading)
    }

    /// The start of the file, which must be plain text.
    pub(crate) fn head(&self) -> Result<Head, Error> {
        let head = Head::take(&mut self.read(0..self.stamp.bytes)?).map_err(Error::reading)?;
        if let Some(packing) = head.packing() {
            return Err(Error::Compressed(packing));
        }
        head.check_encoding()?;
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
    pub(crate) fn verify(&mut self, granule: &Granule) -> Result<(), Error> {
        self.verify_and_search(granule, 0, |_| false).map(drop)
    }

    /// Also says whether `holds` is true of any window on those bytes. Every run of `reach` bytes
    /// lies whole within some window.
    pub(crate) fn verify_and_search(
        &mut self,
        granule: &Granule,
        reach: usize,
        holds: impl Fn(&[u8]) -> bool,
    ) -> Result<bool, Error> {
        let input = section(&self.file, granule.start.offset..granule.end.offset);
        let mut input = Checksummed::new(input.map_err(Error::reading)?);
        self.window
            .resize(self.window.len().max(reach + CHUNK_BYTES), 0);
        let (mut kept, mut held) = (0, false);
        while let left @ 1.. = granule.bytes() - input.passed() {
            let end = kept + left.min(CHUNK_BYTES as u64) as usize;
            let outcome = input.read_exact(&mut self.window[kept..end]);
            outcome.map_err(Error::reading)?;
            held = held || holds(&self.window[..end]);
            kept = reach.min(end);
            self.window.copy_within(end - kept..end, 0);
        }
        if input.checksum() != granule.checksum {
            return Err(Error::REWRITTEN);
        }
        Ok(held)
    }
}

fn section(mut file: &File, range: Range<u64>) -> io::Result<Take<&File>> {
    file.seek(SeekFrom::Start(range.start))?;
    Ok(file.take(range.end - range.start))
}
