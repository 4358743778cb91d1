//! Database connectors for Naysayer.
