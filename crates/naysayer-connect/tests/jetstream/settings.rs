//! Settings that would lose keys are refused before anything connects.

use std::time::Duration;

use naysayer_connect::{FeedOptions, Messages};

use crate::site::Site;
use crate::stand_in::{BLOCKS, StandIn, Wire};
use crate::{blocks, blocks_table, feed};

fn refusal(url: &str, options: FeedOptions) -> String {
    naysayer_connect::feed(url, options)
        .err()
        .unwrap()
        .to_string()
}

#[test]
fn a_wrong_url_is_explained_and_not_quoted() {
    for (url, expected) in [
        ("wss://localhost/subscribe", "write jetstream+wss://"),
        (
            "jetstream+ws://localhost?maxMessageSizeBytes=9",
            "no parameters",
        ),
        ("jetstream+ws://me:hunter2@localhost:1", "no user"),
        ("jetstream+ws://localhost:hunter2", "HOST[:PORT]"),
        ("jetstream+ws://", "HOST[:PORT]"),
        (
            "jetstream+ws://localhost/hunter2",
            "ends in /subscribe or /xrpc/",
        ),
    ] {
        let error = refusal(url, blocks());
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{url}: {error}"
        );
    }
}

#[test]
fn a_wrong_option_is_explained() {
    for (options, expected) in [
        (FeedOptions::new(), "needs a collection"),
        (blocks().collection("app.bsky.graph.*"), "not a collection"),
        (blocks().heartbeat("a.b.c&dids=x"), "not a collection"),
        (blocks().messages(Messages::Json), "of Kafka feeds"),
        (blocks().allowance(Duration::MAX), "at most 24 h"),
    ] {
        let error = refusal("jetstream+ws://[::1]:1", options);
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn fields_that_do_not_cover_the_key_stop_the_start() {
    let (stream, bare) = (StandIn::start(), FeedOptions::new().collection(BLOCKS));
    for (site, options, expected) in [
        (
            blocks_table(),
            bare.clone(),
            "give the key column blocker as",
        ),
        (
            blocks_table(),
            blocks().field("blocked", "subject"),
            "blocked as did",
        ),
        (
            blocks_table(),
            blocks().field("who", "did"),
            "are blocker, blocked",
        ),
        (Site::new("did BLOB PRIMARY KEY"), bare, "is a blob"),
    ] {
        let started = site.start_with(site.builder(), feed(&stream, Wire::V1, options));
        let error = started.await.err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(stream.requests().is_empty());
}
