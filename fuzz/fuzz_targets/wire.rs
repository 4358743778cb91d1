//! No bytes make a connection panic or hang, and how they are split up never changes the replies.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| naysayer_server::fuzz::check(bytes));
