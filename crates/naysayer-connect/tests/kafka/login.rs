//! URLs, SASL and TLS.

use futures_util::future::join_all;

use crate::broker::Ports;
use crate::debezium::insert;
use crate::site::{filter_has, has_problem, until};
use crate::{ids_table, options, shared_broker};

const LOGIN: &str = "app:p%40ss%2Fhunter2@127.0.0.1";

#[tokio::test]
#[ignore = "needs Kafka"]
async fn each_kind_of_login_reads_the_topic() {
    let broker = shared_broker().await;
    let topic = broker.topic("private", 1).await;
    let Ports {
        tls,
        sasl,
        sasl_tls,
        ..
    } = broker.ports;
    let path = |name| broker.path(name).display().to_string();
    let (trust, certificate, key) = (path("server.pem"), path("client.pem"), path("client.key"));
    let urls = [
        format!(
            "{LOGIN}:{sasl}/private?sasl.mechanism=SCRAM-SHA-256&security.protocol=SASL_PLAINTEXT"
        ),
        format!("{LOGIN}:{sasl_tls}/private?sasl.mechanism=PLAIN&ssl.ca.location={trust}"),
        format!("{LOGIN}:{sasl_tls}/private?sasl.mechanisms=SCRAM-SHA-512&ssl.ca.location={trust}"),
        format!(
            "127.0.0.1:{tls}/private?ssl.ca.location={trust}&ssl.certificate.location={certificate}&ssl.key.location={key}"
        ),
    ];
    for (id, url) in (1..).zip(urls) {
        let site = ids_table();
        let guard = site
            .fresh(naysayer_connect::feed(&format!("kafka://{url}"), options()).unwrap())
            .await;
        topic.send(0, &insert(id)).await;
        assert!(filter_has(&guard, &id.to_string()).await, "{url}");
    }
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn a_refused_login_or_certificate_is_explained_without_the_password() {
    let broker = shared_broker().await;
    let Ports { sasl, sasl_tls, .. } = broker.ports;
    let trusting = format!(
        "sasl.mechanism=PLAIN&ssl.ca.location={}",
        broker.path("server.pem").display()
    );
    let cases = [
        (
            format!("app:hunter2@127.0.0.1:{sasl_tls}/t?{trusting}"),
            "Invalid username or password",
        ),
        (
            format!("{LOGIN}:{sasl_tls}/t?sasl.mechanism=PLAIN"),
            "certificate verify failed",
        ),
        (
            format!("app:hunter2@localhost:{sasl_tls}/t?{trusting}"),
            "certificate verify failed",
        ),
        // A password is not sent in the clear unless the URL says so.
        (format!("{LOGIN}:{sasl}/t?sasl.mechanism=PLAIN"), "SSL"),
        (
            format!("{LOGIN}:{sasl_tls}/t?{trusting}.missing"),
            "ssl.ca.location failed",
        ),
    ];
    join_all(cases.map(async |(url, cause)| {
        let site = ids_table();
        let guard = site
            .start(naysayer_connect::feed(&format!("kafka://{url}"), options()).unwrap())
            .await;
        until(&guard, |guard| has_problem(guard, cause)).await;
        assert!(!has_problem(&guard, "hunter2"));
    }))
    .await;
}

#[test]
fn a_wrong_url_is_explained_and_not_quoted() {
    for (url, expected) in [
        ("localhost", "/TOPIC"),
        ("localhost/a/b", "/TOPIC"),
        ("app:hunter2/x@localhost/t", "%2F"),
        ("app:hunter2?x@localhost/t", "%3F"),
        ("app:hunter2/t", "%2F"),
        ("app:hunter2@localhost/t", "needs ?sasl.mechanism="),
        ("localhost/t?auto.offset.reset=latest", "parameters are"),
        ("localhost/t?security.protocol=hunter2", "security.protocol"),
        ("localhost/t?ssl.key.pasword=hunter2", "ssl.key.pasword"),
    ] {
        let error = naysayer_connect::feed(&format!("kafka://{url}"), options());
        let error = error.err().unwrap().to_string();
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{url}: {error}"
        );
    }
    assert!(naysayer_connect::feed("kafka://[::1],[::1]:9093,localhost/t", options()).is_ok());
}
