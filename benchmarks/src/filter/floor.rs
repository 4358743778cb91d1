//! The least that a lookup in a large filter can cost: one random cache line, asked for in good
//! time, on huge pages, with no hashing and no test.

#![allow(unsafe_code)]

const AHEAD: usize = 64;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([usize; 8]);

pub(super) struct Memory(Vec<Line>);

impl Memory {
    pub(super) fn new(bytes: u64) -> Self {
        let count = bytes as usize / size_of::<Line>();
        let mut lines = Vec::<Line>::with_capacity(count);
        #[cfg(target_os = "linux")]
        // SAFETY: advice about the pages of our own allocation changes none of its bytes.
        unsafe {
            let first_page = lines.as_mut_ptr().map_addr(|address| address & !4095);
            libc::madvise(first_page.cast(), bytes as usize, libc::MADV_HUGEPAGE);
        }
        lines.resize(count, Line([1; 8]));
        Self(lines)
    }

    #[inline(never)]
    pub(super) fn read(&self, random: &[u64]) -> usize {
        // The keys' top bit is always set.
        let line = |random: u64| {
            &self.0[((u128::from(random << 1) * self.0.len() as u128) >> 64) as usize]
        };
        let mut sum = 0;
        for (&now, &later) in random.iter().zip(&random[AHEAD..]) {
            prefetch(line(later));
            sum += line(now).0[0];
        }
        sum
    }
}

fn prefetch(line: &Line) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch has no effect but on timing.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(line).cast());
    }
    let _ = line;
}
