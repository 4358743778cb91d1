//! No bytes, compressed or not, make the key reader panic or give a key that cannot be one.

#![no_main]

use std::io::Cursor;

use naysayer_input::{Input, Lines, MAX_KEY_BYTES};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(input) = Input::new("fuzz", Cursor::new(bytes.to_vec())) else {
        return;
    };
    let mut lines = Lines::new(input);
    while let Ok(Some(key)) = lines.next_key() {
        assert!((1..=MAX_KEY_BYTES).contains(&key.len()) && !key.contains(&b'\n'));
    }
});
