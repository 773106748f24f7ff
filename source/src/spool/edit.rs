//! An input's checkpoint, as pieces of earlier ones. Most of it stays the same from one commit to
//! the next, or only moves, as the entries of a queue do.
//!
//! The earlier text is the checkpoint of the segment's snapshot, followed by the last one. Pieces
//! are taken from the first where that is as good, since then no other frame has to be intact.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// A shorter piece would cost more than its bytes.
const SHORTEST: usize = 6;
const MAX_CHECKPOINT: usize = 64 << 20;

/// It has no pieces if the checkpoint has not changed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct CheckpointEdit(Vec<EditPiece>);

/// Bytes of the earlier text, and then new ones.
#[derive(Debug, Default, Serialize, Deserialize)]
struct EditPiece {
    start: usize,
    len: usize,
    new: Vec<u8>,
}

impl CheckpointEdit {
    pub fn new(earlier: [&[u8]; 2], mut text: &[u8]) -> Self {
        let (earlier, offset) = (earlier.concat(), earlier[0].len());
        let mut starts = [(); 2].map(|()| HashMap::default());
        for (start, window) in earlier.windows(SHORTEST).enumerate() {
            starts[usize::from(start >= offset)].entry(window).or_insert(start);
        }
        let (mut pieces, mut piece) = (Vec::new(), EditPiece::default());
        while let Some((byte, rest)) = text.split_first() {
            let found = starts.iter().rev().filter_map(|starts| starts.get(text.get(..SHORTEST)?));
            let common = |start: &usize| {
                let pairs = earlier[*start..].iter().zip(text);
                (*start, pairs.take_while(|(old, new)| old == new).count())
            };
            let Some((start, len)) = found.map(common).max_by_key(|(_, len)| *len) else {
                piece.new.push(*byte);
                text = rest;
                continue;
            };
            let last = std::mem::replace(&mut piece, EditPiece { start, len, new: Vec::new() });
            pieces.extend(Some(last).filter(|last| last.len > 0 || !last.new.is_empty()));
            text = &text[len..];
        }
        pieces.push(piece);
        Self(pieces)
    }

    /// `None` if nothing has changed, or the earlier text lacks a piece.
    pub fn apply(&self, earlier: [&[u8]; 2]) -> Option<Vec<u8>> {
        self.0.first()?;
        let (earlier, mut text) = (earlier.concat(), Vec::new());
        for EditPiece { start, len, new } in &self.0 {
            text.extend_from_slice(earlier.get(*start..)?.get(..*len)?);
            text.extend_from_slice(new);
            (text.len() <= MAX_CHECKPOINT).then_some(())?;
        }
        Some(text)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
