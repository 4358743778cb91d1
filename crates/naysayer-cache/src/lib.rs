//! A concurrent cache with one load per key.
