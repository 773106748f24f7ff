//! Puts a batch or an answer together from its blocks, and checks it against what was asked for.

use super::{Block, End};
use eywa_model::{Batch, Changes, Diagnostic, Output, Reply, Request, Result, Time, TimedRows};
use std::collections::BTreeMap;

/// The most memory that the rows of one reply may take.
const MAX_REPLY: usize = 256 << 20;

#[derive(Default)]
pub struct Assembly {
    outputs: BTreeMap<usize, TimedRows>,
    memory: usize,
}

impl Assembly {
    /// Takes a part that came in a frame of `bytes`, and gives the reply if that was its last.
    pub fn add(
        &mut self,
        request: &Request,
        (blocks, end): (Vec<(usize, Block)>, Option<End>),
        bytes: usize,
    ) -> Result<Option<Reply>> {
        self.memory += bytes;
        for (output, block) in blocks {
            let rows = width(request, output).and_then(|width| block.unpack(width));
            self.append(output, rows.ok_or_else(malformed)?)?;
        }
        let Some(end) = end else { return Ok(None) };
        let mut outputs = std::mem::take(self).outputs;
        Ok(Some(match (request, end) {
            (Request::Stream(_), End::Batch(batch)) => {
                Reply::Batch(Batch { outputs: outputs.into_iter().collect(), ..batch })
            }
            (Request::Graph(work), End::Answer { complete }) => {
                let all = outputs.remove(&0).unwrap_or_else(|| TimedRows::new(work.plan.width()));
                let counts = all.times.into_iter().map(|count| count.0).collect();
                Reply::Answer { changes: Changes { rows: all.rows, counts }, complete }
            }
            _ => return Err(malformed()),
        }))
    }

    pub fn is_too_large(&self) -> bool {
        self.memory > MAX_REPLY
    }

    fn append(&mut self, output: usize, mut more: TimedRows) -> Result<()> {
        let memory = more.rows.cells().iter().map(|cell| cell.memory());
        let memory = memory.fold(more.len() * size_of::<Time>(), usize::saturating_add);
        self.memory = self.memory.saturating_add(memory);
        if self.is_too_large() {
            let megabytes = MAX_REPLY >> 20;
            let message = format!("the source sent more than {megabytes} MiB of rows at once");
            return Err(Diagnostic::new(message).help("ask for fewer groups or columns"));
        }
        match self.outputs.get_mut(&output) {
            Some(all) => {
                let before = all.len();
                all.late.extend(more.late.iter().map(|&(index, due)| (before + index, due)));
                all.times.append(&mut more.times);
                all.rows.append(&mut more.rows);
            }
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
