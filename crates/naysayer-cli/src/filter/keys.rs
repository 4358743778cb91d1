//! Reads the KEYS argument.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use naysayer_filter::Hashed;
use naysayer_input::{Batch, Lines, Progress};
use tempfile::SpooledTempFile;

use super::any::{AnyFilter, Layout};
use crate::output::progress_bar;

pub(super) struct Keys {
    lines: Lines,
    progress: Progress,
    bar: ProgressBar,
}

impl Keys {
    pub(super) fn open(path: Option<&Path>) -> Result<Self> {
        let input = naysayer_input::open(path)?;
        Ok(Self {
            progress: input.progress(),
            lines: Lines::new(input),
            bar: ProgressBar::hidden(),
        })
    }

    /// Shows a progress bar, for commands whose results do not share the terminal with it.
    pub(super) fn with_progress(mut self) -> Self {
        self.bar = progress_bar("reading keys", self.progress.total());
        self
    }

    pub(super) fn for_each(mut self, mut visit: impl FnMut(Batch<'_>) -> Result<()>) -> Result<()> {
        while let Some(batch) = self.lines.next_batch()? {
            visit(batch)?;
            self.bar.set_position(self.progress.done());
        }
        Ok(())
    }

    pub(super) fn insert_into(self, filter: &mut AnyFilter) -> Result<()> {
        self.for_each(|batch| {
            filter.insert(batch);
            Ok(())
        })
    }
}

/// Keys set aside until all are counted and their filter can be sized, since a pipe cannot be read
/// twice. For the blocked layout their hashes are enough.
pub(super) struct Spool {
    file: SpooledTempFile,
    count: u64,
}

impl Spool {
    const MEMORY_BYTES: usize = 8 << 20;
    const BUFFER_BYTES: usize = 64 << 10;

    pub(super) fn fill(keys: Keys, layout: Layout, seed: u64) -> Result<Self> {
        const FAILED: &str = "cannot keep the keys in a temporary file (with -n, none is needed)";
        let file = SpooledTempFile::new(Self::MEMORY_BYTES);
        let mut writer = BufWriter::with_capacity(Self::BUFFER_BYTES, file);
        let mut count = 0;
        keys.for_each(|batch| {
            count += batch.keys().len() as u64;
            let written = batch.keys().try_for_each(|key| match layout {
                Layout::Blocked => writer.write_all(&Hashed::new(key, seed).to_raw().to_ne_bytes()),
                _ => {
                    writer.write_all(&(key.len() as u32).to_ne_bytes())?;
                    writer.write_all(key)
                }
            });
            written.context(FAILED)
        })?;
        let file = writer
            .into_inner()
            .map_err(io::Error::from)
            .context(FAILED)?;
        Ok(Self { file, count })
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// `filter` must have the layout and seed that the spool was filled for.
    pub(super) fn insert_into(mut self, filter: &mut AnyFilter) -> io::Result<()> {
        self.file.rewind()?;
        let mut buffer = vec![0; Self::BUFFER_BYTES];
        match filter {
            AnyFilter::Blocked(filter) => {
                let mut left = self.count * 8;
                while left > 0 {
                    let chunk = &mut buffer[..left.min(Self::BUFFER_BYTES as u64) as usize];
                    self.file.read_exact(chunk)?;
                    left -= chunk.len() as u64;
                    let hashes = chunk.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
                    filter.extend(hashes.map(Hashed::from_raw));
                }
            }
            AnyFilter::Classic(filter) => {
                let mut reader = BufReader::with_capacity(Self::BUFFER_BYTES, self.file);
                for _ in 0..self.count {
                    let mut len = [0; 4];
                    reader.read_exact(&mut len)?;
                    buffer.resize(u32::from_ne_bytes(len) as usize, 0);
                    reader.read_exact(&mut buffer)?;
                    filter.insert(&buffer);
                }
            }
        }
        Ok(())
    }
}
