//! Tests that need the internals, or shuttle's threads. The rest are in `tests/`.

mod model;
mod schedules;
