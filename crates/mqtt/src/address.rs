//! Where an MQTT broker listens.

use std::fmt;
use std::net::Ipv6Addr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MqttAddress {
    pub has_tls: bool,
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl MqttAddress {
    /// Reads `mqtt://HOST:PORT` or `mqtts://HOST:PORT`, in which the port may be left out.
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (has_tls, usual_port) = match scheme {
            "mqtt" | "tcp" => (false, 1883),
            "mqtts" | "ssl" => (true, 8883),
            _ => return None,
        };
        let authority = rest.strip_suffix('/').unwrap_or(rest);
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()?),
            _ => (authority, usual_port),
        };
        let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(inner) if inner.parse::<Ipv6Addr>().is_ok() => inner,
            None if !host.is_empty() && host.bytes().all(is_in_name) => host,
            _ => return None,
        };
        Some(Self { has_tls, host: host.to_owned(), port })
    }
}

impl fmt::Display for MqttAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { has_tls, host, port } = self;
        let scheme = if *has_tls { "mqtts" } else { "mqtt" };
        if host.contains(':') {
            write!(f, "{scheme}://[{host}]:{port}")
        } else {
            write!(f, "{scheme}://{host}:{port}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::MqttAddress;

    #[test]
    fn urls_are_read_with_their_usual_ports() {
        for (url, whole) in [
            ("mqtt://pi", "mqtt://pi:1883"),
            ("ssl://a.example/", "mqtts://a.example:8883"),
            ("tcp://10.0.0.1:99", "mqtt://10.0.0.1:99"),
            ("mqtt://[::1]", "mqtt://[::1]:1883"),
            ("mqtts://[::1]:1", "mqtts://[::1]:1"),
        ] {
            assert_eq!(MqttAddress::parse(url).unwrap().to_string(), whole);
        }
        for url in ["pi", "http://pi", "mqtt://", "mqtt://a:70000", "mqtt://a/b", "mqtt://::1"] {
            assert_eq!(MqttAddress::parse(url), None, "{url}");
        }
    }
}
