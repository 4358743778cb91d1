//! The Jetstream feed, against a local stand-in that plays made-up events.

#![cfg(all(feature = "jetstream", feature = "sqlite"))]

mod continuity;
mod lease;
mod records;
mod settings;
mod site;
#[allow(dead_code, reason = "shared with other tests")]
mod stand_in;

use std::sync::Arc;

use naysayer::Feed;
use naysayer_connect::FeedOptions;

use self::site::Site;
use self::stand_in::{BLOCKS, StandIn, Wire};

fn blocks() -> FeedOptions {
    let options = FeedOptions::new().collection(BLOCKS);
    options
        .field("blocker", "did")
        .field("blocked", "record.subject")
}

fn blocks_table() -> Site {
    Site::new("blocker TEXT, blocked TEXT, PRIMARY KEY (blocker, blocked)")
}

fn feed(stream: &StandIn, wire: Wire, options: FeedOptions) -> Arc<dyn Feed> {
    naysayer_connect::feed(&stream.url(wire), options).unwrap()
}

async fn on_both_wires(test: impl AsyncFn(StandIn, Wire)) {
    tokio::join!(
        test(StandIn::start(), Wire::V1),
        test(StandIn::start(), Wire::V2)
    );
}
