//! Listens for HTTP, within limits, for every input that is sent its rows.

use crate::live::intake::MAX_MESSAGE;
use crate::live::network::{self, Identity};
use crate::spec::scalar;
use crate::toml_file::TomlFile;
use eywa_model::{Diagnostic, Place, Result};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use toml::Spanned;

pub(super) const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD: usize = 32 << 10;
/// How long a sender may take over a handshake, a request's head or its body.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(400);
const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than 1 MiB");

/// Why a request is not taken.
pub type Refusal = (StatusCode, &'static str);

/// Answers requests.
pub trait Handler: Send + Sync + 'static {
    fn answer(
        &self,
        request: Request<Incoming>,
    ) -> impl Future<Output = Response<Full<Bytes>>> + Send;
}

/// A checked `listen` key.
#[derive(Clone, Debug)]
pub struct Listen {
    address: SocketAddr,
    place: Place,
    identity: Option<Identity>,
}

/// A port that has been taken hold of.
pub struct Server {
    listener: std::net::TcpListener,
    tls: Option<TlsAcceptor>,
    /// The scheme, address and port.
    pub url: String,
}

impl Listen {
    /// Beyond loopback, senders must need a token, and it must travel by TLS.
    pub fn new(
        listen: &Spanned<toml::Value>,
        has_token: bool,
        identity: Option<Identity>,
        file: &TomlFile,
    ) -> Result<Self> {
        let text = scalar(listen, file)?;
        let port = text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>();
        let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
        let address: SocketAddr = address.map_err(|_| {
            file.error(listen, format!("`{text}` is not an address to listen on"))
                .help("write a port, as in listen = 8088, or an address, as in \"0.0.0.0:8088\"")
        })?;
        if !address.ip().is_loopback() && (!has_token || identity.is_none()) {
            let token = if has_token { "" } else { "`token_env`, " };
            return Err(file
                .error(
                    listen,
                    format!("other machines can reach {address}, so it needs a token and TLS"),
                )
                .help(format!("add {token}`cert` and `key`, or listen on 127.0.0.1")));
        }
        Ok(Self { address, place: file.place(listen.span()), identity })
    }

    /// A free port on loopback.
    pub fn anywhere_local(place: Place) -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 0).into(), place, identity: None }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn bind(&self) -> Result<Server> {
        let failed = |error| {
            Diagnostic::new(format!("cannot listen on {}: {error}", self.address))
                .at(self.place.clone())
                .help("give each stream a free port of its own")
        };
        let tls = self.tls()?;
        let listener = std::net::TcpListener::bind(self.address).map_err(failed)?;
        listener.set_nonblocking(true).map_err(failed)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().map_err(failed)?);
        Ok(Server { listener, tls, url })
    }

    fn tls(&self) -> Result<Option<TlsAcceptor>> {
        let Some(identity) = &self.identity else { return Ok(None) };
        let (chain, key) = identity.load()?;
        let config = ServerConfig::builder_with_provider(network::crypto())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        Ok(Some(Arc::new(config.map_err(network::bad_tls)?).into()))
    }
}

impl Server {
    /// Answers requests for as long as the current runtime runs.
    pub fn spawn(self, handler: Arc<impl Handler>) -> Result<()> {
        let listener = TcpListener::from_std(self.listener)
            .map_err(|error| Diagnostic::new(format!("cannot listen for HTTP: {error}")))?;
        tokio::spawn(accept(listener, self.tls, handler));
        Ok(())
    }
}

/// A request's body, unless it is too large or too slow.
pub async fn read_body(body: Incoming) -> Result<Bytes, Refusal> {
    if body.size_hint().lower() > MAX_MESSAGE as u64 {
        return Err(TOO_LARGE);
    }
    match timeout(PATIENCE, Limited::new(body, MAX_MESSAGE).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(TOO_LARGE),
        Ok(Err(_)) => Err((StatusCode::BAD_REQUEST, "the body is incomplete")),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "the body took too long")),
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, handler: Arc<impl Handler>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                sleep(RETRY).await;
                continue;
            }
        };
        let (tls, handler) = (tls.clone(), Arc::clone(&handler));
        tokio::spawn(async move {
            match tls {
                None => serve(socket, &*handler).await,
                Some(tls) => match timeout(PATIENCE, tls.accept(socket)).await {
                    Ok(Ok(socket)) => serve(socket, &*handler).await,
                    _ => tracing::debug!("a TLS handshake failed"),
                },
            }
            drop(place);
        });
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, handler: &impl Handler) {
    let service =
        service_fn(|request| async { Ok::<_, Infallible>(handler.answer(request).await) });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MAX_HEAD)
        .half_close(true);
    if let Err(error) = http.serve_connection(TokioIo::new(socket), service).await {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}
