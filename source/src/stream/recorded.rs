//! A file that each work function reads from its start, as fast as its client takes the rows.

use super::log::changed;
use super::{Log, Reader, Start, Step, Stretch, position_of};
use crate::figures::Counters;
use eywa_input::{Chunks, Recording};
use eywa_model::{Pace, Result, StreamWork, Time};
use std::sync::Arc;

pub(crate) struct Recorded {
    pub recording: Recording,
    pub counters: Arc<Counters>,
}

struct FileReader {
    chunks: Chunks,
    position: u64,
    counters: Arc<Counters>,
}

impl Log for Recorded {
    fn pace(&self) -> Pace {
        Pace::Recorded
    }

    fn start(&self, work: &StreamWork) -> Result<Start> {
        let fingerprint = self.recording.fingerprint()?;
        if work.resume.is_some_and(|cursor| cursor.incarnation != fingerprint) {
            return Err(changed(&work.stream));
        }
        Ok(Start { since: Time::START, ..Start::new(work, fingerprint, 0)? })
    }

    fn read(self: Arc<Self>, position: u64, _: Time, columns: &[bool]) -> Result<Box<dyn Reader>> {
        let chunks = self.recording.read(position, columns)?;
        Ok(Box::new(FileReader { chunks, position, counters: self.counters.clone() }))
    }
}

impl Reader for FileReader {
    fn next(&mut self, _: Option<Time>) -> Result<Step> {
        let Some(chunk) = self.chunks.next().transpose()? else { return Ok(Step::Wait(None)) };
        if let Some(last) = chunk.rows.len().checked_sub(1) {
            self.position = position_of(&chunk.rows, last) + 1;
        }
        self.counters.rows.add(chunk.rows.len() as u64);
        *self.counters.fraction_read.lock() = self.chunks.fraction_read();
        Ok(Step::Read(Stretch::of_file(chunk)))
    }

    fn position(&self) -> u64 {
        self.position
    }
}
