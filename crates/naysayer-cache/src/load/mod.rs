//! One load per key.
//!
//! A miss registers a *flight* in the key's shard and hands its caller a [`Ticket`]. Later callers
//! find the flight and get a [`Waiter`]. A change to the key marks the flight as cancelled, under
//! the same lock that the fill takes, so a value read before the change is never stored after it.

mod flights;
mod ticket;
mod waiter;

pub(crate) use flights::{Caller, Flights};
pub(crate) use ticket::Reservation;
pub use ticket::Ticket;
pub use waiter::Waiter;

/// What [`Cache::get_or_reserve`](crate::Cache::get_or_reserve) found.
#[derive(Debug)]
#[must_use = "dropping a `Ticket` gives its load up"]
pub enum Lookup<K, V> {
    /// The value was stored.
    Hit(V),
    /// Another caller is loading it.
    Wait(Waiter<V>),
    /// Nobody was loading it; now this caller is.
    Load(Ticket<K, V>),
}

/// A [`Lookup`] whose ticket is not yet tied to the cache.
pub(crate) enum Claim<V> {
    Hit(V),
    Wait(Waiter<V>),
    Load(flights::FlightId),
}
