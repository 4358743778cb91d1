//! The sequence of requests, kept out of memory once it is long.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use super::KeyId;

/// Requests that are read back at a time: 256 KiB.
const CHUNK: usize = 1 << 16;
/// Requests that wait in memory before they go to the file: 4 MiB.
const BUFFERED: usize = 1 << 20;

/// Written once, then read from the start by any number of threads.
#[derive(Default)]
pub(super) struct Spool {
    /// Has no name, so it vanishes with the process.
    file: Option<Mutex<File>>,
    in_file: u64,
    tail: Vec<KeyId>,
}

impl Spool {
    pub(super) fn len(&self) -> u64 {
        self.in_file + self.tail.len() as u64
    }

    pub(super) fn extend(&mut self, ids: &[KeyId]) -> io::Result<()> {
        if self.tail.len() + ids.len() > BUFFERED {
            let file = match &mut self.file {
                Some(file) => file,
                None => self.file.insert(Mutex::new(tempfile::tempfile()?)),
            };
            let file = file.get_mut().unwrap_or_else(PoisonError::into_inner);
            file.write_all(bytemuck::cast_slice(&self.tail))?;
            self.in_file += self.tail.len() as u64;
            self.tail.clear();
        }
        self.tail.extend_from_slice(ids);
        Ok(())
    }

    pub(super) fn for_each_chunk(&self, mut visit: impl FnMut(&[KeyId])) -> io::Result<()> {
        if let Some(file) = &self.file {
            let mut buffer = vec![0; CHUNK];
            for start in (0..self.in_file).step_by(CHUNK) {
                let chunk = &mut buffer[..(self.in_file - start).min(CHUNK as u64) as usize];
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(start * size_of::<KeyId>() as u64))?;
                file.read_exact(bytemuck::cast_slice_mut(chunk))?;
                drop(file);
                visit(chunk);
            }
        }
        self.tail.chunks(CHUNK).for_each(visit);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_sequence_leaves_memory_and_comes_back_whole_to_each_reader() {
        let ids: Vec<KeyId> = (0..2 * BUFFERED as KeyId + 12_345).collect();
        let mut spool = Spool::default();
        for piece in ids.chunks(1_000) {
            spool.extend(piece).unwrap();
            assert!(spool.tail.len() <= BUFFERED);
        }
        assert_eq!(spool.len(), ids.len() as u64);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let mut read = Vec::new();
                    spool
                        .for_each_chunk(|chunk| read.extend_from_slice(chunk))
                        .unwrap();
                    assert!(read == ids);
                });
            }
        });
    }
}
