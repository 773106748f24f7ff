//! The packets that a broker sends.
//!
//! Messages and acknowledgements are read here in place, and their properties are passed over. A
//! stricter reader would end the connection at a payload that is wrongly declared to be UTF-8,
//! which the broker would then send again for ever. It would also fail at Mosquitto's refusal of
//! a large message, whose reason code the specification does not list for a PUBACK.

use crate::{MqttError, Reason, Version};
use mqtt_proto::v5;

#[derive(Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    Message(MqttMessage<'a>),
    /// PUBACK: the broker has taken or refused a message.
    Published {
        id: u16,
        reason: Reason,
    },
    /// SUBACK: the QoS that the broker grants, or why it refuses.
    Subscribed(Result<u8, Reason>),
    /// UNSUBACK.
    Unsubscribed,
    /// PINGRESP, for the ping with this number.
    Pong(u64),
}

#[derive(Debug, PartialEq, Eq)]
pub struct MqttMessage<'a> {
    pub topic: &'a str,
    pub payload: &'a [u8],
    /// The packet id by which it is to be acknowledged. There is none at QoS 0.
    pub id: Option<u16>,
    /// The DUP flag: the broker has tried to send it before.
    pub is_resent: bool,
    pub is_retained: bool,
    /// The packet was too large to hold, and `payload` is only its beginning.
    pub is_cut: bool,
}

/// A packet's fixed header.
#[derive(Clone, Copy)]
pub(crate) struct PacketHeader {
    pub kind: u8,
    /// The length of the header itself.
    pub body_start: usize,
    /// The length of the whole packet.
    pub length: usize,
}

/// A CONNACK that accepts the connection.
pub(crate) struct Welcome {
    pub session_present: bool,
    pub properties: v5::ConnackProperties,
}

impl PacketHeader {
    /// Gives nothing until the whole header is there.
    pub fn read(bytes: &[u8]) -> Result<Option<Self>, MqttError> {
        let Some((&kind, rest)) = bytes.split_first() else { return Ok(None) };
        match variable_integer(rest) {
            Some((body_length, body)) => {
                let body_start = bytes.len() - body.len();
                Ok(Some(Self { kind, body_start, length: body_start + body_length }))
            }
            None if rest.len() < 4 => Ok(None),
            None => Err(MqttError::Malformed),
        }
    }
}

impl<'a> Packet<'a> {
    /// Reads a packet, of which `bytes` may be only the beginning. `pongs` counts the PINGRESPs.
    pub(crate) fn read(
        header: PacketHeader,
        bytes: &'a [u8],
        version: Version,
        pongs: &mut u64,
    ) -> Result<Self, MqttError> {
        let body = &bytes[header.body_start..];
        let reason = |rest: &[u8]| Reason(rest.first().copied().unwrap_or(0));
        let packet = match header.kind >> 4 {
            3 => message(header, body, version).map(Self::Message),
            4 => integer(body).map(|(id, rest)| Self::Published { id, reason: reason(rest) }),
            9 => granted(body, version).map(Self::Subscribed),
            11 => Some(Self::Unsubscribed),
            13 => {
                *pongs += 1;
                Some(Self::Pong(*pongs))
            }
            14 => return Err(MqttError::Dismissed(reason(body))),
            _ => None,
        };
        packet.ok_or(MqttError::Malformed)
    }
}

impl Welcome {
    /// Reads a CONNACK of either version, since a broker refuses MQTT 5 in the words of 3.1.1.
    pub fn read(header: PacketHeader, bytes: &[u8]) -> Result<Self, MqttError> {
        let (0x20, &[flags, code, ref rest @ ..]) = (header.kind, &bytes[header.body_start..])
        else {
            return Err(MqttError::Malformed);
        };
        let session_present = flags & 1 == 1;
        Err(MqttError::Refused(match code {
            0 if rest.is_empty() => {
                return Ok(Self { session_present, properties: Default::default() });
            }
            0 => {
                let Ok(Some(v5::Packet::Connack(connack))) = v5::Packet::decode(bytes) else {
                    return Err(MqttError::Malformed);
                };
                return Ok(Self { session_present, properties: connack.properties });
            }
            1 => Reason::UNSUPPORTED_VERSION,
            2 => Reason::BAD_CLIENT_ID,
            3 => Reason::UNAVAILABLE,
            4 => Reason::BAD_LOGIN,
            5 => Reason::NOT_AUTHORIZED,
            _ => Reason(code),
        }))
    }
}

fn message(header: PacketHeader, body: &[u8], version: Version) -> Option<MqttMessage<'_>> {
    let is_cut = header.body_start + body.len() < header.length;
    let (length, rest) = integer(body)?;
    let (topic, rest) = rest.split_at_checked(length.into())?;
    let (id, rest) = match header.kind >> 1 & 3 {
        0 => (None, rest),
        1 => integer(rest).filter(|(id, _)| *id != 0).map(|(id, rest)| (Some(id), rest))?,
        // No subscription asks for QoS 2.
        _ => return None,
    };
    Some(MqttMessage {
        topic: str::from_utf8(topic).ok()?,
        payload: after_properties(rest, version).or(is_cut.then_some(&[]))?,
        id,
        is_resent: header.kind & 8 != 0,
        is_retained: header.kind & 1 != 0,
        is_cut,
    })
}

fn granted(body: &[u8], version: Version) -> Option<Result<u8, Reason>> {
    let code = *after_properties(integer(body)?.1, version)?.first()?;
    Some(if Reason(code).is_success() { Ok(code) } else { Err(Reason(code)) })
}

fn after_properties(bytes: &[u8], version: Version) -> Option<&[u8]> {
    match version {
        Version::V3 => Some(bytes),
        Version::V5 => variable_integer(bytes).and_then(|(length, rest)| rest.get(length..)),
    }
}

fn integer(bytes: &[u8]) -> Option<(u16, &[u8])> {
    bytes.split_first_chunk().map(|(first, rest)| (u16::from_be_bytes(*first), rest))
}

/// Up to four bytes of seven bits each, the lowest first.
fn variable_integer(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let last = bytes.iter().take(4).position(|byte| byte & 0x80 == 0)?;
    let (digits, rest) = bytes.split_at(last + 1);
    Some((digits.iter().rfold(0, |value, digit| value << 7 | usize::from(digit & 0x7f)), rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use mqtt_proto::{Pid, QosPid};

    fn read(bytes: &[u8], version: Version) -> Result<Packet<'_>, MqttError> {
        Packet::read(PacketHeader::read(bytes)?.ok_or(MqttError::Closed)?, bytes, version, &mut 0)
    }

    fn encoded_message(payload: &[u8]) -> Vec<u8> {
        let id = QosPid::Level1(Pid::try_from(258).unwrap());
        let mut message = v5::Publish::new(id, "a/b".try_into().unwrap(), payload.to_vec().into());
        (message.dup, message.properties.payload_is_utf8) = (true, Some(true));
        v5::Packet::Publish(message).encode().unwrap().as_ref().to_vec()
    }

    #[test]
    fn a_message_is_read_whatever_its_properties_claim() {
        for length in [0, 1, 116, 117, 118, 20_000] {
            let payload = &vec![0xff; length];
            let (topic, id) = ("a/b", Some(258));
            let wanted = MqttMessage {
                topic,
                payload,
                id,
                is_resent: true,
                is_retained: false,
                is_cut: false,
            };
            let bytes = encoded_message(payload);
            assert_eq!(read(&bytes, Version::V5).unwrap(), Packet::Message(wanted));
        }
    }

    #[test]
    fn damaged_packets_cause_no_panic() {
        let connack = b"\x20\x12\x01\x00\x0f\x21\x00\x14\x27\x00\x00\x01\x00\x26\x00\x01a\x00\x01b";
        let samples =
            [&encoded_message(b"1")[..], connack, b"\x90\x04\0\x01\0\x01", b"\x40\x03\0\x01\x87"];
        let mut random = fastrand::Rng::with_seed(1);
        let (mut welcomes, mut packets) = (0, 0);
        for _ in 0..100_000 {
            let mut bytes = samples[random.usize(..samples.len())].to_vec();
            for _ in 0..random.usize(..4) {
                let at = random.usize(..bytes.len());
                match random.u8(..3) {
                    0 => bytes[at] = random.u8(..),
                    1 => bytes.insert(at, random.u8(..0x2b)),
                    _ => bytes.truncate(at + 1),
                }
            }
            let Ok(Some(header)) = PacketHeader::read(&bytes) else { continue };
            bytes.truncate(header.length);
            welcomes += u32::from(Welcome::read(header, &bytes).is_ok());
            packets += u32::from(read(&bytes, Version::V5).is_ok());
            packets += u32::from(read(&bytes, Version::V3).is_ok());
        }
        assert!(welcomes > 1000 && packets > 1000);
    }
}
