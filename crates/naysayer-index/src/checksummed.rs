//! A reader or writer that knows what has passed through it.

use std::io::{self, BufRead, BufReader, Read, Write};

use xxhash_rust::xxh3::Xxh3Default;

pub(crate) struct Checksummed<T> {
    inner: T,
    hasher: Xxh3Default,
    passed: u64,
}

impl<T> Checksummed<T> {
    pub(crate) fn new(inner: T) -> Self {
        Self {
            inner,
            hasher: Xxh3Default::new(),
            passed: 0,
        }
    }

    pub(crate) fn checksum(&self) -> u64 {
        self.hasher.digest()
    }

    pub(crate) fn passed(&self) -> u64 {
        self.passed
    }

    /// What is read or written through this does not count.
    pub(crate) fn bypass(&mut self) -> &mut T {
        &mut self.inner
    }

    pub(crate) fn into_inner(self) -> T {
        self.inner
    }

    fn pass(&mut self, bytes: &[u8]) -> usize {
        self.hasher.update(bytes);
        self.passed += bytes.len() as u64;
        bytes.len()
    }
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        Ok(self.pass(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<R: Read> Read for Checksummed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        Ok(self.pass(&buffer[..count]))
    }
}

impl<R: Read> BufRead for Checksummed<&mut BufReader<R>> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.inner.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.hasher.update(&self.inner.buffer()[..count]);
        self.passed += count as u64;
        self.inner.consume(count);
    }
}
