//! A file that each work function reads from its start, as fast as its client takes the rows.

use super::log::changed;
use super::{LogStretch, ReadOutcome, ReadPlan, Start, StreamLog, StreamReader, position_of};
use crate::figures::Counters;
use eywa_input::{Reading, Recording};
use eywa_model::{Pace, Result, StreamWork, Time};
use std::sync::Arc;

/// No more chunks are joined to a stretch of this size.
const STRETCH_BYTES: usize = 4 << 20;

pub(crate) struct Recorded {
    pub recording: Recording,
    pub counters: Arc<Counters>,
}

struct FileReader {
    chunks: Reading,
    position: u64,
    least_rows: usize,
    counters: Arc<Counters>,
}

impl StreamLog for Recorded {
    fn pace(&self) -> Pace {
        Pace::Recorded
    }

    fn recording(&self) -> Option<&Recording> {
        Some(&self.recording)
    }

    fn start(&self, work: &StreamWork) -> Result<Start> {
        let fingerprint = self.recording.fingerprint()?;
        if work.resume.is_some_and(|cursor| cursor.incarnation != fingerprint) {
            return Err(changed(&work.stream));
        }
        Ok(Start { since: Time::START, history: false, ..Start::new(work, fingerprint, 0) })
    }

    fn read(self: Arc<Self>, plan: &ReadPlan) -> Result<Box<dyn StreamReader>> {
        let (chunks, position) =
            (self.recording.read_quickly(plan.position, &plan.columns)?, plan.position);
        Ok(Box::new(FileReader {
            chunks,
            position,
            least_rows: 0,
            counters: self.counters.clone(),
        }))
    }
}

impl StreamReader for FileReader {
    fn next(&mut self, _: Option<Time>) -> Result<ReadOutcome> {
        let Some(mut chunk) = self.chunks.next().transpose()? else {
            return Ok(ReadOutcome::Wait(None));
        };
        while chunk.rows.len() < self.least_rows
            && chunk.rows.memory() < STRETCH_BYTES
            && let Some(more) = self.chunks.next().transpose()?
        {
            chunk.rows.append(&more.rows);
            chunk.progress = more.progress;
        }
        if let Some(last) = chunk.rows.len().checked_sub(1) {
            self.position = position_of(&chunk.rows, last) + 1;
        }
        self.counters.rows.add(chunk.rows.len() as u64);
        *self.counters.fraction_read.lock() = self.chunks.fraction_read();
        Ok(ReadOutcome::Read(LogStretch::of_file(chunk)))
    }

    fn position(&self) -> u64 {
        self.position
    }

    fn prefer(&mut self, rows: usize) {
        self.least_rows = rows;
    }
}
