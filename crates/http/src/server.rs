//! Serves HTTP/1.1 within limits on connections and time.

use crate::guard::{self, Access, Guard};
use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// How long a client may take over a handshake, a request's head or its body, and stay idle.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_HEAD: usize = 32 << 10;
const RETRY: Duration = Duration::from_millis(400);

trait ServerSocket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> ServerSocket for T {}

type Handshake = Pin<Box<dyn Future<Output = io::Result<Box<dyn ServerSocket>>> + Send>>;

/// A port that is bound, and not yet served.
pub struct BoundServer {
    listener: std::net::TcpListener,
    address: SocketAddr,
    /// TLS is behind a function, so that a program which never asks for it does not link it.
    tls: Option<Box<dyn Fn(TcpStream) -> Handshake + Send>>,
}

/// How a server treats its connections.
#[derive(Clone, Copy, Debug)]
pub struct ServerLimits {
    /// Further connections wait in the system's queue.
    pub connections: usize,
    /// Whether a client that has closed its sending side is still answered. Otherwise it counts as
    /// gone, which frees an endless response's connection at once.
    pub half_close: bool,
}

/// The error of an address that other machines can reach without a secret, or without TLS.
#[derive(Debug)]
pub struct Exposed(SocketAddr);

/// Beyond loopback, clients must need a secret, and it must travel by TLS.
pub fn check_exposure(address: SocketAddr, has_secret: bool, has_tls: bool) -> Result<(), Exposed> {
    if address.ip().is_loopback() || has_secret && has_tls { Ok(()) } else { Err(Exposed(address)) }
}

impl fmt::Display for Exposed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "other machines can reach {}, so it needs a token and TLS", self.0)
    }
}

impl std::error::Error for Exposed {}

impl ServerLimits {
    /// For a server whose responses are short.
    pub const BRIEF: Self = Self { connections: 64, half_close: true };
}

impl BoundServer {
    /// Needs no runtime.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        Ok(Self { address: listener.local_addr()?, listener, tls: None })
    }

    /// Speaks only TLS.
    #[cfg(feature = "tls")]
    pub fn with_tls(self, identity: &crate::tls::Identity) -> io::Result<Self> {
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(identity.server_config()?));
        let handshake = move |socket| -> Handshake {
            let accepted = acceptor.accept(socket);
            Box::pin(async { Ok(Box::new(accepted.await?) as Box<dyn ServerSocket>) })
        };
        Ok(Self { tls: Some(Box::new(handshake)), ..self })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The scheme, address and port.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme(), self.address)
    }

    fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Gives the task that answers requests. It never ends, and dropping it closes all connections.
    /// This must be called within a runtime.
    pub fn serve(
        self,
        router: Router,
        guard: Guard,
        limits: ServerLimits,
    ) -> io::Result<impl Future<Output = ()> + Send + use<>> {
        let has_secret = !matches!(guard.access, Access::Loopback);
        check_exposure(self.address, has_secret, self.tls.is_some()).map_err(io::Error::other)?;
        let state = (Arc::new(guard), self.scheme());
        let router = router.layer(middleware::from_fn_with_state(state, guard::check));
        let (listener, tls) = (TcpListener::from_std(self.listener)?, self.tls);
        Ok(async move {
            let mut connections = JoinSet::new();
            loop {
                let socket = tokio::select! {
                    Some(_) = connections.join_next() => continue,
                    socket = accept(&listener), if connections.len() < limits.connections => socket,
                };
                let handshake: Handshake = match &tls {
                    Some(tls) => tls(socket),
                    None => Box::pin(async { Ok(Box::new(socket) as Box<dyn ServerSocket>) }),
                };
                connections.spawn(converse(handshake, router.clone(), limits));
            }
        })
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                // An event must not wait for the acknowledgement of the one before it.
                socket.set_nodelay(true).ok();
                return socket;
            }
            Err(error) => {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

async fn converse(handshake: Handshake, router: Router, limits: ServerLimits) {
    let Ok(Ok(socket)) = tokio::time::timeout(PATIENCE, handshake).await else {
        return tracing::debug!("a TLS handshake failed");
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(LARGEST_HEAD)
        .half_close(limits.half_close);
    let served = http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router));
    if let Err(error) = served.await {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}
