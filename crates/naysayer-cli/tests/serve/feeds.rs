//! Feeds that are not the database's own, from flags and from a file.

use std::fs;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::site::{Server, Site, USERS, until};
use crate::stand_in::{BLOCKS, StandIn, Wire};

const TABLE: &str =
    "CREATE TABLE blocks (blocker TEXT, blocked TEXT, PRIMARY KEY (blocker, blocked))";
const FLAGS: &str = "--source sqlite:app.db --table blocks --collection app.bsky.graph.block \
                     --fields blocked=record.subject,blocker=did --allowance 10s";

fn follows(server: Server, stream: &StandIn) {
    let mut client = server.client();
    until(|| client.ask("BF.EXISTS blocks did:a|did:b") == ":0");
    stream.block("did:a", "did:b");
    stream.commit("create", "did:a", BLOCKS, "1", Some("{}"));
    until(|| server.counter("unreadable_events") == 1);
    assert_eq!(client.ask("BF.EXISTS blocks did:a|did:b"), ":1");
    assert_eq!(server.status()["guards"][0]["freshness"], "assumed");
}

#[test]
fn jetstream_is_set_in_a_file_and_changes_no_schema() {
    let (site, stream) = (Site::new(1), StandIn::start());
    site.sql(TABLE);
    let (schema, url) = (site.schema(), stream.url(Wire::V2));
    let settings = format!(
        "[defaults]
         source = 'sqlite:app.db'
         feed = '{url}'
         heartbeat = 'app.bsky.graph.follow'
         [guards.blocks]
         collection = '{BLOCKS}'
         fields = {{ blocker = 'did', blocked = 'record.subject' }}"
    );
    fs::write(site.path("naysayer.toml"), settings).unwrap();
    follows(site.serve("naysayer.toml"), &stream);
    assert!(stream.requests()[0].ends_with("&collections=app.bsky.graph.follow"));
    assert_eq!(site.schema(), schema);
}

#[test]
fn jetstream_is_set_by_flags_and_its_certificate_is_checked() {
    let (site, stream) = (Site::new(1), StandIn::start());
    site.sql(TABLE);
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    fs::write(site.path("ca.pem"), identity.cert.pem()).unwrap();
    #[allow(deprecated, reason = "the post-quantum provider needs a large C build")]
    let config = ServerConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.into()], identity.signing_key.into());
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let (port, plain) = (listener.local_addr().unwrap().port(), stream.address());
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            if let Ok(mut client) = tls.accept(client).await {
                let mut server = TcpStream::connect(plain).await.unwrap();
                let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
            }
        }
    });

    let flags = format!("{FLAGS} --feed jetstream+wss://localhost:{port}");
    let distrustful = site.serve(&flags);
    until(|| distrustful.log().contains("invalid peer certificate"));
    drop(distrustful);
    follows(
        site.serve_with(&flags, &[("SSL_CERT_FILE", "ca.pem")]),
        &stream,
    );
}

#[test]
fn a_check_finds_fields_that_do_not_suit_the_table() {
    let (site, stream) = (Site::new(1), StandIn::start());
    let jetstream = format!("--feed {} --collection {BLOCKS}", stream.url(Wire::V1));
    for (flags, expected) in [
        (
            format!("{jetstream} --fields name=did"),
            "the key's columns are id",
        ),
        (format!("{jetstream} --fields did"), "COLUMN=FIELD"),
        (format!("{jetstream} --fields id=did,id=rkey"), "id twice"),
        (
            "--feed app --fields id=did".into(),
            "need a Jetstream or Kafka feed",
        ),
        (
            "--feed app --allowance 10m".into(),
            "need a Jetstream or Kafka feed",
        ),
        #[cfg(not(feature = "kafka"))]
        ("--feed kafka://localhost/users".into(), "--features kafka"),
    ] {
        let (code, _, errors) = site.run(&format!("serve --check {USERS} {flags}"));
        assert!(code == 2 && errors.contains(expected), "{errors}");
    }
}
