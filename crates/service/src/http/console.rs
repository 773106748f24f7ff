//! The web console's files. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;
use eywa_console::{CONTENT_SECURITY_POLICY, FILES};

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, file| {
        let headers = [
            (header::CONTENT_TYPE, file.media_type),
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(file.path, get(async move || (headers, file.text)))
    })
}

pub(super) fn has(path: &str) -> bool {
    FILES.iter().any(|file| file.path == path)
}
