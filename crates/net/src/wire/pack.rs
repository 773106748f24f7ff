//! Turns a node's reply into frames, each within the limit.

use super::{Block, End, MAX_FRAME, Part, RequestId, ToClient};
use eywa_link::encode;
use eywa_model::{Diagnostic, Reply, Rows, Time, Value};

/// A block, and then a frame, is closed once its rows take this much memory.
const FULL: usize = MAX_FRAME / 8;

pub fn frames(id: RequestId, reply: Reply) -> Vec<Vec<u8>> {
    let frame = |part| encode(&ToClient::Reply(id, part));
    let frames: Vec<_> = parts(reply).into_iter().map(frame).collect();
    if frames.iter().all(|frame| frame.len() <= MAX_FRAME) {
        return frames;
    }
    let megabytes = MAX_FRAME >> 20;
    let message = format!("a row or a description is larger than the {megabytes} MiB of a message");
    vec![frame(Part::Refused(Diagnostic::new(message).help("leave the large column out")))]
}

fn parts(reply: Reply) -> Vec<Part> {
    let mut packer = Packer::default();
    let last = match reply {
        Reply::Offer(description) => Part::Offer(description),
        Reply::Settled => Part::Settled,
        Reply::Withdrawn { iri, .. } => Part::Withdrawn(iri),
        Reply::Refused(reason) => Part::Refused(reason),
        Reply::Failed(reason) => Part::Failed(reason),
        Reply::Unreachable(reason) => Part::Unreachable(reason),
        Reply::Reachable => Part::Reachable,
        Reply::Problem(problem) => Part::Problem(problem),
        Reply::Batch(mut batch) => {
            for (output, rows) in std::mem::take(&mut batch.outputs) {
                let times: Vec<i64> = rows.times.into_iter().map(|time| time.0).collect();
                packer.add(output, &rows.rows, &times, &rows.late);
            }
            Part::Rows(packer.blocks, Some(End::Batch(batch)))
        }
        Reply::Answer { changes, complete } => {
            packer.add(0, &changes.rows, &changes.counts, &[]);
            Part::Rows(packer.blocks, Some(End::Answer { complete }))
        }
    };
    packer.parts.push(last);
    packer.parts
}

#[derive(Default)]
struct Packer {
    parts: Vec<Part>,
    /// Those of the next part, and the memory of their rows.
    blocks: Vec<(usize, Block)>,
    memory: usize,
}

impl Packer {
    fn add(&mut self, output: usize, rows: &Rows, numbers: &[i64], late: &[(usize, Time)]) {
        let (mut start, max_rows) = (0, Block::max_rows(rows.width()));
        for (end, row) in (1..).zip(rows.iter()) {
            self.memory += size_of::<Time>() + row.iter().map(Value::memory).sum::<usize>();
            if self.memory >= FULL || end - start == max_rows || end == rows.len() {
                let block = Block::pack(rows, start..end, &numbers[start..end], late);
                self.blocks.push((output, block));
                start = end;
            }
            if self.memory >= FULL {
                self.parts.push(Part::Rows(std::mem::take(&mut self.blocks), None));
                self.memory = 0;
            }
        }
    }
}
