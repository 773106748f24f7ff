//! Who is let in, and within which limits.

use crate::support::{exchange, get, guard, runtime, serve};
use axum::Router;
use axum::extract::Request;
use eywa_http::{Access, AccessToken, BoundServer, Guard, ServerLimits, check_exposure, read_body};
use std::io::Read;
use std::net::{SocketAddr, TcpStream};

const TOKEN: &str = "0123456789abcdef";

fn echo() -> Router {
    Router::new().fallback(async |request: Request| read_body(request.into_body(), 4).await)
}

fn bearer() -> Access {
    Access::Bearer {
        token: AccessToken::new(TOKEN.into()).unwrap(),
        is_public: |path| path == "/open",
    }
}

fn status(server: SocketAddr, target: &str, headers: &[&str]) -> u16 {
    get(server, target, headers)[..3].parse().unwrap()
}

#[test]
fn a_token_has_sixteen_visible_characters() {
    for weak in ["", "x", "0123456789abcde", "01234567 9abcdef", "0123456789abcdeé"] {
        assert!(AccessToken::new(weak.into()).is_err(), "{weak}");
    }
}

#[test]
fn with_no_token_only_a_loopback_host_is_answered() {
    let server = serve(echo(), guard(Access::Loopback), ServerLimits::BRIEF);
    for host in ["localhost", "LOCALHOST:9", "127.0.0.1", "127.1.2.3:9", "[::1]:9"] {
        assert_eq!(status(server, "/", &[&format!("Host: {host}")]), 200, "{host}");
    }
    for host in ["localhost.example", "127.0.0.1.example", "0.0.0.0", "localhost@a.example", ""] {
        assert_eq!(status(server, "/", &[&format!("Host: {host}")]), 403, "{host}");
    }
    assert_eq!(status(server, "/", &[]), 403);
    assert_eq!(status(server, "http://page.example/", &["Host: localhost"]), 403);
}

#[test]
fn only_the_servers_own_pages_may_call_it() {
    for serves_pages in [false, true] {
        for access in [Access::Loopback, bearer(), Access::SecretPaths] {
            let server =
                serve(echo(), Guard { serves_pages, ..guard(access) }, ServerLimits::BRIEF);
            let from = |origin| {
                status(server, "/open", &["Host: localhost:9", &format!("Origin: {origin}")])
            };
            assert_eq!(from("http://localhost:9"), if serves_pages { 200 } else { 403 });
            let foreign = ["http://localhost:8", "https://localhost:9", "http://a.example", "null"];
            assert_eq!(foreign.map(from), [403; 4]);
        }
    }
}

#[test]
fn a_token_is_needed_for_all_but_the_public_paths() {
    let server = serve(echo(), guard(bearer()), ServerLimits::BRIEF);
    let bearing =
        |value| status(server, "/", &["Host: gateway", &format!("Authorization: {value}")]);
    assert_eq!(["Bearer 0123456789abcdef", "bearer  0123456789abcdef"].map(bearing), [200; 2]);
    let wrong =
        ["Bearer 0123456789abcde", "Bearer 0123456789abcdef0", "Basic 0123456789abcdef", ""];
    assert_eq!(wrong.map(bearing), [401; 4]);
    assert_eq!(status(server, "/open", &["Host: gateway"]), 200);
    let refusal = get(server, "/", &["Host: localhost"]);
    for header in ["www-authenticate: Bearer", "connection: close", "nosniff"] {
        assert!(refusal.starts_with("401") && refusal.contains(header), "{refusal}");
    }
}

#[test]
fn beyond_loopback_a_server_needs_a_secret_and_tls() {
    let anywhere = "0.0.0.0:0".parse().unwrap();
    let allowed = [(false, false), (true, false), (false, true), (true, true)]
        .map(|(has_secret, has_tls)| check_exposure(anywhere, has_secret, has_tls).is_ok());
    assert_eq!(allowed, [false, false, false, true]);
    runtime().block_on(async {
        let served = BoundServer::bind(anywhere).unwrap().serve(
            echo(),
            guard(bearer()),
            ServerLimits::BRIEF,
        );
        assert!(served.err().unwrap().to_string().contains("needs a token and TLS"));
    });
}

#[test]
fn a_body_is_taken_only_whole_and_within_the_limit() {
    let server = serve(echo(), guard(Access::Loopback), ServerLimits::BRIEF);
    let post = |rest| exchange(server, &format!("POST / HTTP/1.1\r\nHost: localhost\r\n{rest}"));
    assert!(post("Content-Length: 4\r\n\r\nabcd").ends_with("\r\n\r\nabcd"));
    assert!(post("Content-Length: 4\r\n\r\nab").starts_with("400"));
    assert!(post("Content-Length: 5\r\n\r\n").starts_with("413"));
    let chunks = "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n3\r\ndef\r\n0\r\n\r\n";
    assert!(post(chunks).starts_with("413"));
}

#[test]
fn a_silent_client_loses_its_place_to_one_that_waits() {
    let began = std::time::Instant::now();
    let server = serve(
        echo(),
        guard(Access::Loopback),
        ServerLimits { connections: 1, ..ServerLimits::BRIEF },
    );
    let mut silent = TcpStream::connect(server).unwrap();
    assert_eq!(status(server, "/", &["Host: localhost"]), 200);
    assert!(began.elapsed().as_secs() >= 10);
    silent.read_to_end(&mut Vec::new()).unwrap();
}
