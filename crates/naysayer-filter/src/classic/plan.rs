//! Sizes a classic filter by the textbook formulas.

use std::f64::consts::LN_2;

use crate::error::Error;
use crate::model::classic_bits;
use crate::plan::{MAX_BYTES, check_request};

/// More than the smallest `f64` rate calls for.
const MAX_HASHES: u32 = 2048;

/// How a [`ClassicFilter`](crate::ClassicFilter) is sized, hashed and stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClassicLayout {
    /// Bit *i* of a key is (*h1* + *i* · *h2*) mod *m*, where *h1* and *h2* are the first and second
    /// eight bytes of its SHA-256, big-endian. Stored in Naysayer's format.
    Textbook,
    /// Go's `github.com/bits-and-blooms/bloom/v3`, as its `WriteTo` stores it.
    BitsAndBlooms,
    /// Go's `github.com/ericvolp12/atomic-bloom`: the same bits after a longer header.
    AtomicBloom,
}

/// The size of a [`ClassicFilter`](crate::ClassicFilter), worked out without allocating it.
///
/// ```
/// use naysayer_filter::{ClassicLayout, ClassicPlan};
///
/// let plan = ClassicPlan::new(ClassicLayout::Textbook, 1_000, 0.01)?;
/// assert_eq!((plan.bits(), plan.hashes()), (9_586, 7));
/// # Ok::<(), naysayer_filter::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClassicPlan {
    layout: ClassicLayout,
    bits: u64,
    hashes: u32,
    pub(crate) request: Option<(u64, f64)>,
}

impl ClassicPlan {
    /// Plans *m* = ⌈*n* · log₂(1/*p*) / ln 2⌉ bits and *k* = *m*/*n* · ln 2 hashes. The textbook
    /// layout rounds *k* to the nearest whole number, and the Go layouts round it up.
    ///
    /// # Errors
    ///
    /// If the capacity is zero, the rate is not between 0 and 1, or the filter would be too large.
    pub fn new(layout: ClassicLayout, capacity: u64, rate: f64) -> Result<Self, Error> {
        check_request(capacity, rate)?;
        let keys = capacity as f64;
        let (bits, hashes) = if layout == ClassicLayout::Textbook {
            let bits = classic_bits(capacity, rate).ceil();
            (bits, (bits / keys * LN_2).round().max(1.0))
        } else {
            // In Go's order of operations, so that rounding falls the same way.
            let bits = (-keys * rate.ln() / (LN_2 * LN_2)).ceil();
            (bits, (LN_2 * bits / keys).ceil())
        };
        check_bytes((bits / 8.0).ceil() as u128)?;
        Ok(Self {
            request: Some((capacity, rate)),
            ..Self::with_size(layout, bits as u64, hashes as u32)?
        })
    }

    /// Plans exactly `bits` bits (*m*) and `hashes` hashes (*k*).
    ///
    /// # Errors
    ///
    /// If either is zero, there are more than 2,048 hashes, or the filter would be too large.
    pub fn with_size(layout: ClassicLayout, bits: u64, hashes: u32) -> Result<Self, Error> {
        if bits == 0 || !(1..=MAX_HASHES).contains(&hashes) {
            return Err(Error::InvalidSize { bits, hashes });
        }
        check_bytes(bits.div_ceil(8).into())?;
        Ok(Self {
            layout,
            bits,
            hashes,
            request: None,
        })
    }

    /// The layout.
    pub fn layout(&self) -> ClassicLayout {
        self.layout
    }

    /// The capacity that was asked for. A plan made by size, or read from a Go file, has none.
    pub fn capacity(&self) -> Option<u64> {
        self.request.map(|(capacity, _)| capacity)
    }

    /// The rate that was asked for. A plan made by size, or read from a Go file, has none.
    pub fn rate(&self) -> Option<f64> {
        self.request.map(|(_, rate)| rate)
    }

    /// The number of bits: *m*.
    pub fn bits(&self) -> u64 {
        self.bits
    }

    /// The number of bits that a key sets: *k*.
    pub fn hashes(&self) -> u32 {
        self.hashes
    }

    /// The memory that the bits take.
    pub fn size_in_bytes(&self) -> u64 {
        self.bits.div_ceil(8)
    }

    /// The textbook rate for `keys` distinct keys: (1 − *e*^(−*kn*/*m*))^*k*.
    pub fn expected_rate(&self, keys: u64) -> f64 {
        let hashes = f64::from(self.hashes);
        let occupancy = -(-hashes * keys as f64 / self.bits as f64).exp_m1();
        occupancy.powf(hashes)
    }
}

fn check_bytes(bytes: u128) -> Result<(), Error> {
    if bytes > MAX_BYTES.into() {
        let limit = MAX_BYTES;
        return Err(Error::TooLarge { bytes, limit });
    }
    Ok(())
}
