//! Shows on a terminal how far a run through long files has come.

use crate::screen::BARS;
use eywa::{Node, QueryId, Session};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::time::{Duration, Instant};

const STEPS: u32 = 1000;
/// Over a network, where the length of a file is not known, only its pace tells it from a sensor.
const ROWS_A_SECOND: f64 = 1000.0;

pub struct ProgressMeter {
    /// The node that reads the files, if it is in this process.
    node: Option<Node>,
    started: Instant,
    /// A run that is over within a second shows nothing.
    due: Instant,
    bar: Option<ProgressBar>,
}

impl ProgressMeter {
    pub fn new(node: Option<Node>) -> Self {
        let started = Instant::now();
        Self { node, started, due: started + Duration::from_secs(1), bar: None }
    }

    pub fn show<'a>(&mut self, session: &Session, queries: impl Iterator<Item = &'a QueryId>) {
        if Instant::now() < self.due || BARS.is_hidden() {
            return;
        }
        self.due = Instant::now() + Duration::from_millis(100);
        let slowest = queries.filter_map(|id| session.status(*id)).min_by_key(|status| status.time);
        let Some(status) = slowest else { return };
        let fraction = self.node.as_ref().and_then(Node::fraction_read);
        let fast = status.rows as f64 > ROWS_A_SECOND * self.started.elapsed().as_secs_f64();
        let template = match fraction {
            Some(_) => "{wide_bar} {percent:>3}%  {msg}  {eta} left",
            None if fast && self.node.is_none() => "{spinner} {msg}",
            None => return,
        };
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(template);
            let bar = ProgressBar::new(STEPS.into()).with_finish(ProgressFinish::AndClear);
            BARS.add(bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())))
        });
        let time = status.time.and_then(|time| time.civil());
        bar.set_message(time.map(|time| format!("at {time:.0}Z")).unwrap_or_default());
        bar.set_position((fraction.unwrap_or_default() * f64::from(STEPS)) as u64);
        bar.tick();
    }
}
