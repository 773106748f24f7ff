//! Opens a connection to a server: directly, or through an HTTP or a SOCKS proxy.

use super::{Proxy, root_cause, tls_for};
use crate::server::PATIENCE;
use crate::tls::rustls::ClientConfig;
use axum::BoxError;
use axum::http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::net::TcpStream;
use tower_service::Service;

type ClientSocket = MaybeHttpsStream<TokioIo<TcpStream>>;

#[derive(Clone)]
pub(super) struct ProxyConnector {
    tcp: HttpConnector,
    /// With the way to reach the proxy itself.
    proxy: Option<(Proxy, HttpsConnector<HttpConnector>)>,
}

/// A connection, and whether a proxy at its other end wants whole URLs in the requests.
pub(super) struct HttpLink {
    socket: ClientSocket,
    forwards: bool,
}

/// Adds TLS to the connections for `https` URLs.
pub(super) fn with_tls<C>(config: ClientConfig, connector: C) -> HttpsConnector<C> {
    let builder = HttpsConnectorBuilder::new().with_tls_config(config);
    builder.https_or_http().enable_http1().wrap_connector(connector)
}

impl ProxyConnector {
    pub fn new(proxy: Option<Proxy>) -> io::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(PATIENCE));
        let Some(proxy) = proxy else { return Ok(Self { tcp, proxy: None }) };
        let dialer = with_tls(tls_for(&proxy.uri, None, None)?, tcp.clone());
        Ok(Self { tcp, proxy: Some((proxy, dialer)) })
    }

    async fn connect(mut self, server: Uri) -> Result<HttpLink, BoxError> {
        let Some((proxy, dialer)) = self.proxy else {
            let socket = MaybeHttpsStream::Http(self.tcp.call(server).await?);
            return Ok(HttpLink { socket, forwards: false });
        };
        let forwards = proxy.forwards(&server);
        match through(&proxy, dialer, server).await {
            Ok(socket) => Ok(HttpLink { socket, forwards }),
            Err(error) => Err(format!("the proxy {}: {}", proxy.uri, root_cause(&*error)).into()),
        }
    }
}

async fn through(
    proxy: &Proxy,
    mut dialer: HttpsConnector<HttpConnector>,
    server: Uri,
) -> Result<ClientSocket, BoxError> {
    if proxy.forwards(&server) {
        return dialer.call(proxy.uri.clone()).await;
    }
    // The dialer knows only the schemes of HTTP.
    let plain = || format!("http://{}", proxy.uri.authority().map_or("", |it| it.as_str())).parse();
    Ok(match proxy.uri.scheme_str() {
        Some(scheme @ ("socks4" | "socks4a")) => {
            SocksV4::new(plain()?, dialer).local_dns(scheme == "socks4").call(server).await?
        }
        Some(scheme @ ("socks5" | "socks5h")) => {
            let mut socks = SocksV5::new(plain()?, dialer).local_dns(scheme == "socks5");
            if let Some((user, password)) = proxy.intercept.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            socks.call(server).await?
        }
        _ => {
            let mut tunnel = Tunnel::new(proxy.uri.clone(), dialer);
            if let Some(authorization) = proxy.authorization() {
                tunnel = tunnel.with_auth(authorization.clone());
            }
            tunnel.call(server).await?
        }
    })
}

impl Service<Uri> for ProxyConnector {
    type Response = HttpLink;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<HttpLink, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        Box::pin(self.clone().connect(server))
    }
}

impl Connection for HttpLink {
    fn connected(&self) -> Connected {
        self.socket.connected().proxy(self.forwards)
    }
}

impl Read for HttpLink {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl Write for HttpLink {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
