//! The real guard against a model database, on a virtual clock.

pub(crate) mod clock;
