//! The one encoding of rows, for the wire, spools, journals and checkpoints.
//!
//! Rows are cut into [`Block`]s, and each block is written column by column. [`Columns`],
//! [`TimedRows`] and [`Changes`] serialize as blocks that stand alone, which a compact format such
//! as postcard turns into few bytes. On a link, an [`Encoder`] and a [`Decoder`] last from one
//! batch to the next, so that a text crosses only once.

mod block;
mod column;
mod dictionaries;
mod integers;
#[cfg(test)]
mod tests;

pub use block::Block;
pub use dictionaries::{Decoder, Encoder};

use crate::{Changes, Columns, Time, TimedRows};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// No table or plan has more columns.
const MAX_WIDTH: usize = 1 << 16;

impl Serialize for TimedRows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut blocks = Vec::new();
        Encoder::for_rows(self.len()).encode(0, self, &mut |block, _| blocks.push(block));
        (self.rows.width(), blocks).serialize(serializer)
    }
}

/// A few bytes can stand for many rows, so this is for what Eywa has stored itself. What a stranger
/// sends is taken block by block, and counted.
impl<'de> Deserialize<'de> for TimedRows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let malformed = || D::Error::custom("the parts of some rows do not agree");
        let (width, blocks) = <(usize, Vec<Block>)>::deserialize(deserializer)?;
        if width > MAX_WIDTH {
            return Err(malformed());
        }
        let (mut decoder, mut all) = (Decoder::unlimited(), None::<Self>);
        for block in blocks {
            let (rows, _) = decoder.decode(block, 0, width).ok_or_else(malformed)?;
            match &mut all {
                Some(all) => all.append(&rows),
                None => all = Some(rows),
            }
        }
        Ok(all.unwrap_or_else(|| Self::new(width)))
    }
}

impl Changes {
    /// The form in which changes are encoded: each row's count stands where its time would.
    pub fn counts_as_times(&self) -> TimedRows {
        let times = self.counts.iter().copied().map(Time).collect();
        TimedRows { rows: self.rows.clone(), times, late: Vec::new() }
    }

    pub fn times_as_counts(rows: TimedRows) -> Self {
        Self { rows: rows.rows, counts: rows.times.into_iter().map(|count| count.0).collect() }
    }
}

impl Serialize for Changes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.counts_as_times().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Changes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        TimedRows::deserialize(deserializer).map(Self::times_as_counts)
    }
}

impl Serialize for Columns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let times = vec![Time(0); self.len()];
        TimedRows { rows: self.clone(), times, late: Vec::new() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Columns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        TimedRows::deserialize(deserializer).map(|timed| timed.rows)
    }
}
