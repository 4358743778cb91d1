//! A look at the start of an input that may be a pipe.

use std::io::{self, BufRead, Cursor, Read};

use super::RecordError;
use crate::open::{is_gzip, is_zstd};

const HEAD_BYTES: usize = 256 << 10;

/// The first 256 KiB of an input, from which its format and layout are told.
#[derive(Debug)]
pub struct Head(Vec<u8>);

impl Head {
    /// Takes the start of `input`.
    pub fn take(input: &mut impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        input.take(HEAD_BYTES as u64).read_to_end(&mut bytes)?;
        Ok(Self(bytes))
    }

    /// The bytes that were taken.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Refuses the UTF-16 that some spreadsheets save, whose keys would match nothing.
    pub fn check_encoding(&self) -> Result<(), RecordError> {
        match self.0[..] {
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => Err(RecordError::Layout(
                "it is UTF-16 text; save it as UTF-8".into(),
            )),
            _ => Ok(()),
        }
    }

    /// The compression or container that the bytes are in, if its signature is a well-known one.
    pub fn packing(&self) -> Option<&'static str> {
        Some(match self.0[..] {
            _ if is_gzip(&self.0) => "gzip",
            _ if is_zstd(&self.0) => "zstd",
            [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, 0x26, ..] => "bzip2",
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => "xz",
            [0x04, 0x22, 0x4D, 0x18, ..] => "LZ4",
            [b'7', b'z', 0xBC, 0xAF, ..] => "7z",
            [b'P', b'K', 3, 4, ..] => "zip, as .xlsx and .ods are",
            [b'P', b'A', b'R', b'1', 0x15, ..] => "Parquet",
            _ => return None,
        })
    }

    /// Whether the input certainly ends here.
    pub fn is_whole_input(&self) -> bool {
        self.0.len() < HEAD_BYTES
    }

    /// The input from its first byte again.
    pub fn put_back<R: BufRead>(self, rest: R) -> io::Chain<Cursor<Vec<u8>>, R> {
        Cursor::new(self.0).chain(rest)
    }
}
