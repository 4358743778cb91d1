//! The HTTP side. It is read-only, and shows no key, row or secret.

mod dashboard;
mod history;
mod metrics;
mod status;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use naysayer::status::{Phase, Status};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::history::History;
use crate::listener::Listener;
use crate::shared::Shared;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 32 << 10;
/// A connection carries one request, so that idle ones cannot keep a health check waiting for long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Answers requests for as long as it is polled.
pub(crate) async fn serve(listener: Listener, shared: Arc<Shared>) {
    let history = Arc::new(History::new(Arc::clone(&shared)));
    let routes = Router::new()
        .route(
            "/history/{window}",
            get(history::history).with_state(Arc::clone(&history)),
        )
        .route("/metrics", get(metrics::metrics))
        .route("/status", get(status::status))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/freshz", get(fresh))
        .with_state(Arc::clone(&shared))
        .merge(dashboard::routes())
        .layer(map_response(async |response: Response| {
            let headers = [
                (header::CACHE_CONTROL, "no-store"),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            ];
            (headers, response)
        }));
    tokio::join!(history.keep(), accept(listener, routes, &shared));
}

async fn accept(listener: Listener, routes: Router, shared: &Shared) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let (stream, _) = listener.accept().await;
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(
                TokioIo::new(stream),
                TowerToHyperService::new(routes.clone()),
            );
        let exchange = timeout(REQUEST_TIMEOUT, connection);
        let stopping = shared.stopping.clone();
        shared.tasks.spawn(async move {
            stopping.run_until_cancelled(exchange).await;
            drop(place);
        });
    }
}

async fn ready(State(shared): State<Arc<Shared>>) -> (StatusCode, String) {
    verdict(&shared, |status| status.ready)
}

async fn fresh(State(shared): State<Arc<Shared>>) -> (StatusCode, String) {
    verdict(&shared, |status| status.phase == Phase::Fresh)
}

/// 200 if every guard passes, or else 503 with a line for each that does not.
fn verdict(shared: &Shared, passes: fn(&Status) -> bool) -> (StatusCode, String) {
    let failing = shared.guards.iter().filter_map(|guard| {
        let status = guard.status();
        (!passes(&status)).then(|| format!("{:?} is {}\n", guard.name(), status.phase.name()))
    });
    match failing.collect::<String>() {
        failing if failing.is_empty() => (StatusCode::OK, "ok\n".into()),
        failing => (StatusCode::SERVICE_UNAVAILABLE, failing),
    }
}
