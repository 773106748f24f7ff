//! Addresses to listen on, and which hosts are this machine.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// Whether a URL's host, without its port, can only be this machine.
pub fn is_loopback(host: &str) -> bool {
    let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
    ip.map_or(host.eq_ignore_ascii_case("localhost"), |ip| ip.is_loopback())
}

/// Reads `IP:PORT`, `localhost:PORT`, or a port on loopback.
pub fn listen_address(text: &str) -> Option<SocketAddr> {
    match text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>() {
        Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().ok(),
    }
}
