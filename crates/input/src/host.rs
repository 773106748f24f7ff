//! Which hosts are this machine.

use std::net::IpAddr;

/// Whether a URL's host, without its port, can only be this machine.
pub fn is_loopback(host: &str) -> bool {
    let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
    ip.map_or(host.eq_ignore_ascii_case("localhost"), |ip| ip.is_loopback())
}
