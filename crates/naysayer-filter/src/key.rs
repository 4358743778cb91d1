//! Turns keys into hashes that are the same on every platform and in every release.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A value that a filter can hold.
///
/// [`std::hash::Hash`] may differ between platforms and Rust releases, which would turn a stored
/// filter's keys into false negatives. This trait is fixed:
///
/// | key | hash |
/// |---|---|
/// | bytes, strings | seeded XXH3-64 of the bytes, so `"a"` and `b"a"` are one key |
/// | integers | that of 8 little-endian bytes (16 if they need more), so `7u8` and `7i64` are one key |
/// | tuples | that of the parts' hashes, each as 8 little-endian bytes |
///
/// A type of your own hands its fields to one of those:
///
/// ```
/// use naysayer_filter::{Filter, Key};
///
/// struct Follow { user: u64, handle: String }
///
/// impl Key for Follow {
///     fn digest(&self, seed: u64) -> u64 {
///         (self.user, &self.handle).digest(seed)
///     }
/// }
///
/// let follows = Filter::new(1_000, 0.01)?;
/// follows.insert(&Follow { user: 7, handle: "alice".into() });
/// assert!(follows.contains(&(7, "alice")));
/// # Ok::<(), naysayer_filter::Error>(())
/// ```
pub trait Key {
    /// The key's hash under `seed`. All 64 bits must look random.
    fn digest(&self, seed: u64) -> u64;
}

/// A key that is already hashed. Every call that takes a key takes one of these.
///
/// It serves any filter with the seed that it was made under, whatever that filter's size.
///
/// ```
/// use naysayer_filter::{Filter, Hashed};
///
/// let (today, this_week) = (Filter::new(1_000, 0.01)?, Filter::new(7_000, 0.01)?);
/// let key = Hashed::new("alice", today.seed());
/// today.insert(&key);
/// this_week.insert(&key);
/// assert!(this_week.contains("alice"));
/// # Ok::<(), naysayer_filter::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hashed(u64);

impl Hashed {
    /// Hashes `key` for filters whose seed is `seed`.
    #[inline]
    pub fn new<K: Key + ?Sized>(key: &K, seed: u64) -> Self {
        Self(key.digest(seed))
    }

    /// Wraps a hash made elsewhere. The rate holds only if all 64 bits look random.
    #[inline]
    pub const fn from_raw(hash: u64) -> Self {
        Self(hash)
    }

    /// The hash.
    #[inline]
    pub const fn to_raw(self) -> u64 {
        self.0
    }
}

impl Key for Hashed {
    #[inline]
    fn digest(&self, _seed: u64) -> u64 {
        self.0
    }
}

impl Key for [u8] {
    #[inline(always)]
    fn digest(&self, seed: u64) -> u64 {
        xxh3_64_with_seed(self, seed)
    }
}

impl<const N: usize> Key for [u8; N] {
    #[inline(always)]
    fn digest(&self, seed: u64) -> u64 {
        xxh3_64_with_seed(self, seed)
    }
}

macro_rules! bytes_keys {
    ($($bytes:ty),*) => {$(
        impl Key for $bytes {
            #[inline(always)]
            fn digest(&self, seed: u64) -> u64 {
                AsRef::<[u8]>::as_ref(self).digest(seed)
            }
        }
    )*};
}
bytes_keys!(str, String, Vec<u8>);

macro_rules! integer_keys {
    ($($integer:ty),*) => {$(
        impl Key for $integer {
            #[inline(always)]
            fn digest(&self, seed: u64) -> u64 {
                (*self as u64).to_le_bytes().digest(seed)
            }
        }
    )*};
}
integer_keys!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl Key for i128 {
    #[inline]
    fn digest(&self, seed: u64) -> u64 {
        if (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(self) {
            (*self as u64).digest(seed)
        } else {
            self.to_le_bytes().digest(seed)
        }
    }
}

impl Key for u128 {
    #[inline]
    fn digest(&self, seed: u64) -> u64 {
        (*self as i128).digest(seed)
    }
}

macro_rules! pointer_keys {
    ($($pointer:ty),*) => {$(
        impl<K: Key + ?Sized> Key for $pointer {
            #[inline(always)]
            fn digest(&self, seed: u64) -> u64 {
                (**self).digest(seed)
            }
        }
    )*};
}
pointer_keys!(&K, &mut K, Box<K>, Rc<K>, Arc<K>);

impl<K: Key + ToOwned + ?Sized> Key for Cow<'_, K> {
    #[inline]
    fn digest(&self, seed: u64) -> u64 {
        (**self).digest(seed)
    }
}

macro_rules! tuple_key {
    ($($part:ident $index:tt),*) => {
        impl<$($part: Key),*> Key for ($($part,)*) {
            #[inline(always)]
            fn digest(&self, seed: u64) -> u64 {
                [$(self.$index.digest(seed).to_le_bytes()),*].as_flattened().digest(seed)
            }
        }
    };
}
tuple_key!(A 0, B 1);
tuple_key!(A 0, B 1, C 2);
tuple_key!(A 0, B 1, C 2, D 3);
tuple_key!(A 0, B 1, C 2, D 3, E 4);
tuple_key!(A 0, B 1, C 2, D 3, E 4, F 5);
