//! A guard over one's own store, inside an axum service.
//!
//! ```sh
//! cargo run -p naysayer --example service &
//! curl localhost:3000/mutes/1/2         # false
//! curl -X PUT localhost:3000/mutes/1/2
//! curl localhost:3000/mutes/1/2         # true
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use naysayer::feed::AppFeed;
use naysayer::key::{Key, KeyFormat, KeyType};
use naysayer::source::{Description, Load, Scan, ScanComplete};
use naysayer::{BoxError, Guard, Row, Source};
use tokio::net::TcpListener;
use tokio::sync::RwLock;

/// Who mutes whom.
type Mute = (i64, i64);

/// Stands in for a slow store that has no change log.
#[derive(Default)]
struct Store(RwLock<BTreeSet<Mute>>);

#[naysayer::async_trait]
impl Source for Store {
    async fn describe(&self) -> Result<Description, BoxError> {
        let columns = [("muter", KeyType::Integer), ("muted", KeyType::Integer)];
        Ok(Description::new(KeyFormat::new(columns)))
    }

    async fn load(&self, load: Load) -> Result<Vec<Option<Row>>, BoxError> {
        let mutes = self.0.read().await;
        let find = |key: Key<'_>| {
            let mute = (key.integer(0)?, key.integer(1)?);
            mutes.contains(&mute).then(Row::default)
        };
        Ok(load.keys().iter().map(find).collect())
    }

    async fn scan(&self, scan: Scan) -> Result<ScanComplete, BoxError> {
        scan.sink().add_all(self.0.read().await.iter())?;
        Ok(scan.complete())
    }
}

#[derive(Clone)]
struct App {
    store: Arc<Store>,
    mutes: Guard,
}

async fn is_muted(app: State<App>, Path(mute): Path<Mute>) -> Result<String, StatusCode> {
    // An error means that the answer is not known. It must not pass for "no".
    let muted = app.mutes.exists(mute).await;
    let muted = muted.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    Ok(format!("{muted}\n"))
}

async fn mute(app: State<App>, Path(mute): Path<Mute>) -> Result<(), StatusCode> {
    // Held across the write, so that the guard never denies a row that the store has.
    let _writing = (app.mutes.writing(mute)).map_err(|_| StatusCode::BAD_REQUEST)?;
    app.store.0.write().await.insert(mute);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let store = Arc::new(Store::default());
    let mutes = Guard::builder("mutes").start(Arc::clone(&store), AppFeed::new());
    let mutes = mutes.await?;

    let routes = Router::new()
        .route("/mutes/{muter}/{muted}", get(is_muted).put(mute))
        .with_state(App { store, mutes });
    axum::serve(TcpListener::bind("127.0.0.1:3000").await?, routes).await?;
    Ok(())
}
