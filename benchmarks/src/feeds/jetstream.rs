//! The Jetstream feed, reading from the tests' stand-in.

#[allow(dead_code, reason = "shared with the connector's tests")]
#[path = "../../../crates/naysayer-connect/tests/jetstream/stand_in.rs"]
mod stand_in;

use anyhow::{Result, anyhow};

use self::stand_in::{BLOCKS, StandIn, Wire};
use super::{EVENTS, block, measure, options};
use crate::report::Report;

pub(super) fn run(report: &mut Report) -> Result<()> {
    if !report.section("Jetstream feed, a backlog of 500,000 blocks on a local stand-in") {
        return Ok(());
    }
    let stream = StandIn::start();
    for (blocker, blocked) in (0..EVENTS).map(block) {
        stream.block(&blocker, &blocked);
    }
    let options = options()
        .collection(BLOCKS)
        .field("blocker", "did")
        .field("blocked", "record.subject");
    for (name, wire) in [("/subscribe", Wire::V1), ("subscribeEvents", Wire::V2)] {
        let feed = naysayer_connect::feed(&stream.url(wire), options.clone())
            .map_err(|error| anyhow!(error))?;
        // The feed runs on this thread alone, and the stand-in on others.
        measure(report, name, &feed, libc::CLOCK_THREAD_CPUTIME_ID)?;
    }
    Ok(())
}
