//! A look at the start of an input that may be a pipe.

use std::io::{self, BufRead, Cursor, Read};

use super::RecordError;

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

    /// Whether the input certainly ends here.
    pub fn is_whole_input(&self) -> bool {
        self.0.len() < HEAD_BYTES
    }

    /// The input from its first byte again.
    pub fn put_back<R: BufRead>(self, rest: R) -> io::Chain<Cursor<Vec<u8>>, R> {
        Cursor::new(self.0).chain(rest)
    }
}
