//! Stores a [`ClassicFilter`]: in Naysayer's format, or as one of two Go libraries does.

use std::io::{self, Read, Write};
use std::sync::atomic::Ordering::Relaxed;

use super::{Header, Kind, read_array};
use crate::classic::{ClassicFilter, ClassicLayout, ClassicPlan};
use crate::error::ReadError;

const IMPOSSIBLE_SIZE: ReadError = ReadError::Damaged("its size is impossible");

impl ClassicFilter {
    /// Writes the filter in its layout's format. Other threads may insert meanwhile.
    ///
    /// # Errors
    ///
    /// If the writer fails.
    pub fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
        let (bits, hashes) = (self.plan.bits(), self.plan.hashes().into());
        let fields: &[u64] = match self.plan.layout() {
            ClassicLayout::Textbook => {
                return super::write(writer, &header(self.plan), self.words());
            }
            ClassicLayout::BitsAndBlooms => &[bits, hashes, bits],
            ClassicLayout::AtomicBloom => &[bits, hashes, bits, bits.div_ceil(64)],
        };
        for field in fields {
            writer.write_all(&field.to_be_bytes())?;
        }
        super::write_words(self.words(), u64::to_be_bytes, |bytes| {
            writer.write_all(bytes)
        })
    }

    /// Reads a filter of the given layout.
    ///
    /// A textbook filter is read up to its end and no further. The Go formats have no signature and
    /// differ in little but their length, so there the input must end with the filter. They have no
    /// checksum either: a flipped bit among the words goes unnoticed.
    ///
    /// # Errors
    ///
    /// If the reader fails, or the data is not a whole filter of that layout.
    pub fn read_from(reader: impl Read, layout: ClassicLayout) -> Result<Self, ReadError> {
        Self::read(reader, layout, None)
    }

    /// Reads from an input that has at most `limit` bytes left, straight into place.
    ///
    /// # Errors
    ///
    /// As for [`read_from`](Self::read_from).
    pub fn read_within(
        reader: impl Read,
        layout: ClassicLayout,
        limit: u64,
    ) -> Result<Self, ReadError> {
        Self::read(reader, layout, Some(limit))
    }

    fn read(
        reader: impl Read,
        layout: ClassicLayout,
        limit: Option<u64>,
    ) -> Result<Self, ReadError> {
        let filter = match layout {
            ClassicLayout::Textbook => read_textbook(reader, limit)?,
            _ => read_go(reader, layout, limit)?,
        };
        let last_word = filter.words()[filter.words().len() - 1].load(Relaxed);
        if last_word >> ((filter.plan.bits() - 1) % 64) > 1 {
            return Err(ReadError::Damaged("it has bits set past its end"));
        }
        Ok(filter)
    }
}

fn header(plan: ClassicPlan) -> Header {
    let (capacity, rate) = plan.request.unwrap_or_default();
    Header {
        hashes: plan.hashes() as u16,
        bits: plan.bits(),
        capacity,
        rate,
        ..Header::empty(Kind::Classic)
    }
}

fn read_textbook(mut reader: impl Read, limit: Option<u64>) -> Result<ClassicFilter, ReadError> {
    let found = Header::read(&mut reader, Kind::Classic)?;
    let mut plan = ClassicPlan::with_size(ClassicLayout::Textbook, found.bits, found.hashes.into())
        .map_err(|_| IMPOSSIBLE_SIZE)?;
    plan.request = found.request().ok();
    found.must_equal(&header(plan))?;
    let lines = super::read_body(reader, &found, limit)?;
    Ok(ClassicFilter { lines, plan })
}

fn read_go(
    mut reader: impl Read,
    layout: ClassicLayout,
    limit: Option<u64>,
) -> Result<ClassicFilter, ReadError> {
    let has_word_count = layout == ClassicLayout::AtomicBloom;
    let [expected, other] = match has_word_count {
        true => ["atomic-bloom", "bits-and-blooms"],
        false => ["bits-and-blooms", "atomic-bloom"],
    };
    let wrong_layout = |found| ReadError::WrongLayout { expected, found };

    let mut field = || read_array(&mut reader).map(u64::from_be_bytes);
    let bits = field()?;
    if bits.to_be_bytes() == Header::MAGIC {
        return Err(wrong_layout("one of Naysayer's own"));
    }
    let (hashes, array_bits, words) = (field()?, field()?, bits.div_ceil(64));
    let hashes = hashes.try_into().map_err(|_| IMPOSSIBLE_SIZE)?;
    let plan = ClassicPlan::with_size(layout, bits, hashes).map_err(|_| IMPOSSIBLE_SIZE)?;
    // Go's `FromWithM` leaves the array's length rounded up to whole words.
    if array_bits != bits && array_bits != words * 64 {
        return Err(IMPOSSIBLE_SIZE);
    }
    if has_word_count && field()? != words {
        return Err(wrong_layout(other));
    }

    let lines = super::read_words(&mut reader, bits, limit, |chunk| {
        for word in chunk {
            *word = u64::from_be_bytes(*word).to_ne_bytes();
        }
    })?;
    let starts_with_word_count = lines.words()[0].load(Relaxed) == words;
    match io::copy(&mut reader.take(9), &mut io::sink())? {
        0 => Ok(ClassicFilter { lines, plan }),
        8 if !has_word_count && starts_with_word_count => Err(wrong_layout(other)),
        _ => Err(ReadError::Damaged("other data follows it")),
    }
}
