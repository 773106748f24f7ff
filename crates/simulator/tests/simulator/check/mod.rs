//! Holds the record of a story to what the product promises. Each file checks some promises.

mod answers;
mod late;
mod log;
mod oracle;
mod reports;
mod scope;

pub use late::corrected;

use crate::record::Record;
use crate::story::{Reads, Story};
use std::path::Path;

/// A broken promise, in words.
pub type Verdict<T = ()> = Result<T, String>;

/// A story that has been played.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub story: &'a Story,
    pub record: &'a Record,
    pub folder: &'a Path,
}

/// How much was checked, so that a simulator which excuses everything is noticed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub rows: usize,
    pub queries: usize,
    /// Reports with results that were held to the reference evaluator.
    pub compared: usize,
    pub corrections: usize,
    /// Those that were not, because a mark or an edit allows them to differ.
    pub excused: usize,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.queries += other.queries;
        self.compared += other.compared;
        self.corrections += other.corrections;
        self.excused += other.excused;
    }
}

impl Trial<'_> {
    pub fn check(self) -> Verdict<Tally> {
        if !self.record.failures.is_empty() {
            return Err(self.record.failures.join("\n"));
        }
        let mut tally = Tally::default();
        for (index, stream) in self.story.streams.iter().enumerate() {
            self.check_log(index).map_err(|why| format!("stream {}: {why}", stream.name))?;
            tally.rows += self.record.streams[index].log.len();
        }
        for (index, query) in self.story.queries.iter().enumerate() {
            tally +=
                self.check_query(index).map_err(|why| format!("query {}: {why}", query.name))?;
        }
        Ok(tally)
    }

    fn check_query(self, index: usize) -> Verdict<Tally> {
        self.check_runs(index)?;
        if self.record.queries[index].started.is_none() {
            return Ok(Tally::default());
        }
        self.check_order(index)?;
        self.check_changes(index)?;
        self.check_marks_have_causes(index)?;
        self.check_losses_are_marked(index)?;
        self.check_answers(index)
    }

    /// The streams that a query reads at some time, not counting those of other queries.
    fn streams_of(self, query: usize) -> Vec<usize> {
        let story = self.story;
        let is_ever_member = |stream: usize| {
            story.streams[stream].is_member
                || story.faults.iter().any(|fault| story.is_member(stream, fault.from))
        };
        let reads = |stream: &usize| {
            story.queries[query].windows.iter().any(|(reads, _)| match reads {
                Reads::Stream(own) => own == stream,
                Reads::Group(_) => is_ever_member(*stream),
                Reads::Query(_) => false,
            })
        };
        (0..story.streams.len()).filter(reads).collect()
    }

    /// The query whose reports a query reads.
    fn upstream_of(self, query: usize) -> Option<usize> {
        let Reads::Query(upstream) = self.story.queries[query].windows[0].0 else { return None };
        Some(upstream)
    }
}
