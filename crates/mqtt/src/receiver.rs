//! The half of a connection that reads.

use crate::connection::MqttTransport;
use crate::packet::{PacketHeader, Welcome};
use crate::{MqttError, Packet, Version};
use tokio::io::{AsyncReadExt, ReadHalf};

/// One call of `fill` stops reading when it has this many bytes.
const BATCH: usize = 128 << 10;
/// Of a larger packet only so much is held. It is room for a payload of 1 MiB and any topic.
const LARGEST: usize = (1 << 20) + (128 << 10);

pub struct PacketReceiver {
    stream: ReadHalf<Box<dyn MqttTransport>>,
    version: Version,
    buffer: Vec<u8>,
    /// Where the next packet starts in `buffer`.
    start: usize,
    /// How many bytes of the next packet have been discarded, because it is too large.
    discarded: usize,
    pongs: u64,
}

impl PacketReceiver {
    pub(crate) fn new(stream: ReadHalf<Box<dyn MqttTransport>>, version: Version) -> Self {
        Self { stream, version, buffer: Vec::new(), start: 0, discarded: 0, pongs: 0 }
    }

    /// Waits for bytes, and takes in those that have arrived. Nothing is lost if it is cancelled.
    pub async fn fill(&mut self) -> Result<(), MqttError> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let held = self.buffer.len();
        if held == 0 {
            self.buffer.shrink_to(2 * BATCH);
        }
        self.buffer.reserve(BATCH);
        let mut stream = (&mut self.stream).take(BATCH as u64);
        if stream.read_buf(&mut self.buffer).await? == 0 {
            return Err(MqttError::Closed);
        }
        // TLS gives one record at a time. After an error here, the next call fails as well.
        loop {
            tokio::select! {
                biased;
                Ok(1..) = stream.read_buf(&mut self.buffer) => {}
                () = async {} => return Ok(()),
            }
        }
    }

    /// The next packet that `fill` has taken in.
    pub fn packet(&mut self) -> Result<Option<Packet<'_>>, MqttError> {
        let Some((header, from)) = self.advance()? else { return Ok(None) };
        let bytes = &self.buffer[from..self.start];
        Packet::read(header, bytes, self.version, &mut self.pongs).map(Some)
    }

    /// How many pings have been answered, among the packets that were taken.
    pub fn pongs(&self) -> u64 {
        self.pongs
    }

    pub(crate) async fn welcome(&mut self) -> Result<Welcome, MqttError> {
        loop {
            if let Some((header, from)) = self.advance()? {
                return Welcome::read(header, &self.buffer[from..self.start]);
            }
            if self.buffer.first().is_some_and(|kind| *kind != 0x20) {
                return Err(MqttError::Malformed);
            }
            self.fill().await?;
        }
    }

    /// Moves past the next packet if all of it has come, and says where it starts.
    fn advance(&mut self) -> Result<Option<(PacketHeader, usize)>, MqttError> {
        let from = self.start;
        let Some(header) = PacketHeader::read(&self.buffer[from..])? else { return Ok(None) };
        let end = from + header.length.min(LARGEST);
        let Some(beyond) = self.buffer.len().checked_sub(end) else { return Ok(None) };
        let excess = header.length.saturating_sub(LARGEST);
        if excess > 0 {
            let arrived = beyond.min(excess - self.discarded);
            self.buffer.drain(end..end + arrived);
            self.discarded += arrived;
            if self.discarded < excess {
                return Ok(None);
            }
        }
        (self.start, self.discarded) = (end, 0);
        Ok(Some((header, from)))
    }
}
