//! Splits a client's bytes into requests.
//!
//! A request is a flat array of bulk strings, or an inline command. The decoder resumes where it
//! stopped, so a request that arrives a byte at a time costs no more than linear time, and it sets no
//! memory aside for a length that has only been announced.

mod inline;
#[cfg(test)]
mod tests;

use std::ops::Range;

/// The longest inline command, as in Redis.
const LONGEST_INLINE: usize = 64 << 10;

/// A read is given room for at least this much. Most connections never need more.
const SMALLEST_READ: usize = 1 << 10;
/// A connection that fills its buffer gets a larger one, up to this.
const LARGEST_READ: usize = 16 << 10;

/// The most that one request may hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    /// Below 4 GiB.
    pub(super) bytes: usize,
    pub(super) words: usize,
}

/// Input after which the start of the next request cannot be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Malformed {
    #[error("a length is not a number followed by CRLF")]
    Length,
    #[error("a command is a flat array of bulk strings")]
    NotBulk,
    #[error("a bulk string is longer than its length says")]
    Overrun,
    #[error("a command may take at most {0} bytes")]
    TooLarge(usize),
    #[error("a command may have at most {0} words")]
    TooManyWords(usize),
    #[error("unbalanced quotes in request")]
    Quotes,
    #[error("this is an HTTP request, and this port speaks the Redis protocol")]
    Http,
    #[error("this is a TLS handshake, and the server has no certificate")]
    Tls,
}

/// A command's name and arguments.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    bytes: &'a [u8],
    /// Never empty.
    words: &'a [Range<u32>],
}

impl<'a> Request<'a> {
    #[inline]
    pub(super) fn name(self) -> &'a [u8] {
        self.word(&self.words[0])
    }

    #[inline]
    pub(super) fn arguments(self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        self.words[1..].iter().map(move |word| self.word(word))
    }

    /// The bytes that it took on the wire.
    pub(super) fn size(self) -> usize {
        self.bytes.len()
    }

    pub(super) fn keep(self) -> KeptRequest {
        KeptRequest(self.bytes.into(), self.words.into())
    }

    #[inline]
    fn word(self, word: &Range<u32>) -> &'a [u8] {
        &self.bytes[word.start as usize..word.end as usize]
    }
}

/// A request that outlives the decoder's buffer.
pub(super) struct KeptRequest(Box<[u8]>, Box<[Range<u32>]>);

impl KeptRequest {
    pub(super) fn get(&self) -> Request<'_> {
        let (bytes, words) = (&self.0, &self.1);
        Request { bytes, words }
    }

    pub(super) fn footprint(&self) -> usize {
        size_of::<Self>() + self.0.len() + size_of_val(&*self.1)
    }
}

#[derive(Default)]
pub(super) struct Decoder {
    buffer: Vec<u8>,
    /// Where the unfinished request begins in the buffer.
    start: usize,
    /// How many of its bytes need not be looked at again.
    scanned: usize,
    /// How many words its header announced, or 0 before that.
    announced: usize,
    /// Its words so far, from its start.
    words: Vec<Range<u32>>,
}

impl Decoder {
    /// Drops the finished requests and sizes the buffer for a read, once [`next`](Self::next) is dry.
    pub(super) fn prepare(&mut self) {
        let was_full = self.buffer.len() == self.buffer.capacity();
        self.buffer.drain(..std::mem::take(&mut self.start));
        if self.buffer.len() < LARGEST_READ / 2 {
            self.buffer.shrink_to(LARGEST_READ);
            self.words.shrink_to(LARGEST_READ / 16);
        }
        let room = match self.buffer.capacity() {
            small @ ..LARGEST_READ if was_full => small + 1,
            _ => 0,
        };
        self.buffer.reserve(room.max(SMALLEST_READ));
    }

    /// The buffer to append to.
    pub(super) fn input(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    /// Whether part of a request has arrived.
    pub(super) fn is_mid_request(&self) -> bool {
        self.start < self.buffer.len()
    }

    pub(super) fn footprint(&self) -> usize {
        self.buffer.capacity() + self.words.capacity() * size_of::<Range<u32>>()
    }

    /// The next request, or `None` until more bytes have arrived.
    #[inline]
    pub(super) fn next(&mut self, bounds: Bounds) -> Result<Option<Request<'_>>, Malformed> {
        loop {
            if self.announced == 0 {
                self.words.clear();
            }
            let complete = match self.buffer.get(self.start) {
                None => false,
                Some(b'*') => self.scan_array(bounds)?,
                Some(_) => self.scan_inline(bounds)?,
            };
            if !complete {
                return Ok(None);
            }
            let request = self.start..self.start + self.scanned;
            (self.start, self.scanned, self.announced) = (request.end, 0, 0);
            // Redis ignores blank lines and empty arrays, and `redis-cli --pipe` relies on it.
            if !self.words.is_empty() {
                let (bytes, words) = (&self.buffer[request], &self.words);
                return Ok(Some(Request { bytes, words }));
            }
        }
    }

    #[inline]
    fn scan_array(&mut self, bounds: Bounds) -> Result<bool, Malformed> {
        let input = &self.buffer[self.start..];
        if self.announced == 0 {
            let Some((words, header)) = length(input, b'*')? else {
                return Ok(false);
            };
            if words > bounds.words as u64 {
                return Err(Malformed::TooManyWords(bounds.words));
            }
            (self.announced, self.scanned) = (words as usize, header);
        }
        while self.words.len() < self.announced {
            let Some((bytes, header)) = length(&input[self.scanned..], b'$')? else {
                return Ok(false);
            };
            let start = self.scanned + header;
            if start as u64 + bytes + 2 > bounds.bytes as u64 {
                return Err(Malformed::TooLarge(bounds.bytes));
            }
            let end = start + bytes as usize;
            match input.get(end..end + 2) {
                Some(b"\r\n") => self.words.push(start as u32..end as u32),
                Some(_) => return Err(Malformed::Overrun),
                None => return Ok(false),
            }
            self.scanned = end + 2;
        }
        Ok(true)
    }

    fn scan_inline(&mut self, bounds: Bounds) -> Result<bool, Malformed> {
        let input = &mut self.buffer[self.start..];
        if input.starts_with(&[0x16, 0x03]) {
            return Err(Malformed::Tls);
        }
        let longest = bounds.bytes.min(LONGEST_INLINE);
        let searched = input.len().min(longest);
        let Some(newline) = memchr::memchr(b'\n', &input[self.scanned..searched]) else {
            self.scanned = searched;
            return if searched < longest {
                Ok(false)
            } else {
                Err(Malformed::TooLarge(longest))
            };
        };
        self.scanned += newline + 1;
        inline::split(&mut input[..self.scanned], &mut self.words)?;
        if self.words.len() > bounds.words {
            return Err(Malformed::TooManyWords(bounds.words));
        }
        Ok(true)
    }
}

/// Reads a header such as `$12\r\n`, and returns its number and its own length.
#[inline]
fn length(input: &[u8], kind: u8) -> Result<Option<(u64, usize)>, Malformed> {
    const MOST_DIGITS: usize = 18;
    if input.first().is_some_and(|&first| first != kind) {
        return Err(Malformed::NotBulk);
    }
    let mut number = 0;
    for (at, &byte) in input.iter().enumerate().skip(1) {
        match (byte, at) {
            (b'0'..=b'9', ..=MOST_DIGITS) => number = number * 10 + u64::from(byte - b'0'),
            (b'\r', 2..) => {
                return match input.get(at + 1) {
                    Some(b'\n') => Ok(Some((number, at + 2))),
                    Some(_) => Err(Malformed::Length),
                    None => Ok(None),
                };
            }
            _ => return Err(Malformed::Length),
        }
    }
    Ok(None)
}
