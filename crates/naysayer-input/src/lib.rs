//! Reads keys from files and pipes.
//!
//! This crate is a part of the `naysayer` command. Its items can change in any release.
//!
//! ```no_run
//! use naysayer_input::{Lines, open};
//!
//! let mut lines = Lines::new(open(Some("keys.txt.gz".as_ref()))?);
//! while let Some(key) = lines.next_key()? {
//!     println!("{} bytes", key.len());
//! }
//! # Ok::<(), std::io::Error>(())
//! ```
#![doc(hidden)]

mod lines;
mod open;
pub mod records;

pub use lines::{Batch, Lines, MAX_KEY_BYTES};
pub use open::{Input, Progress, open};
