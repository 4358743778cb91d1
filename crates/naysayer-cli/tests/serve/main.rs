//! `naysayer serve`, `setup` and `teardown`, as processes in front of a real SQLite file.

#![cfg(unix)]

mod following;
#[cfg(target_os = "linux")]
mod load;
mod site;
mod starting;
mod verifying;
