//! Short ways to ask a source or start a guard.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use naysayer::feed::AppFeed;
use naysayer::key::{Delimited, Keys};
use naysayer::source::{Load, Scan};
use naysayer::{BoxError, Builder, Guard};
use naysayer_connect::{Connector, Table};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) async fn source(url: &str, table: Table) -> Arc<dyn Connector> {
    naysayer_connect::connect(url, table).await.unwrap()
}

/// Why a table cannot be guarded.
pub(crate) async fn refusal(url: &str, table: Table) -> String {
    let described = async {
        naysayer_connect::connect(url, table)
            .await?
            .describe()
            .await
    };
    described.await.unwrap_err().to_string()
}

/// The audit is off, so that it cannot repair what a scan has missed.
pub(crate) fn builder() -> Builder {
    Guard::builder("test").audit_interval(None)
}

pub(crate) async fn warm(builder: Builder, source: Arc<dyn Connector>) -> Guard {
    let guard = builder.start(source, AppFeed::new()).await.unwrap();
    timeout(PATIENCE, guard.warmed_up()).await.unwrap();
    guard
}

/// Every key that a scan finds, in its delimited form.
pub(crate) async fn scan(source: &dyn Connector) -> Result<BTreeSet<Vec<u8>>, BoxError> {
    let found = Arc::new(Mutex::new(BTreeSet::new()));
    let scan = Scan::new(source.describe().await?.key_format(), {
        let found = Arc::clone(&found);
        move |keys| {
            found
                .lock()
                .extend(keys.iter().map(|key| key.to_delimited()));
            Ok(())
        }
    });
    source.scan(scan).await?;
    Ok(found.lock().clone())
}

/// Whether the database has each key, asked in one batch with no filter in the way.
pub(crate) async fn exist(source: &dyn Connector, delimited: &[&[u8]]) -> Vec<bool> {
    let mut keys = Keys::new(source.describe().await.unwrap().key_format());
    for key in delimited {
        keys.push(Delimited(key)).unwrap();
    }
    let found = source.load(Load::existence(keys, Instant::now() + PATIENCE));
    found.await.unwrap().iter().map(Option::is_some).collect()
}

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(
            began.elapsed() < PATIENCE,
            "this should have happened by now"
        );
        sleep(Duration::from_millis(20)).await;
    }
}

#[track_caller]
pub(crate) fn assert_says(message: &str, wanted: &str) {
    assert!(message.contains(wanted), "{wanted:?} is not in: {message}");
}
