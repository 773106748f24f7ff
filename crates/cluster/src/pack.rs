//! Turns messages into bytes for another machine. Their rows go in Eywa's own encoding, whose
//! dictionaries last from one message to the next, so that a text crosses a link only once.

use eywa_engine::{News, Parcel, ShardOrder};
use eywa_model::TimedRows;
use eywa_model::codec::{Block, Decoder, Encoder};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) trait Packable: Serialize + DeserializeOwned {
    fn parcel(&mut self) -> Option<&mut Parcel>;
}

impl Packable for Parcel {
    fn parcel(&mut self) -> Option<&mut Parcel> {
        Some(self)
    }
}

impl Packable for ShardOrder {
    fn parcel(&mut self) -> Option<&mut Parcel> {
        if let Self::Rows(parcel) | Self::Answer(parcel) = self { Some(parcel) } else { None }
    }
}

impl Packable for News {
    fn parcel(&mut self) -> Option<&mut Parcel> {
        if let Self::Changes(parcel) = self { Some(parcel) } else { None }
    }
}

/// The sender's end of one ordered series of messages.
#[derive(Default)]
pub(crate) struct Packer(Encoder);

/// The receiver's end.
#[derive(Default)]
pub(crate) struct Unpacker(Decoder);

impl Packer {
    pub fn pack(&mut self, mut message: impl Packable) -> Vec<u8> {
        let (mut width, mut blocks) = (0, Vec::new());
        if let Some(parcel) = message.parcel() {
            let rows = std::mem::take(&mut parcel.rows);
            width = rows.rows.width();
            self.0.encode(parcel.port, &rows, &mut |block, _| blocks.push(block));
        }
        // Postcard fails only on a sequence of unknown length, and no message has one.
        postcard::to_stdvec(&(message, width, blocks)).unwrap_or_default()
    }
}

impl Unpacker {
    /// `None` if the bytes are no such message.
    pub fn unpack<M: Packable>(&mut self, bytes: &[u8]) -> Option<M> {
        let (mut message, width, blocks): (M, u16, Vec<Block>) =
            postcard::from_bytes(bytes).ok()?;
        if let Some(parcel) = message.parcel() {
            parcel.rows = TimedRows::new(width.into());
            for block in blocks {
                parcel.rows.append(&self.0.decode(block, parcel.port, width.into())?.0);
            }
        }
        Some(message)
    }
}
