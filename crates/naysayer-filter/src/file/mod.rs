//! Naysayer's file format: a header, the words, and a checksum. All numbers are little-endian.

mod blocked;
#[cfg(feature = "classic")]
mod classic;
mod growing;
mod header;

use std::io::{self, Read, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::Xxh3Default;

use self::header::{Header, Kind};
use crate::error::ReadError;
use crate::memory::{LINE_BYTES, Lines};

/// Small enough to still be in the cache when it is checksummed.
const CHUNK_BYTES: usize = 128 << 10;

const CHECKSUM_BYTES: u64 = 8;

/// The length of a stored filter with `bits` bits.
fn stored_len(bits: u64) -> u64 {
    Header::BYTES as u64 + bits.div_ceil(64) * 8 + CHECKSUM_BYTES
}

fn write(mut writer: impl Write, header: &Header, words: &[AtomicU64]) -> io::Result<()> {
    let mut checksum = Xxh3Default::new();
    let mut write = |bytes: &[u8]| {
        checksum.update(bytes);
        writer.write_all(bytes)
    };
    write(&header.encode())?;
    write_words(words, u64::to_le_bytes, write)?;
    writer.write_all(&checksum.digest().to_le_bytes())
}

/// Reads each word once, so that what is checksummed is what is written, even during inserts.
fn write_words(
    words: &[AtomicU64],
    encode: impl Fn(u64) -> [u8; 8],
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut copy = Vec::new();
    words.chunks(CHUNK_BYTES / 8).try_for_each(|chunk| {
        copy.clear();
        copy.extend(chunk.iter().map(|word| encode(word.load(Relaxed))));
        write(copy.as_flattened())
    })
}

/// Reads what follows `header`. `limit` bounds the whole filter, header included.
fn read_body(
    mut reader: impl Read,
    header: &Header,
    limit: Option<u64>,
) -> Result<Lines, ReadError> {
    let mut checksum = Xxh3Default::new();
    checksum.update(&header.encode());
    let room = limit.map(|limit| limit.saturating_sub(Header::BYTES as u64 + CHECKSUM_BYTES));
    let lines = read_words(&mut reader, header.bits, room, |chunk| {
        checksum.update(chunk.as_flattened());
        for word in chunk {
            *word = u64::from_le_bytes(*word).to_ne_bytes();
        }
    })?;
    if u64::from_le_bytes(read_array(reader)?) != checksum.digest() {
        return Err(ReadError::Damaged("its checksum does not match"));
    }
    Ok(lines)
}

/// Reads the words that hold `bits` bits, and lets `decode` put them in native byte order.
///
/// `room` is the number of bytes known to be there. Without it, the bytes have to arrive before the
/// filter is allocated, since a header alone proves nothing.
fn read_words(
    reader: &mut dyn Read,
    bits: u64,
    room: Option<u64>,
    mut decode: impl FnMut(&mut [[u8; 8]]),
) -> Result<Lines, ReadError> {
    let len = bits.div_ceil(64) * 8;
    let Some(room) = room else {
        let mut arrived = Vec::new();
        let room = reader.take(len).read_to_end(&mut arrived)? as u64;
        return read_words(&mut arrived.as_slice(), bits, Some(room), decode);
    };
    if len > room {
        return Err(ReadError::Truncated);
    }
    let mut lines = Lines::zeroed(len.div_ceil(LINE_BYTES))?;
    for chunk in lines.bytes_mut()[..len as usize].chunks_mut(CHUNK_BYTES) {
        reader.read_exact(chunk)?;
        decode(chunk.as_chunks_mut().0);
    }
    Ok(lines)
}

fn read_array<const N: usize>(mut reader: impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}
