//! A concurrent cache with one load per key.

mod budget;
mod builder;
mod cache;
mod hash;
mod load;
mod local;
mod policy;
mod removal;
mod settings;
mod shard;
mod shards;
mod stats;
mod store;
mod sync;

pub use builder::Builder;
pub use cache::Cache;
pub use hash::DefaultHashBuilder;
pub use load::{Lookup, Ticket, Waiter};
pub use local::LocalCache;
pub use policy::{ParsePolicyError, Policy};
pub use removal::Cause;
pub use stats::Stats;
