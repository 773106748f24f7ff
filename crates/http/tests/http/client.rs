//! The client: proxies, logins, redirects and `Retry-After`.

use crate::support::runtime;
use axum::body::Bytes;
use axum::http::{HeaderMap, Request, Uri};
use eywa_http::{Client, Proxy, retry_after};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread::JoinHandle;
use std::time::{Duration, UNIX_EPOCH};

const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

/// The proxy for `url` under variables such as `a=1 b=2`.
fn proxy(url: &str, variables: &str) -> std::io::Result<Option<Proxy>> {
    Proxy::from_variables(&url.parse().unwrap(), |name| {
        let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
    })
}

/// Listens on loopback, and holds one conversation.
fn peer<T: Send + 'static>(
    talk: impl FnOnce(&mut TcpStream) -> T + Send + 'static,
) -> (SocketAddr, JoinHandle<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (address, std::thread::spawn(move || talk(&mut listener.accept().unwrap().0)))
}

fn take(socket: &mut TcpStream, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    socket.read_exact(&mut bytes).unwrap();
    bytes
}

/// Reads a request's head, and gives it once it is answered.
fn answer(socket: &mut TcpStream, response: &[u8]) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(take(socket, 1));
    }
    socket.write_all(response).unwrap();
    String::from_utf8(head).unwrap()
}

fn post(url: &str, variables: &str) -> Result<u16, String> {
    let uri: Uri = url.parse().unwrap();
    let client = Client::new(&uri, proxy(url, variables).unwrap(), None, None).unwrap();
    let sent = runtime().block_on(client.send(Request::post(uri).body(Bytes::new()).unwrap()));
    sent.map(|response| response.status().as_u16()).map_err(|error| error.to_string())
}

/// The expected values follow the section ENVIRONMENT of curl's manual.
#[test]
fn a_proxy_is_chosen_as_curl_chooses_it() {
    for (url, variables, expected) in [
        ("http://a.test", "http_proxy=p:1 https_proxy=q:2 all_proxy=r:3", "http://p:1/"),
        ("https://a.test", "http_proxy=p:1 https_proxy=q:2 all_proxy=r:3", "http://q:2/"),
        ("http://a.test", "HTTP_PROXY=p:1 https_proxy=q:2", ""),
        ("https://a.test", "http_proxy=p:1", ""),
        ("https://a.test", "HTTPS_PROXY=p:1 https_proxy=q:2", "http://q:2/"),
        ("https://a.test", "HTTPS_PROXY=p:1 https_proxy= all_proxy=r:3", "http://p:1/"),
        ("http://a.test", "ALL_PROXY=socks5h://u:pw@r", "socks5h://r:1080/"),
        ("http://a.test", "http_proxy=https://p", "https://p:443/"),
        ("http://localhost", "http_proxy=p", "http://p:1080/"),
        ("http://a.test", "http_proxy=p:1 no_proxy=*", ""),
        ("http://b.A.test:8", "http_proxy=p:1 NO_PROXY=c.test,a.test", ""),
        ("http://a.test", "http_proxy=p:1 no_proxy=.a.test", ""),
        ("http://ba.test", "http_proxy=p:1 no_proxy=a.test", "http://p:1/"),
        ("http://a.test", "http_proxy=p:1 no_proxy=b.test NO_PROXY=a.test", "http://p:1/"),
        ("http://192.0.2.7", "http_proxy=p:1 no_proxy=192.0.2.0/24", ""),
        ("http://[::1]:8", "http_proxy=p:1 no_proxy=::1", ""),
    ] {
        let chosen = proxy(url, variables).unwrap().map(|proxy| proxy.uri().to_string());
        assert_eq!(chosen.unwrap_or_default(), expected, "{url} with {variables}");
    }
    let error = proxy("http://a.test", "all_proxy=ftp://u:secret@p").unwrap_err().to_string();
    assert!(error.contains("all_proxy") && !error.contains("secret"), "{error}");
}

#[test]
fn plain_requests_go_to_a_proxy_with_their_whole_url() {
    let (address, proxy) = peer(|socket| answer(socket, OK));
    let variables = format!("http_proxy=http://user:pw@{address}");
    assert_eq!(post("http://me:p%40ss@hook.test/path", &variables), Ok(200));
    let head = proxy.join().unwrap();
    assert!(head.starts_with("POST http://hook.test/path HTTP/1.1\r\n"), "{head}");
    assert!(head.contains("\nproxy-authorization: Basic dXNlcjpwdw==\r"), "{head}");
    assert!(head.contains("\nauthorization: Basic bWU6cEBzcw==\r"), "{head}");
}

#[test]
fn tls_is_tunnelled_through_a_proxy() {
    let (address, proxy) =
        peer(|socket| (answer(socket, b"HTTP/1.1 200 OK\r\n\r\n"), take(socket, 2)));
    assert!(post("https://hook.test/secret", &format!("https_proxy=user:pw@{address}")).is_err());
    let (head, handshake) = proxy.join().unwrap();
    assert!(head.starts_with("CONNECT hook.test:443 HTTP/1.1\r\n"), "{head}");
    assert!(head.contains("dXNlcjpwdw==") && !head.contains("secret"), "{head}");
    assert_eq!(handshake, [22, 3]);
}

#[test]
fn a_socks_proxy_is_given_the_name_and_the_port() {
    let (address, proxy) = peer(|socket| {
        take(socket, 3);
        socket.write_all(&[5, 0]).unwrap();
        let request = take(socket, 16);
        socket.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        (request, answer(socket, OK))
    });
    assert_eq!(post("http://hook.test/path", &format!("all_proxy=socks5h://{address}")), Ok(200));
    let (request, head) = proxy.join().unwrap();
    assert_eq!(request, b"\x05\x01\x00\x03\x09hook.test\x00\x50");
    assert!(head.starts_with("POST /path HTTP/1.1\r\n"), "{head}");
}

#[test]
fn a_redirect_is_not_followed() {
    let (address, _server) = peer(|socket| {
        answer(socket, b"HTTP/1.1 302 Found\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n")
    });
    assert_eq!(post(&format!("http://{address}/"), ""), Ok(302));
}

#[test]
fn retry_after_is_read_as_seconds_or_as_a_date() {
    // This is Sun, 06 Nov 1994 08:49:37 GMT, the example of RFC 9110.
    let now = UNIX_EPOCH + Duration::from_secs(784_111_777);
    let wait = |after: &str, date: Option<&str>| {
        let mut headers = HeaderMap::new();
        headers.insert("retry-after", after.parse().unwrap());
        date.map(|date| headers.insert("date", date.parse().unwrap()));
        retry_after(&headers, now).map(|pause| pause.as_secs())
    };
    assert_eq!(wait("120", None), Some(120));
    assert_eq!(wait("99999999999999999999999", None), Some(u64::MAX));
    assert_eq!(wait("Sun, 06 Nov 1994 08:50:37 GMT", None), Some(60));
    assert_eq!(wait("Sunday, 06-Nov-94 08:50:37 GMT", None), Some(60));
    assert_eq!(wait("Sun, 06 Nov 1994 08:00:00 GMT", None), Some(0));
    assert_eq!(
        wait("Sun, 06 Nov 1994 08:00:09 GMT", Some("Sun, 06 Nov 1994 08:00:00 GMT")),
        Some(9)
    );
    assert_eq!(["", "-1", "1.5", "soon"].map(|after| wait(after, None)), [None; 4]);
}
