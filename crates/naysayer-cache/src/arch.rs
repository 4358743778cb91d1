//! The two instructions that portable Rust cannot ask for.

#![allow(unsafe_code)]

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
pub(crate) use portable::{matching_bytes, prefetch};
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub(crate) use sse2::{matching_bytes, prefetch};

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod sse2 {
    use std::arch::x86_64::{
        _MM_HINT_T0, _mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_prefetch,
        _mm_set1_epi8,
    };

    /// Sets bit `i` where `bytes[i]` is `byte`.
    #[inline]
    pub(crate) fn matching_bytes(bytes: &[u8; 16], byte: u8) -> u16 {
        // SAFETY: SSE2 is enabled at compile time, and the load reads the array's 16 bytes.
        unsafe {
            let bytes = _mm_loadu_si128(bytes.as_ptr().cast());
            _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8))) as u16
        }
    }

    /// Starts fetching the cache line at `address`, which need not be valid.
    #[inline]
    pub(crate) fn prefetch<T>(address: *const T) {
        // SAFETY: SSE2 is enabled at compile time, and a prefetch neither faults nor reads a value.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}

#[cfg(any(test, not(all(target_arch = "x86_64", target_feature = "sse2"))))]
mod portable {
    #[inline]
    pub(crate) fn matching_bytes(bytes: &[u8; 16], byte: u8) -> u16 {
        const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
        let half = |word: u64| {
            let difference = word ^ u64::from_ne_bytes([byte; 8]);
            // The top bit of each byte that is zero, then those eight bits gathered into one byte.
            let zeros = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
            (zeros.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u16
        };
        let word = u128::from_le_bytes(*bytes);
        half(word as u64) | half((word >> 64) as u64) << 8
    }

    #[inline]
    #[cfg_attr(test, allow(dead_code))]
    pub(crate) fn prefetch<T>(_: *const T) {}
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_versions_find_exactly_the_matching_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut byte = || [0, 1, 0x7f, 0x80, 0x81, 0xff][random.usize(..6)];
        for _ in 0..10_000 {
            let (bytes, wanted) = (std::array::from_fn(|_| byte()), byte());
            let expected = (0..16)
                .map(|i| u16::from(bytes[i] == wanted) << i)
                .sum::<u16>();
            assert_eq!(super::matching_bytes(&bytes, wanted), expected);
            assert_eq!(super::portable::matching_bytes(&bytes, wanted), expected);
        }
    }
}
