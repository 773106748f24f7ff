//! Puts a batch or an answer together from its blocks, and checks it against what was asked for.

use super::ReplyEnd;
use eywa_model::TimedRows;
use eywa_model::codec::{Block, Decoder};
use eywa_model::{Batch, Changes, Diagnostic, Output, Reply, Request, Result};
use std::collections::BTreeMap;

/// The most memory that the rows of one reply may take.
const MAX_REPLY: usize = 256 << 20;

#[derive(Default)]
pub struct Assembly {
    outputs: BTreeMap<usize, TimedRows>,
    memory: usize,
    decoder: Decoder,
}

impl Assembly {
    /// Takes a part that came in a frame of `bytes`, and gives the reply if that was its last.
    pub fn add(
        &mut self,
        request: &Request,
        (blocks, end): (Vec<(usize, Block)>, Option<ReplyEnd>),
        bytes: usize,
    ) -> Result<Option<Reply>> {
        self.memory += bytes;
        for (output, block) in blocks {
            let width = width(request, output).ok_or_else(malformed)?;
            let (rows, memory) = self.decoder.decode(block, output, width).ok_or_else(malformed)?;
            self.append(output, rows, memory)?;
        }
        let Some(end) = end else { return Ok(None) };
        let mut outputs = std::mem::take(&mut self.outputs);
        self.memory = 0;
        Ok(Some(match (request, end) {
            (Request::Stream(_), ReplyEnd::Batch(batch)) => {
                Reply::Batch(Batch { outputs: outputs.into_iter().collect(), ..batch })
            }
            (Request::Graph(work), ReplyEnd::Answer { complete }) => {
                let all = outputs.remove(&0).unwrap_or_else(|| TimedRows::new(work.plan.width()));
                Reply::Answer { changes: Changes::times_as_counts(all), complete }
            }
            _ => return Err(malformed()),
        }))
    }

    pub fn is_too_large(&self) -> bool {
        self.memory > MAX_REPLY
    }

    fn append(&mut self, output: usize, more: TimedRows, memory: usize) -> Result<()> {
        self.memory = self.memory.saturating_add(memory);
        if self.is_too_large() {
            let megabytes = MAX_REPLY >> 20;
            let message = format!("the source sent more than {megabytes} MiB of rows at once");
            return Err(Diagnostic::new(message).help("ask for fewer groups or columns"));
        }
        match self.outputs.get_mut(&output) {
            Some(all) => all.append(&more),
            None => drop(self.outputs.insert(output, more)),
        }
        Ok(())
    }
}

fn width(request: &Request, output: usize) -> Option<usize> {
    match request {
        Request::Stream(work) => work.outputs.get(output).map(Output::width),
        Request::Graph(work) => (output == 0).then(|| work.plan.width()),
        Request::Find(_) => None,
    }
}

fn malformed() -> Diagnostic {
    Diagnostic::new("the source sent rows that do not fit the work function")
        .help("run the same version of Eywa on both nodes")
}
