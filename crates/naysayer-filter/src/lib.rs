//! A lock-free Bloom filter that keeps the rate it promises.
//!
//! ```
//! use naysayer_filter::Filter;
//!
//! let seen = Filter::new(1_000_000, 0.01)?;
//! seen.insert("alice");
//! assert!(seen.contains("alice"));
//! assert!(!seen.contains("bob"));
//! # Ok::<(), naysayer_filter::Error>(())
//! ```

mod arch;
mod batch;
mod builder;
#[cfg(feature = "classic")]
mod classic;
mod combine;
mod error;
mod estimate;
mod file;
mod filter;
mod growing;
mod key;
mod memory;
mod model;
mod patterns;
mod plan;
#[cfg(feature = "serde")]
mod serde;
mod shape;

pub use builder::Builder;
#[cfg(feature = "classic")]
pub use classic::{ClassicFilter, ClassicLayout, ClassicPlan};
pub use error::{Error, ReadError};
pub use filter::Filter;
pub use growing::GrowingFilter;
pub use key::{Hashed, Key};
pub use plan::Plan;
