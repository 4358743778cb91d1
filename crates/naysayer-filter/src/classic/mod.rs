//! The classic Bloom filter, whose bits lie anywhere in one array.

mod plan;

use std::fmt;
use std::hash::Hasher as _;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use sha2::{Digest, Sha256};

pub use self::plan::{ClassicLayout, ClassicPlan};
use crate::arch::Isa;
use crate::error::Error;
use crate::memory::{LINE_BITS, Lines};
use crate::{combine, estimate};

/// The classic Bloom filter, for teaching and for sharing files with Go services.
///
/// It is lock-free, with the same guarantees between threads as [`Filter`](crate::Filter), but it
/// is several times slower. Keys are bytes, and there is no seed.
///
/// ```
/// use naysayer_filter::{ClassicFilter, ClassicLayout, ClassicPlan};
///
/// let plan = ClassicPlan::new(ClassicLayout::BitsAndBlooms, 1_000, 0.01)?;
/// let filter = ClassicFilter::from_plan(plan)?;
/// filter.insert("alice");
///
/// let mut for_go = Vec::new();
/// filter.write_to(&mut for_go)?;
/// # assert_eq!(for_go.len(), 1_224);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ClassicFilter {
    pub(crate) lines: Lines,
    pub(crate) plan: ClassicPlan,
}

impl ClassicFilter {
    /// Makes a [textbook](ClassicLayout::Textbook) filter for `capacity` keys at about `rate`.
    ///
    /// # Errors
    ///
    /// As for [`ClassicPlan::new`], or if the system refuses the memory.
    pub fn new(capacity: u64, rate: f64) -> Result<Self, Error> {
        Self::from_plan(ClassicPlan::new(ClassicLayout::Textbook, capacity, rate)?)
    }

    /// Makes an empty filter to a plan.
    ///
    /// # Errors
    ///
    /// If the system refuses the memory.
    pub fn from_plan(plan: ClassicPlan) -> Result<Self, Error> {
        let lines = Lines::zeroed(plan.bits().div_ceil(LINE_BITS))?;
        Ok(Self { lines, plan })
    }

    /// Adds a key, and returns whether it was new, as [`Filter::insert`](crate::Filter::insert) does.
    pub fn insert<K: AsRef<[u8]> + ?Sized>(&self, key: &K) -> bool {
        let mut is_new = false;
        for (word, mask) in self.bits_of(key.as_ref()) {
            if word.load(Relaxed) & mask == 0 {
                word.fetch_or(mask, Relaxed);
                is_new = true;
            }
        }
        is_new
    }

    /// Returns `false` if the key was never inserted, and `true` if it may have been.
    pub fn contains<K: AsRef<[u8]> + ?Sized>(&self, key: &K) -> bool {
        let mut bits = self.bits_of(key.as_ref());
        bits.all(|(word, mask)| word.load(Relaxed) & mask != 0)
    }

    /// Adds every key of `other`.
    ///
    /// # Errors
    ///
    /// If the filters differ in size or hashing. Nothing is changed.
    pub fn union(&self, other: &Self) -> Result<(), Error> {
        let (ours, theirs) = (self.plan, other.plan);
        let hash = |plan: ClassicPlan| match plan.layout() {
            ClassicLayout::Textbook => "SHA-256",
            ClassicLayout::BitsAndBlooms | ClassicLayout::AtomicBloom => "MurmurHash3",
        };
        Error::unless_equal("hash function", hash(ours), hash(theirs))?;
        Error::unless_equal("bits", ours.bits(), theirs.bits())?;
        Error::unless_equal("hashes", ours.hashes(), theirs.hashes())?;
        combine::union(self.words(), other.words());
        Ok(())
    }

    /// The filter's size and layout.
    pub fn plan(&self) -> ClassicPlan {
        self.plan
    }

    /// The share of bits that are set, from 0 to 1. This reads the whole filter.
    pub fn occupancy(&self) -> f64 {
        estimate::occupancy(Isa::best(), self.words(), self.plan.bits())
    }

    /// Estimates the number of distinct keys inserted. This reads the whole filter.
    pub fn estimated_len(&self) -> u64 {
        let bits = self.plan.bits() as f64;
        let draws = estimate::draws(self.occupancy(), bits, bits.recip());
        (draws / f64::from(self.plan.hashes())).round() as u64
    }

    /// Estimates the present false-positive rate from the bits. This reads the whole filter.
    pub fn estimated_rate(&self) -> f64 {
        self.occupancy().powf(self.plan.hashes().into())
    }

    pub(crate) fn words(&self) -> &[AtomicU64] {
        &self.lines.words()[..self.plan.bits().div_ceil(64) as usize]
    }

    /// Each of the key's bits, as a word and a mask.
    fn bits_of(&self, key: &[u8]) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let (words, bits) = (self.words(), self.plan.bits());
        let hashes = Hashes::new(self.plan, key);
        (0..self.plan.hashes().into()).map(move |index| {
            let position = hashes.nth(index) % bits;
            (&words[(position / 64) as usize], 1 << (position % 64))
        })
    }
}

enum Hashes {
    /// Both are already reduced modulo the number of bits, so no sum of them can wrap.
    Textbook { start: u64, step: u64 },
    /// The halves of MurmurHash3-x64-128 of the key, and then of the key followed by the byte 1.
    Go([u64; 4]),
}

impl Hashes {
    fn new(plan: ClassicPlan, key: &[u8]) -> Self {
        if plan.layout() == ClassicLayout::Textbook {
            let digest = Sha256::digest(key);
            let number = |at: usize| u64::from_be_bytes(digest.as_chunks().0[at]) % plan.bits();
            return Self::Textbook {
                start: number(0),
                step: number(1),
            };
        }
        let mut hasher = mur3::Hasher128::with_seed(0);
        hasher.write(key);
        let (first, second) = hasher.finish128();
        hasher.write(&[1]);
        let (third, fourth) = hasher.finish128();
        Self::Go([first, second, third, fourth])
    }

    fn nth(&self, index: u64) -> u64 {
        match *self {
            Self::Textbook { start, step } => start + index * step,
            Self::Go(hashes) => {
                let step = hashes[[2, 3, 3, 2][index as usize % 4]];
                hashes[index as usize % 2].wrapping_add(index.wrapping_mul(step))
            }
        }
    }
}

impl fmt::Debug for ClassicFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClassicFilter")
            .field("plan", &self.plan)
            .finish_non_exhaustive()
    }
}
