//! The CQL source against real Cassandra. `scripts/integration cassandra` runs these.

#![cfg(all(unix, feature = "cql"))]

mod keys;
mod login;
mod node;
mod outage;
mod scans;
mod schema;
mod support;
