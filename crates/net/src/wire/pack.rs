//! Turns a node's reply into frames, each within the limit.

use super::dictionaries::Sent;
use super::{Block, End, MAX_FRAME, Part, RequestId, ToClient};
use eywa_link::encode;
use eywa_model::{Cells, Diagnostic, Reply, Time, TimedRows, Value, Vector};

/// A block of several rows takes no more memory than this, and a frame is closed once its blocks do.
const FULL: usize = MAX_FRAME / 8;

/// Packs the replies to one request, in their order.
pub struct Packer {
    id: RequestId,
    sent: Sent,
    parts: Vec<Part>,
    /// Those of the next part, and the memory of their rows.
    blocks: Vec<(usize, Block)>,
    memory: usize,
}

impl Packer {
    pub fn new(id: RequestId) -> Self {
        Self { id, sent: Sent::default(), parts: Vec::new(), blocks: Vec::new(), memory: 0 }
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
        vec![frame(Part::Refused(Diagnostic::new(message).help("leave the large column out")))]
    }

    /// The parts before the last one go to `parts`.
    fn last_part(&mut self, reply: Reply) -> Part {
        let end = match reply {
            Reply::Offer(description) => return Part::Offer(description),
            Reply::Settled => return Part::Settled,
            Reply::Withdrawn { iri, .. } => return Part::Withdrawn(iri),
            Reply::Refused(reason) => return Part::Refused(reason),
            Reply::Failed(reason) => return Part::Failed(reason),
            Reply::Unreachable(reason) => return Part::Unreachable(reason),
            Reply::Reachable => return Part::Reachable,
            Reply::Problem(problem) => return Part::Problem(problem),
            Reply::Batch(mut batch) => {
                for (output, rows) in std::mem::take(&mut batch.outputs) {
                    self.add(output, &rows);
                }
                End::Batch(batch)
            }
            Reply::Answer { changes, complete } => {
                let times = changes.counts.into_iter().map(Time).collect();
                self.add(0, &TimedRows { rows: changes.rows, times, late: Vec::new() });
                End::Answer { complete }
            }
        };
        self.memory = 0;
        Part::Rows(std::mem::take(&mut self.blocks), Some(end))
    }

    fn add(&mut self, output: usize, rows: &TimedRows) {
        let (len, most) = (rows.len(), Block::max_rows(rows.rows.width()));
        if len == 0 {
            return;
        } else if len > most {
            let slice = |start: usize| rows.slice(start..len.min(start + most));
            return (0..len).step_by(most).for_each(|start| self.add(output, &slice(start)));
        }
        let cells = rows.rows.vectors().iter().map(|vector| memory(vector));
        let memory = cells.fold(size_of_val(&rows.times[..]), usize::saturating_add);
        if memory > FULL && len > 1 {
            self.add(output, &rows.slice(0..len / 2));
            return self.add(output, &rows.slice(len / 2..len));
        }
        self.blocks.push((output, Block::pack(output, rows, &mut self.sent)));
        self.memory = self.memory.saturating_add(memory);
        if self.memory >= FULL {
            self.parts.push(Part::Rows(std::mem::take(&mut self.blocks), None));
            self.memory = 0;
        }
    }
}

/// Unlike [`Vector::memory`], it is no estimate, so it misses no long text.
fn memory(vector: &Vector) -> usize {
    match vector.cells() {
        Cells::Coded(dictionary, codes) if dictionary.memory() <= FULL / 4 => {
            dictionary.memory() + size_of_val(&codes[..])
        }
        Cells::Coded(..) | Cells::Any(_) => {
            vector.iter().map(|cell| Value::memory(&cell)).fold(0, usize::saturating_add)
        }
        _ => vector.memory(),
    }
}
