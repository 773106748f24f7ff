//! Where a node listens, and the rule that a node with no key stays on loopback.

use crate::{Key, LinkError, Result};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

pub const DEFAULT_BROKER: &str = "127.0.0.1:7700";

const SET_UP_KEYS: &str = "make a key on each machine with `eywa keygen FILE`, and pass it with \
    `--key FILE`.\n        Give the broker the public keys with `--allow FILE`, and name it as \
    `--broker KEY@HOST:PORT`.\n        docs/deployment.md has the steps";

/// Written `[tcp://][KEY@]HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// The key that the listener must prove to have.
    pub key: Option<Key>,
    host: HostName,
    port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum HostName {
    Ip(IpAddr),
    Name(String),
}

impl Address {
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Other names than `localhost` never count, since what they resolve to can change.
    pub fn is_loopback(&self) -> bool {
        matches!(self.host, HostName::Ip(ip) if ip.is_loopback())
    }

    /// This address, with the host of `other` in place of one that stands for every interface.
    #[must_use]
    pub fn or_host_of(&self, other: &Self) -> Self {
        match self.host {
            HostName::Ip(ip) if ip.is_unspecified() => {
                Self { host: other.host.clone(), ..self.clone() }
            }
            _ => self.clone(),
        }
    }

    pub(crate) fn check_listen(&self, keyed: bool) -> Result<()> {
        if keyed || self.is_loopback() {
            return Ok(());
        }
        let message = format!("{self} is not a loopback address, and this node has no key");
        Err(LinkError::new(message).help(SET_UP_KEYS))
    }

    pub(crate) fn check_dial(&self, keyed: bool) -> Result<()> {
        match (keyed, self.key.is_some()) {
            (true, false) => Err(LinkError::new(format!("the key of {self} is not given"))
                .help("a node with a key names a broker or a worker as KEY@HOST:PORT")),
            (false, true) => {
                Err(LinkError::new(format!("{self} has a key, and this node has none"))
                    .help(SET_UP_KEYS))
            }
            _ => self.check_listen(keyed),
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        Self { key: None, host: HostName::Ip(socket.ip()), port: socket.port() }
    }
}

impl FromStr for Address {
    type Err = LinkError;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = || {
            LinkError::new(format!("`{}` is not an address", text.escape_debug()))
                .help(format!("write HOST:PORT, such as {DEFAULT_BROKER}, or KEY@HOST:PORT"))
        };
        let without_scheme = |text| str::trim_start_matches(text, "tcp://");
        let (key, place) = match without_scheme(text).split_once('@') {
            Some((key, place)) => (Some(key.parse()?), without_scheme(place)),
            None => (None, without_scheme(text)),
        };
        if let Ok(socket) = place.parse::<SocketAddr>() {
            return Ok(Self { key, ..socket.into() });
        }
        let (name, port) = place.split_once(':').ok_or_else(wrong)?;
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let host = match name {
            "localhost" => HostName::Ip(Ipv4Addr::LOCALHOST.into()),
            "*" => HostName::Ip(Ipv4Addr::UNSPECIFIED.into()),
            _ if !name.is_empty() && name.chars().all(in_name) => HostName::Name(name.into()),
            _ => return Err(wrong()),
        };
        Ok(Self { key, host, port: port.parse().map_err(|_| wrong())? })
    }
}

/// The ZeroMQ endpoint, which leaves the key out.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            HostName::Ip(ip) => write!(f, "tcp://{}", SocketAddr::new(*ip, self.port)),
            HostName::Name(name) => write!(f, "tcp://{name}:{}", self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_open_to_a_node_with_no_key() {
        let allowed = |text: &str| text.parse::<Address>().unwrap().check_dial(false).is_ok();
        assert!(["127.0.0.1:1", "tcp://localhost:1", "[::1]:1"].into_iter().all(allowed));
        let others = ["0.0.0.0:1", "*:1", "192.0.2.1:1", "localhost.example:1", "[::]:1"];
        assert!(!others.into_iter().any(allowed));
    }

    #[test]
    fn other_transports_and_missing_parts_are_refused() {
        for text in ["ipc:///tmp/x", "udp://a:1", "host", ":1", "a:65536", "a;b:1", "ab@c:1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_key_may_stand_on_either_side_of_the_scheme() {
        let key = "ab".repeat(32);
        for text in [format!("{key}@tcp://pi:7"), format!("tcp://{key}@pi:7")] {
            let address: Address = text.parse().unwrap();
            assert_eq!(address.to_string(), "tcp://pi:7");
            assert_eq!(address.key.unwrap().to_string(), key);
        }
    }
}
