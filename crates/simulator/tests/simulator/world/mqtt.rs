//! A queue that keeps a stream's rows as an MQTT broker does at QoS 1, and the input that reads it.
//!
//! A row stays queued until it is acknowledged, so after a crash it may come again. The input
//! recognises that by the number in its checkpoint, which the spool must store with the rows.

use super::Process;
use super::watched::Watched;
use crate::story::{Clock, Kind, Row};
use eywa_input::{Contact, Envelope, LiveInput, RowSink};
use eywa_model::{Diagnostic, Result, Value};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

/// How often the input looks whether it is closed, or can connect.
const POLL: Duration = Duration::from_millis(500);
/// How long a link may be silent before the input gives it up.
const KEEP_ALIVE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Link {
    #[default]
    Up,
    Down,
    Silent,
}

#[derive(Default)]
pub struct Queue {
    pub link: Link,
    /// The indexes of the rows that have not been acknowledged.
    pub rows: VecDeque<usize>,
    /// The broker has lost the session, and keeps no rows until the input subscribes again.
    pub has_forgotten: bool,
    is_pinged: bool,
}

pub struct Input {
    pub process: Process,
    pub stream: usize,
    /// The names of the stream's columns.
    pub columns: Vec<String>,
    /// The index after the last row that was committed.
    pub next: usize,
}

impl Input {
    fn queue(&self) -> &Arc<Watched<Queue>> {
        &self.process.world.queues[self.stream]
    }

    fn link(&self) -> Link {
        if self.process.is_dead() { Link::Down } else { self.queue().read(|queue| queue.link) }
    }

    /// Waits up to `longest` for the queue to be so.
    fn wait(&self, longest: Duration, holds: impl Fn(&Queue) -> bool) -> bool {
        eywa_clock::block_on(timeout(longest, self.queue().until(holds))).is_ok()
    }

    /// Reads rows until the link is lost or the stream is closed.
    fn receive(&mut self, sink: &mut dyn RowSink) -> Result<()> {
        // A backlog comes in portions, as the broker's limit on messages in flight has it.
        let (mut portion, mut heard) = (fastrand::usize(1..8), eywa_clock::instant());
        while !sink.is_closed() {
            let is_due = |queue: &Queue| queue.is_pinged || !queue.rows.is_empty();
            let has_news = self.wait(POLL, |queue| is_due(queue) || queue.link != Link::Up);
            eywa_clock::sleep(Duration::from_millis(fastrand::u64(2..60)));
            match self.link() {
                Link::Down => break,
                // A paused process has not seen the link go down.
                Link::Up if self.queue().read(|queue| queue.has_forgotten) => break,
                Link::Silent if eywa_clock::since(heard) > KEEP_ALIVE => break,
                Link::Silent => _ = self.wait(POLL, |queue| queue.link != Link::Silent),
                Link::Up if has_news || eywa_clock::since(heard) > KEEP_ALIVE / 2 => {
                    let rows: Vec<usize> = self.queue().change(|queue| {
                        queue.is_pinged = false;
                        queue.rows.iter().copied().take(portion).collect()
                    });
                    if rows.len() < portion {
                        portion = usize::MAX;
                    }
                    self.deliver(&rows, sink)?;
                    heard = eywa_clock::instant();
                }
                Link::Up => {}
            }
        }
        Ok(())
    }

    fn deliver(&mut self, rows: &[usize], sink: &mut dyn RowSink) -> Result<()> {
        let world = self.process.world.clone();
        let stream = &world.story.streams[self.stream];
        for &index in rows.iter().filter(|index| **index >= self.next) {
            let row = &stream.rows[index];
            let from = Envelope { topic: Some("readings"), retained: row.kind == Kind::Retained };
            let time = (stream.clock != Clock::Arrival).then_some(row.time);
            if let Err(why) = sink.push(time, &mut cells(row, &self.columns), from) {
                sink.reject(row.line().as_bytes(), why, from);
            }
            world.record(|record| record.streams[self.stream].delivered(index, world.now()));
        }
        if let Some(last) = rows.last() {
            self.next = self.next.max(last + 1);
            sink.commit(Some(&self.next.to_be_bytes()), true)?;
        }
        sink.contact(Contact::Heard);
        if !rows.is_empty() {
            // The acknowledgements take their time too, and may never arrive.
            eywa_clock::sleep(Duration::from_millis(fastrand::u64(2..60)));
            if self.link() == Link::Up {
                self.queue().change(|queue| queue.rows.retain(|index| *index >= self.next));
            }
        }
        Ok(())
    }
}

impl LiveInput for Input {
    fn run(mut self: Box<Self>, sink: &mut dyn RowSink) -> Result<()> {
        let (world, stream) = (self.process.world.clone(), self.stream);
        sink.ping_with(Box::new(move || {
            world.record(|record| record.streams[stream].pings.push(world.now()));
            world.queues[stream].change(|queue| queue.is_pinged = true);
        }));
        while !sink.is_closed() {
            if self.link() != Link::Up {
                eywa_clock::sleep(POLL);
                continue;
            }
            let forgotten = self.queue().change(|queue| std::mem::take(&mut queue.has_forgotten));
            let world = &self.process.world;
            let heard = forgotten.then(|| world.now());
            world.record(|record| record.streams[stream].told_of_loss.extend(heard));
            sink.contact(Contact::Made { forgotten });
            self.receive(sink)?;
            sink.contact(Contact::Lost(Diagnostic::new("the MQTT broker does not answer")));
        }
        Ok(())
    }
}

fn cells(row: &Row, columns: &[String]) -> Vec<Value> {
    let cell = |name: &String| match name.as_str() {
        "id" => Value::Int(row.id),
        "room" => Value::string(row.room),
        "v" => Value::Int(row.value),
        "padding" => Value::string(&"x".repeat(row.padding)),
        _ => Value::Null,
    };
    columns.iter().map(cell).collect()
}
