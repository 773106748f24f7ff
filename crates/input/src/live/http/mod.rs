//! Rows that are posted over HTTP. Bodies that wait together are committed together, and each is
//! answered once it is on disk.

mod request;
mod settings;

pub(super) use settings::Settings;

use super::intake::Intake;
use super::{LiveInput, RowSink, network};
use eywa_model::{Diagnostic, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use request::Gate;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD: usize = 32 << 10;
/// How long a sender may take over a handshake, a request's head or its body.
const PATIENCE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(400);

pub(super) struct Http {
    listener: std::net::TcpListener,
    tls: Option<TlsAcceptor>,
    token: Option<String>,
    intake: Intake,
}

impl Http {
    pub fn open(settings: &Settings, intake: Intake) -> Result<Self> {
        Ok(Self {
            tls: settings.tls()?,
            token: settings.token()?,
            listener: settings.bind()?,
            intake,
        })
    }

    async fn take_posts(mut self, sink: &mut dyn RowSink) -> Result<()> {
        let failed = |error| Diagnostic::new(format!("cannot listen for HTTP: {error}"));
        let listener = TcpListener::from_std(self.listener).map_err(failed)?;
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        tracing::info!("taking rows at {scheme}://{}/", listener.local_addr().map_err(failed)?);
        let (posts, mut waiting) = mpsc::channel(MAX_CONNECTIONS);
        tokio::spawn(accept(listener, self.tls, Arc::new(Gate { token: self.token, posts })));
        let (mut group, name) = (Vec::new(), || "the request".to_owned());
        while !sink.is_closed() {
            match timeout(TICK, waiting.recv_many(&mut group, MAX_CONNECTIONS)).await {
                Ok(0) => return Err(Diagnostic::new("the HTTP listener has stopped")),
                Ok(_) => {}
                Err(_) => continue,
            }
            let mut answers = Vec::new();
            for (body, reply) in group.drain(..) {
                answers.push((self.intake.message(&body, &[], &name, sink)?, reply));
            }
            sink.commit(None, true)?;
            // A sender that has hung up needs no answer.
            answers.into_iter().for_each(|(tally, reply)| drop(reply.send(tally)));
        }
        tokio::task::yield_now().await;
        Ok(())
    }
}

impl LiveInput for Http {
    fn run(self: Box<Self>, sink: &mut dyn RowSink) -> Result<()> {
        network::runtime()?.block_on(self.take_posts(sink))
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, gate: Arc<Gate>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                sleep(TICK).await;
                continue;
            }
        };
        let (tls, gate) = (tls.clone(), Arc::clone(&gate));
        tokio::spawn(async move {
            match tls {
                None => serve(socket, &gate).await,
                Some(tls) => match timeout(PATIENCE, tls.accept(socket)).await {
                    Ok(Ok(socket)) => serve(socket, &gate).await,
                    _ => tracing::debug!("a TLS handshake failed"),
                },
            }
            drop(place);
        });
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, gate: &Gate) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(gate.answer(request).await) });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MAX_HEAD)
        .half_close(true);
    if let Err(error) = http.serve_connection(TokioIo::new(socket), service).await {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}
