//! Faults dealt to a real `naysayer serve`, while this process writes to its database.
//! `scripts/integration sqlite` runs them.
#![cfg(target_os = "linux")]

mod database;
mod kills;
mod redis_cli;
#[path = "../serve/site.rs"]
#[allow(dead_code, reason = "the other tests use the rest")]
mod site;
mod state;
mod writer;

use crate::site::{Server, USERS, until};

fn with_state() -> String {
    format!("{USERS} --setup --state state")
}

/// Stops the server as an operator would, so that it leaves a snapshot.
fn stop(mut server: Server) {
    server.signal("TERM");
    assert!(server.process.wait().unwrap().success(), "{}", server.log());
}

fn until_logged(server: &Server, words: &str) {
    until(|| server.log().contains(words));
}
