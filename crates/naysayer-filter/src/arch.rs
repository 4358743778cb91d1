//! What depends on the processor.

#![allow(unsafe_code)]

use crate::memory::Line;

/// Starts loading `line` into the cache, where the processor has an instruction for that.
#[inline(always)]
pub(crate) fn prefetch(line: &Line) {
    let address = std::ptr::from_ref(line);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch has no effect but on timing.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: a prefetch has no effect but on timing.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
