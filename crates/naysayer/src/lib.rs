//! Keeps lookups away from a slow database.
//!
//! A [`Guard`] stands in front of one table. A Bloom filter answers "not there" from memory, a cache
//! answers the hot keys that are there, and only the rest reach the database. A [`Source`] reads the
//! table, and a [`Feed`] reports its changes.
//!
//! # The promise
//!
//! 1. Every answer was true of the database at some moment no earlier than
//!    [`max_lag`](Builder::max_lag) before the call began. When the guard cannot show that from
//!    memory, it asks the database.
//! 2. When the database cannot be asked, the answer is an error. It is never "absent".
//! 3. To read its own write at once, a writer calls [`Guard::wrote`] after its commit, or
//!    [`Guard::sync`].
//! 4. Freshness is proved by a feed that reads the database's own log, and assumed of any other.
//!
//! # A guard over your own store
//!
//! `naysayer-connect` has sources and feeds for real databases. Any other store needs three methods:
//!
//! ```
//! use std::collections::BTreeSet;
//! use std::sync::{Arc, Mutex};
//!
//! use naysayer::feed::AppFeed;
//! use naysayer::key::{Key, KeyFormat, KeyType};
//! use naysayer::source::{Description, Load, Scan, ScanComplete};
//! use naysayer::{BoxError, Guard, Row, Source};
//!
//! struct Muted(Arc<Mutex<BTreeSet<i64>>>);
//!
//! #[naysayer::async_trait]
//! impl Source for Muted {
//!     async fn describe(&self) -> Result<Description, BoxError> {
//!         Ok(Description::new(KeyFormat::new([("user", KeyType::Integer)])))
//!     }
//!
//!     async fn load(&self, load: Load) -> Result<Vec<Option<Row>>, BoxError> {
//!         let users = self.0.lock().unwrap();
//!         let muted = |key: Key<'_>| users.contains(&key.integer(0)?).then(Row::default);
//!         Ok(load.keys().iter().map(muted).collect())
//!     }
//!
//!     async fn scan(&self, scan: Scan) -> Result<ScanComplete, BoxError> {
//!         scan.sink().add_all(self.0.lock().unwrap().iter())?;
//!         Ok(scan.complete())
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), BoxError> {
//! let users = Arc::new(Mutex::new(BTreeSet::from([7])));
//! let guard = Guard::builder("muted").start(Muted(users.clone()), AppFeed::new()).await?;
//! assert!(guard.exists(7).await?);
//! assert!(!guard.exists(8).await?);
//!
//! users.lock().unwrap().insert(8);
//! guard.wrote(8)?;
//! assert!(guard.exists(8).await?);
//! # Ok(())
//! # }
//! ```

mod clock;
mod error;
pub mod feed;
mod generation;
mod guard;
pub mod health;
mod holds;
mod shared;
mod sharing;
#[cfg(all(test, target_os = "linux"))]
mod simulation;
mod snapshot;
pub mod source;
pub mod status;
mod stream;
mod upkeep;

/// What the server needs in order to be a relay, or the upstream of one.
#[doc(hidden)]
pub mod relay {
    #[cfg(fuzzing)]
    pub use crate::stream::fuzz;
    pub use crate::stream::{Transport, VERSION};
    pub use crate::upkeep::relay::Upstreams;
}

pub use async_trait::async_trait;
pub use naysayer_cache as cache;
pub use naysayer_filter as filter;
#[doc(inline)]
pub use naysayer_key as key;

pub use crate::error::{BoxError, Error, StartError};
pub use crate::feed::Feed;
pub use crate::guard::{Answers, Builder, Guard, Writing};
pub use crate::shared::OnStale;
pub use crate::source::Source;

/// A row as its [`Source`] encodes it. The guard stores and returns it unread.
///
/// The sources of `naysayer-connect` write a JSON object.
pub type Row = std::sync::Arc<[u8]>;
