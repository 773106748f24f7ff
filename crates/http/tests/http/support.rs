//! A server on a free port, and requests that are written by hand.

use axum::Router;
use axum::response::IntoResponse;
use eywa_http::{Access, BoundServer, Guard, ServerLimits};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

pub fn guard(access: Access) -> Guard {
    Guard { access, serves_pages: false, refuse: IntoResponse::into_response }
}

/// Serves on loopback until the tests end.
pub fn serve(router: Router, guard: Guard, limits: ServerLimits) -> SocketAddr {
    let server = BoundServer::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = server.address();
    std::thread::spawn(move || {
        runtime().block_on(async { server.serve(router, guard, limits).unwrap().await });
    });
    address
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// Sends the text, and gives the response from its status on, once the server has closed.
pub fn exchange(server: SocketAddr, request: &str) -> String {
    let mut socket = TcpStream::connect(server).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response.split_off("HTTP/1.1 ".len())
}

pub fn get(server: SocketAddr, target: &str, headers: &[&str]) -> String {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    exchange(server, &format!("GET {target} HTTP/1.1\r\n{headers}\r\n"))
}
