//! `/health` and `/metrics`, in Prometheus's text format, on loopback only.

use crate::{Address, Error, Result, Worker};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode, header, http::uri::Authority};
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

const MAX_CONNECTIONS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(5);

/// A node's figures at one moment.
#[derive(Clone, Debug, Default)]
pub struct Metrics(String);

impl Metrics {
    #[must_use]
    pub fn counter(self, name: &str, help: &str, value: u64) -> Self {
        self.with("counter", name, help, value)
    }

    #[must_use]
    pub fn gauge(self, name: &str, help: &str, value: u64) -> Self {
        self.with("gauge", name, help, value)
    }

    fn with(self, kind: &str, name: &str, help: &str, value: u64) -> Self {
        Self(self.0 + &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n"))
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Serves until it is dropped.
pub struct MetricsServer {
    address: SocketAddr,
    _worker: Worker,
}

impl MetricsServer {
    pub fn start(address: &str, metrics: impl Fn() -> Metrics + Send + 'static) -> Result<Self> {
        let address: Address = address.parse()?;
        if !address.is_loopback() {
            return Err(Error::new(format!("metrics are served on loopback only, not {address}"))
                .help("use 127.0.0.1:PORT, and a local agent or an SSH tunnel to reach it"));
        }
        let (_worker, address) = Worker::start("eywa-metrics", async move || {
            let failed = |error| Error::new(format!("cannot serve metrics on {address}: {error}"));
            let place = address.to_string().replace("tcp://", "");
            let listener = TcpListener::bind(place).await.map_err(failed)?;
            let bound = listener.local_addr().map_err(failed)?;
            Ok((bound, async move {
                tokio::task::LocalSet::new().run_until(accept(listener, metrics)).await;
            }))
        })?;
        Ok(Self { address, _worker })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

async fn accept(listener: TcpListener, metrics: impl Fn() -> Metrics + 'static) {
    let metrics = std::rc::Rc::new(metrics);
    let mut connections = JoinSet::new();
    loop {
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PATIENCE).await;
            continue;
        };
        let metrics = metrics.clone();
        let service = hyper::service::service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(respond(&request, &*metrics)))
        });
        let mut http = http1::Builder::new();
        let served = http.keep_alive(false).serve_connection(TokioIo::new(stream), service);
        connections.spawn_local(tokio::time::timeout(PATIENCE, served));
    }
}

fn respond<B>(request: &Request<B>, metrics: &impl Fn() -> Metrics) -> Response<String> {
    // A page in a browser can reach loopback under a name of its own.
    let local = request.headers().get(header::HOST).and_then(|host| {
        let authority = Authority::try_from(host.as_bytes()).ok()?;
        format!("{}:0", authority.host()).parse::<Address>().ok().filter(Address::is_loopback)
    });
    let (status, body) = match (request.method(), request.uri().path()) {
        _ if local.is_none() => (StatusCode::FORBIDDEN, "the Host must be loopback\n".into()),
        (&Method::GET, "/health") => (StatusCode::OK, "ok\n".into()),
        (&Method::GET, "/metrics") => (StatusCode::OK, metrics().0),
        _ => (StatusCode::NOT_FOUND, "there are GET /health and GET /metrics\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let text = header::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, text);
    response
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write};

    #[test]
    fn metrics_are_served_to_loopback_hosts_only() {
        let figures = || Metrics::default().gauge("links", "Links.", 3);
        assert!(MetricsServer::start("0.0.0.0:0", figures).is_err());
        let server = MetricsServer::start("127.0.0.1:0", figures).unwrap();
        let get = |path, host| {
            let mut stream = std::net::TcpStream::connect(server.address()).unwrap();
            write!(stream, "GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n").unwrap();
            let mut response = String::new();
            stream.read_to_string(&mut response).unwrap();
            response
        };
        assert!(get("/metrics", "localhost:9").ends_with("# TYPE links gauge\nlinks 3\n"));
        assert!(get("/health", "[::1]").ends_with("ok\n"));
        assert!(get("/metrics", "localhost.example").starts_with("HTTP/1.1 403"));
    }
}
