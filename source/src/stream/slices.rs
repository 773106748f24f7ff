//! Cuts a stretch into slices, so that a work function which makes much of little, or takes long
//! for a row, can be checked and set aside before it has taken all the memory or time there is.

use super::{LogStretch, position_of};
use eywa_engine::RowCost;
use eywa_model::{Chunk, Time};
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

/// The most bytes of rows in a slice.
const BYTES: usize = 4 << 20;
/// An estimate can be wrong, so slices begin small, and grow while they take less than this.
const FIRST_ROWS: usize = 256;
const QUICK: Duration = Duration::from_millis(4);
/// Each output costs something for each slice, so many outputs get long slices and stretches.
pub(super) const ROWS_FOR_EACH_OUTPUT: usize = 64;

/// How many rows a work function takes at once.
pub(super) struct SliceSize {
    rows: usize,
    least: usize,
    most: usize,
    bytes: usize,
}

/// A stretch that has not been worked through.
pub(super) struct Slices {
    stretch: Arc<LogStretch>,
    /// In place of the stretch's own, if not all of that is visible.
    visible: Option<Chunk>,
    taken: usize,
    /// For each row, when the first of those from it on is due. It is empty until it is needed.
    earliest: Vec<Time>,
}

impl SliceSize {
    pub fn new(cost: RowCost, outputs: usize, memory: usize) -> Self {
        let most = (memory / cost.bytes.max(1)).min(cost.rows_at_once()).max(1);
        let least = (outputs.saturating_sub(1) * ROWS_FOR_EACH_OUTPUT).clamp(1, most);
        Self { rows: FIRST_ROWS.clamp(least, most), least, most, bytes: BYTES.min(memory / 4) }
    }

    pub fn adapt(&mut self, rows: usize, took: Duration) {
        if took > 4 * QUICK {
            self.rows = (rows as f64 * QUICK.div_duration_f64(took)) as usize;
        } else if took < QUICK && rows >= self.rows {
            self.rows = self.rows.saturating_mul(4);
        }
        self.rows = self.rows.clamp(self.least, self.most);
    }
}

impl Slices {
    pub fn new(stretch: Arc<LogStretch>, visible: Option<Chunk>) -> Self {
        Self { stretch, visible, taken: 0, earliest: Vec::new() }
    }

    pub fn is_through(&self) -> bool {
        self.taken == self.visible.as_ref().unwrap_or(&self.stretch.chunk).rows.len()
    }

    /// The next slice. It moves progress as far as the later ones allow, so that panes close on the
    /// way.
    pub fn next(&mut self, size: &SliceSize) -> Cow<'_, Chunk> {
        let chunk = self.visible.as_ref().unwrap_or(&self.stretch.chunk);
        let (all, start) = (&chunk.rows, self.taken);
        let by_bytes = || size.bytes / (all.memory() / all.len()).max(1);
        let rows = if all.len() > 1 { size.rows.min(by_bytes()).max(1) } else { 1 };
        let mut end = all.len().min(start + rows);
        while end < all.len() && position_of(all, end) == position_of(all, end - 1) {
            end += 1;
        }
        self.taken = end;
        if end - start == all.len() {
            return Cow::Borrowed(chunk);
        }
        if self.earliest.is_empty() {
            self.earliest = vec![Time::END; all.len() + 1];
            for row in (0..all.len()).rev() {
                self.earliest[row] = self.earliest[row + 1].min(all.due(row));
            }
        }
        Cow::Owned(Chunk {
            rows: all.slice(start..end),
            progress: chunk.progress.min(self.earliest[end]),
        })
    }
}
