//! `/health` and `/metrics`, for a node that has no other HTTP.

use crate::{Access, BoundServer, Guard, Metrics, Refusal, ServerLimits, listen_address};
use axum::Router;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::sync::oneshot;

/// Serves on loopback, from a thread of its own, until it is dropped.
pub struct Monitor {
    address: SocketAddr,
    _running: oneshot::Sender<()>,
}

impl Monitor {
    /// The way out of an error of [`start`](Self::start).
    pub const HELP: &str =
        "use 127.0.0.1:PORT with a free port, and a local agent or an SSH tunnel to reach it";

    /// `failure` says what has failed for good, if anything has. `/health` is 503 while it does.
    pub fn start(
        address: &str,
        metrics: impl Fn() -> Metrics + Send + Sync + 'static,
        failure: impl Fn() -> Option<String> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let loopback = listen_address(address.trim_start_matches("tcp://"));
        let loopback = loopback.filter(|address| address.ip().is_loopback()).ok_or_else(|| {
            io::Error::other(format!("metrics are served on loopback only, not {address}"))
        })?;
        let (metrics, failure) = (Arc::new(metrics), Arc::new(failure));
        let health = async move || match failure() {
            None => Ok("ok\n"),
            Some(why) => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why)),
        };
        let router = Router::new()
            .route("/health", get(health))
            .route("/metrics", get(async move || metrics()))
            .fallback(async || {
                Refusal::new(StatusCode::NOT_FOUND, "there are GET /health and GET /metrics")
            });
        Self::serve(loopback, router).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot serve metrics on {address}: {error}"))
        })
    }

    fn serve(address: SocketAddr, router: Router) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let server = BoundServer::bind(address)?;
        let address = server.address();
        let refuse = IntoResponse::into_response;
        let guard = Guard { access: Access::Loopback, serves_pages: false, refuse };
        let entered = runtime.enter();
        runtime.spawn(server.serve(router, guard, ServerLimits::BRIEF)?);
        drop(entered);
        let (_running, stopped) = oneshot::channel();
        std::thread::Builder::new().name("eywa-metrics".into()).spawn(move || {
            runtime.block_on(stopped).ok();
        })?;
        Ok(Self { address, _running })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
