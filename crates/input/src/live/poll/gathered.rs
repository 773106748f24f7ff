//! Holds the rows of one answer, until it is known which of them are new.

use crate::DEFAULT_MAX_LAG;
use crate::live::{Contact, Envelope, RowSink};
use eywa_model::{Diagnostic, Result, Time, Value};
use std::collections::HashMap;

/// Some text, and what is wrong with it.
type FaultyText = (Vec<u8>, Diagnostic);

#[derive(Default)]
pub(super) struct Gathered {
    pub rows: Vec<(Option<Time>, Vec<Value>)>,
    pub rejected: Vec<FaultyText>,
    /// The rows that have lost a cell, by their numbers.
    incomplete: HashMap<usize, FaultyText>,
}

impl Gathered {
    /// Gives the rows with these numbers to the stream.
    pub fn pass_on(&self, rows: &[usize], is_first_answer: bool, sink: &mut dyn RowSink) {
        let history = Time::now() - DEFAULT_MAX_LAG;
        for row in rows {
            let (time, cells) = &self.rows[*row];
            // The first answer's old rows say nothing of how far the stream has come.
            let retained = is_first_answer && time.is_some_and(|time| time < history);
            let from = Envelope { retained, ..Envelope::default() };
            if let Some((raw, why)) = self.incomplete.get(row) {
                sink.reject_cell(raw, why.clone(), from);
            }
            if let Err(why) = sink.push(*time, &mut cells.clone(), from) {
                let texts: Vec<_> = cells.iter().skip(1).map(Value::text).collect();
                sink.reject(serde_json::json!(texts).to_string().as_bytes(), why, from);
            }
        }
    }
}

/// Each row of a long document may have a fault, and its text is the whole document.
fn start_of(raw: &[u8]) -> Vec<u8> {
    raw[..raw.len().min(512)].into()
}

impl RowSink for Gathered {
    fn push(&mut self, time: Option<Time>, row: &mut [Value], _: Envelope<'_>) -> Result<()> {
        self.rows.push((time, row.iter_mut().map(std::mem::take).collect()));
        Ok(())
    }

    fn commit(&mut self, _: Option<&[u8]>, _: bool) -> Result<()> {
        Ok(())
    }

    fn reject(&mut self, raw: &[u8], why: Diagnostic, _: Envelope<'_>) {
        self.rejected.push((start_of(raw), why));
    }

    fn reject_cell(&mut self, raw: &[u8], why: Diagnostic, _: Envelope<'_>) {
        self.incomplete.insert(self.rows.len(), (start_of(raw), why));
    }

    fn contact(&mut self, _: Contact) {}

    fn ping_with(&mut self, _: Box<dyn Fn() + Send + Sync>) {}

    fn is_closed(&self) -> bool {
        false
    }
}
