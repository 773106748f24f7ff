//! Turns a node's reply into frames, each within the limit.

use super::{MAX_FRAME, ReplyEnd, ReplyPart, RequestId, ToClient};
use eywa_link::encode;
use eywa_model::codec::{Block, Encoder};
use eywa_model::{Diagnostic, Reply, TimedRows};

/// Packs the replies to one request, in their order.
pub struct ReplyPacker {
    id: RequestId,
    encoder: Encoder,
    parts: Vec<ReplyPart>,
    /// Those of the next part, and the memory of their rows.
    blocks: Vec<(usize, Block)>,
    memory: usize,
}

impl ReplyPacker {
    pub fn new(id: RequestId) -> Self {
        Self { id, encoder: Encoder::default(), parts: Vec::new(), blocks: Vec::new(), memory: 0 }
    }

    pub fn id(&self) -> RequestId {
        self.id
    }

    pub fn frames(&mut self, reply: Reply) -> Vec<Vec<u8>> {
        let last = self.last_part(reply);
        let frame = |part| encode(&ToClient::Reply(self.id, part));
        let frames: Vec<_> = self.parts.drain(..).chain([last]).map(frame).collect();
        if frames.iter().all(|frame| frame.len() <= MAX_FRAME) {
            return frames;
        }
        let megabytes = MAX_FRAME >> 20;
        let message =
            format!("a row or a description is larger than the {megabytes} MiB of a message");
        vec![frame(ReplyPart::Refused(Diagnostic::new(message).help("leave the large column out")))]
    }

    /// The parts before the last one go to `parts`.
    fn last_part(&mut self, reply: Reply) -> ReplyPart {
        let end = match reply {
            Reply::Offer(description) => return ReplyPart::Offer(description),
            Reply::Settled => return ReplyPart::Settled,
            Reply::Withdrawn { iri, .. } => return ReplyPart::Withdrawn(iri),
            Reply::Refused(reason) => return ReplyPart::Refused(reason),
            Reply::Failed(reason) => return ReplyPart::Failed(reason),
            Reply::Unreachable(reason) => return ReplyPart::Unreachable(reason),
            Reply::Reachable => return ReplyPart::Reachable,
            Reply::Problem(problem) => return ReplyPart::Problem(problem),
            Reply::Rewound { at, clock } => return ReplyPart::Rewound { at, clock },
            Reply::Batch(mut batch) => {
                for (output, rows) in std::mem::take(&mut batch.outputs) {
                    self.add(output, &rows);
                }
                ReplyEnd::Batch(batch)
            }
            Reply::Answer { changes, complete } => {
                self.add(0, &changes.counts_as_times());
                ReplyEnd::Answer { complete }
            }
        };
        self.memory = 0;
        ReplyPart::Rows(std::mem::take(&mut self.blocks), Some(end))
    }

    /// A frame is closed once its blocks take as much memory as one block may.
    fn add(&mut self, output: usize, rows: &TimedRows) {
        self.encoder.encode(output, rows, &mut |block, memory| {
            self.blocks.push((output, block));
            self.memory = self.memory.saturating_add(memory);
            if self.memory >= Block::FULL {
                self.parts.push(ReplyPart::Rows(std::mem::take(&mut self.blocks), None));
                self.memory = 0;
            }
        });
    }
}
