//! Messages to and from a server, over TCP, TLS or a Unix socket, and always within a time limit.

use super::ANSWER_TIME;
use super::settings::PostgresSettings;
use bytes::BytesMut;
use eywa_http::tls::rustls::{self, ClientConnection};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
#[cfg(unix)]
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

/// A longer message before the login shows that the other side speaks some other protocol.
const MAX_GREETING: i32 = 1 << 16;

pub(super) struct PostgresLink {
    socket: PostgresSocket,
    tls: Option<ClientConnection>,
    received: BytesMut,
    max_message: i32,
    /// Whether the server is on this machine, both by its name and by its address.
    pub is_local: bool,
    /// As the server has reported it.
    pub server_encoding: String,
}

struct PostgresSocket {
    stream: PostgresStream,
    deadline: Instant,
}

enum PostgresStream {
    Tcp(TcpStream),
    #[cfg(unix)]
    Unix(UnixStream),
}

pub(super) struct ServerError {
    /// The SQLSTATE.
    pub code: String,
    pub message: String,
}

impl PostgresLink {
    pub fn open(settings: &PostgresSettings) -> io::Result<Self> {
        let deadline = Instant::now() + ANSWER_TIME;
        let (stream, is_local) = match settings.socket() {
            #[cfg(unix)]
            Some(path) => (PostgresStream::Unix(UnixStream::connect(path)?), true),
            _ => {
                let stream = connect_tcp(settings)?;
                let host = &settings.host;
                let named_so =
                    host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok();
                let is_local = named_so && stream.peer_addr()?.ip().is_loopback();
                (PostgresStream::Tcp(stream), is_local)
            }
        };
        Ok(Self {
            socket: PostgresSocket { stream, deadline },
            tls: None,
            received: BytesMut::new(),
            max_message: MAX_GREETING,
            is_local,
            server_encoding: String::new(),
        })
    }

    /// Asks whether the server speaks TLS. If so, [`start_tls`](Self::start_tls) must follow.
    pub fn offers_tls(&mut self) -> io::Result<bool> {
        self.send(|out| {
            frontend::ssl_request(out);
            Ok(())
        })?;
        // Only one byte is read, so nothing that came in clear can pass for part of the TLS stream.
        let mut answer = [0];
        self.socket.read_exact(&mut answer).map_err(in_plain_words)?;
        match &answer {
            b"S" => Ok(true),
            b"N" => Ok(false),
            b"E" => Err(io::Error::other("it takes no connections now")),
            _ => Err(not_postgres()),
        }
    }

    pub fn start_tls(&mut self, mut tls: ClientConnection) -> io::Result<()> {
        while tls.is_handshaking() {
            tls.complete_io(&mut self.socket).map_err(in_plain_words)?;
        }
        self.tls = Some(tls);
        Ok(())
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    pub fn accept_long_messages(&mut self) {
        self.max_message = i32::MAX;
    }

    /// Sets the time within which all that follows must be done.
    pub fn allow(&mut self, time: Duration) {
        self.socket.deadline = Instant::now() + time;
    }

    pub fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> io::Result<()> {
        let mut out = BytesMut::new();
        write(&mut out)?;
        let sent = match &mut self.tls {
            Some(tls) => {
                let mut stream = rustls::Stream::new(tls, &mut self.socket);
                stream.write_all(&out).and_then(|()| stream.flush())
            }
            None => self.socket.write_all(&out),
        };
        sent.map_err(in_plain_words)
    }

    /// The next message, apart from those that a server may send at any time.
    pub fn receive(&mut self) -> io::Result<Message> {
        loop {
            // Memory is taken as bytes arrive, and not for the length that a header announces.
            let length = Header::parse(&self.received)?.map(Header::len);
            if length.is_some_and(|length| length > self.max_message) {
                return Err(not_postgres());
            }
            if length.is_none_or(|length| self.received.len() <= length.unsigned_abs() as usize) {
                self.read_more().map_err(in_plain_words)?;
                continue;
            }
            match Message::parse(&mut self.received)? {
                Some(Message::ParameterStatus(status)) => {
                    if status.name()? == "server_encoding" {
                        self.server_encoding = status.value()?.to_owned();
                    }
                }
                Some(Message::NoticeResponse(_) | Message::NotificationResponse(_)) | None => {}
                Some(message) => return Ok(message),
            }
        }
    }

    fn read_more(&mut self) -> io::Result<()> {
        let mut chunk = [0; 1 << 14];
        let read = match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.socket).read(&mut chunk),
            None => self.socket.read(&mut chunk),
        };
        match read {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.received.extend_from_slice(&chunk[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Tries each of the host's addresses, for an equal share of the time.
fn connect_tcp(settings: &PostgresSettings) -> io::Result<TcpStream> {
    let addresses: Vec<_> = match settings.address {
        Some(address) => vec![SocketAddr::new(address, settings.port)],
        None => (settings.host.as_str(), settings.port).to_socket_addrs()?.collect(),
    };
    let mut failure = io::Error::other("its host has no address");
    for address in &addresses {
        match TcpStream::connect_timeout(address, ANSWER_TIME / addresses.len() as u32) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => failure = in_plain_words(error),
        }
    }
    Err(failure)
}

fn in_plain_words(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => io::Error::other("it does not answer"),
        ErrorKind::UnexpectedEof => io::Error::other("it has closed the connection"),
        _ => error,
    }
}

fn not_postgres() -> io::Error {
    io::Error::other("what answers at that port is not PostgreSQL")
}

impl PostgresSocket {
    fn time_left(&self) -> io::Result<Option<Duration>> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(Some(left)) }
    }
}

impl Read for PostgresSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.time_left()?;
        match &mut self.stream {
            PostgresStream::Tcp(stream) => {
                stream.set_read_timeout(left).and_then(|()| stream.read(buffer))
            }
            #[cfg(unix)]
            PostgresStream::Unix(stream) => {
                stream.set_read_timeout(left).and_then(|()| stream.read(buffer))
            }
        }
    }
}

impl Write for PostgresSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let left = self.time_left()?;
        match &mut self.stream {
            PostgresStream::Tcp(stream) => {
                stream.set_write_timeout(left).and_then(|()| stream.write(bytes))
            }
            #[cfg(unix)]
            PostgresStream::Unix(stream) => {
                stream.set_write_timeout(left).and_then(|()| stream.write(bytes))
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ServerError {
    pub fn new(error: &ErrorResponseBody) -> Self {
        let field = |kind: u8| {
            let field = error.fields().find(|field| Ok(field.type_() == kind)).ok().flatten();
            field.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned())
        };
        Self { code: field(b'C').unwrap_or_default(), message: field(b'M').unwrap_or_default() }
    }
}
