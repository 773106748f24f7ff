//! Why a connection failed, and the reason codes of MQTT 5.

use std::{fmt, io};

#[derive(Debug)]
pub enum MqttError {
    /// The broker refused the connection.
    Refused(Reason),
    /// The broker ended the connection, and said why.
    Dismissed(Reason),
    /// The connection ended without a reason.
    Closed,
    /// An answer did not come in time.
    Silent,
    /// What came is not MQTT.
    Malformed,
    /// A packet cannot be sent, for this reason.
    Unsendable(String),
    Io(io::Error),
}

impl fmt::Display for MqttError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) => write!(f, "the MQTT broker refuses the connection: {reason}"),
            Self::Dismissed(reason) => write!(f, "the MQTT broker ended the connection: {reason}"),
            Self::Closed => f.write_str("the connection was closed"),
            Self::Silent => f.write_str("the MQTT broker does not answer"),
            Self::Malformed => f.write_str("what the server sends is not MQTT"),
            Self::Unsendable(why) => f.write_str(why),
            Self::Io(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for MqttError {}

impl From<io::Error> for MqttError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        match error.kind() {
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => Self::Closed,
            _ => Self::Io(error),
        }
    }
}

/// A reason code of MQTT 5. Those of 3.1.1 are translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(pub u8);

impl Reason {
    pub const UNSUPPORTED_VERSION: Self = Self(0x84);
    pub const BAD_CLIENT_ID: Self = Self(0x85);
    pub const BAD_LOGIN: Self = Self(0x86);
    pub const NOT_AUTHORIZED: Self = Self(0x87);
    pub const UNAVAILABLE: Self = Self(0x88);
    pub const TOO_LARGE: Self = Self(0x95);
    pub const BAD_PAYLOAD: Self = Self(0x99);

    pub fn is_success(self) -> bool {
        self.0 < 0x80
    }

    /// Whether it is about who the client is.
    pub fn is_denial(self) -> bool {
        matches!(self, Self::BAD_CLIENT_ID | Self::BAD_LOGIN | Self::NOT_AUTHORIZED)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            0x00 | 0x80 | 0x83 => "it gives no reason",
            0x81 | 0x82 => "protocol error",
            0x84 => "it speaks neither MQTT 5 nor 3.1.1",
            0x85 => "the client id is not valid",
            0x86 => "bad user name or password",
            0x87 => "not authorized",
            0x88 => "it is unavailable",
            0x89 => "it is busy",
            0x8a => "this client is banned",
            0x8b => "it is shutting down",
            0x8d => "it heard nothing for too long",
            0x8e => "another client has connected with the same client id",
            0x8f | 0x90 => "the topic is not valid",
            0x95 => "the packet is too large",
            0x93 | 0x96 | 0x97 | 0x9f => "a quota is exceeded",
            0x98 => "an administrator's action",
            0x99 => "the payload's format is not valid",
            0x9b => "it does not support QoS 1",
            0x9c | 0x9d => "another server is to be used",
            0x9e => "it has no shared subscriptions",
            0xa2 => "it takes no wildcards",
            code => return write!(f, "reason code {code:#04x}"),
        })
    }
}
