//! Keeps lookups away from a slow database, with a filter whose no can be trusted.
