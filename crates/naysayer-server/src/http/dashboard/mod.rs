//! The dashboard's files, which are inside the binary.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// The page can load nothing from elsewhere, and run no script but its own.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'";

const FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html", include_str!("index.html")),
    ("/assets/style.css", "text/css", include_str!("style.css")),
    (
        "/assets/main.js",
        "text/javascript",
        include_str!("main.js"),
    ),
    (
        "/assets/chart.js",
        "text/javascript",
        include_str!("chart.js"),
    ),
    (
        "/assets/format.js",
        "text/javascript",
        include_str!("format.js"),
    ),
];

pub(super) fn routes() -> Router {
    FILES
        .into_iter()
        .fold(Router::new(), |routes, (path, kind, text)| {
            let headers = [
                (header::CONTENT_TYPE, format!("{kind}; charset=utf-8")),
                (header::CONTENT_SECURITY_POLICY, POLICY.into()),
            ];
            routes.route(path, get((headers, text)))
        })
}
