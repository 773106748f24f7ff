//! One window over one stream: which rows it holds at a time, found by looking through all that it
//! has kept. The arithmetic is spelt out so that the engine's own is checked against it.

use crate::calendar;
use eywa_model::{Cadence, Description, Diagnostic, Duration, Result, Time, Value, Window};
use eywa_syntax::WindowClause;
use foldhash::HashMap;
use std::borrow::Cow;
use std::rc::Rc;

/// One row, or the rows of one element of an RDF stream.
pub struct WindowElement {
    pub time: Time,
    /// Later than `time` if it came late.
    pub due: Time,
    pub rows: Vec<Vec<Value>>,
}

pub struct Cut {
    pub clause: usize,
    pub stream: usize,
    window: Window,
    /// The cells by which a label picks rows out. The other rows still make instants.
    labels: Vec<(usize, String)>,
    per: Vec<usize>,
    /// What has arrived and may yet be shown, in time order.
    kept: Vec<Rc<WindowElement>>,
    shown: Vec<Rc<WindowElement>>,
    arrivals: u64,
    now: Time,
}

/// Whether a time is one of a window's instants.
pub enum Moved {
    Not,
    Changed,
    Stepped,
}

impl Cut {
    pub fn new(
        index: usize,
        clause: &WindowClause,
        stream: usize,
        of: &Description,
    ) -> Result<Self> {
        let column = |name: &String| {
            of.tables.first().and_then(|table| table.column(name)).ok_or_else(|| {
                Diagnostic::new(format!("the stream <{}> has no column `{name}`", of.iri))
                    .at(clause.place.clone())
                    .help("`eywa streams` lists its columns")
            })
        };
        let mut labels = Vec::new();
        for (key, value) in clause.streams.column_labels(of) {
            labels.push((column(&key.to_owned())?, value.clone()));
        }
        let per = clause.window.per().iter().map(column).collect::<Result<_>>()?;
        let (window, kept, shown) = (clause.window.clone(), Vec::new(), Vec::new());
        Ok(Self {
            clause: index,
            stream,
            window,
            labels,
            per,
            kept,
            shown,
            arrivals: 0,
            now: Time::START,
        })
    }

    fn key(&self, row: &[Value]) -> Vec<Value> {
        self.per.iter().map(|column| row[*column].clone()).collect()
    }

    /// LATEST and SESSION leave out a row that has no key.
    fn counts(&self, row: &[Value]) -> bool {
        !matches!(self.window, Window::Latest { .. } | Window::Session { .. })
            || self.key(row).iter().all(Value::is_bound)
    }

    /// How long after its time a row comes, and how long after it goes, if that is a fixed length.
    fn lengths(&self) -> (Duration, Option<Duration>) {
        match self.window {
            Window::Sliding { range } | Window::Stepped { range, .. } => {
                (Duration::ZERO, Some(range))
            }
            Window::Past { from, to, .. } => (to, Some(from)),
            Window::Latest { range, .. } => (Duration::ZERO, range),
            _ => (Duration::ZERO, None),
        }
    }

    fn step_after(&self, time: Time) -> Option<Time> {
        match self.window.cadence()? {
            Cadence::Calendar(step) => calendar::step_after(step, time),
            Cadence::Even(step) => {
                let passed = (time.0 - step.offset.0).div_euclid(step.size.0);
                Some(Time((passed + 1) * step.size.0 + step.offset.0))
            }
        }
    }

    /// The earliest time that it holds when it closes at `step`.
    fn start_of(&self, step: Time) -> Time {
        let start = match self.window {
            Window::Calendar { range, step: own } => calendar::start_of(step, range, own.zone),
            _ => self.lengths().1.map(|range| step - range),
        };
        start.unwrap_or(Time::START)
    }

    /// Whether it has contents at any time, and not only when it closes.
    pub fn is_continuous(&self) -> bool {
        self.window.cadence().is_none()
            && !matches!(self.window, Window::Count { .. } | Window::Session { .. })
    }

    pub fn is_latest(&self) -> bool {
        matches!(self.window, Window::Latest { .. })
    }

    pub fn is_session(&self) -> bool {
        matches!(self.window, Window::Session { .. })
    }

    pub fn has_begun(&self) -> bool {
        self.arrivals > 0
    }

    /// When it is full, if it has to fill and was opened at `start`.
    pub fn full_at(&self, start: Time) -> Option<Time> {
        match self.window {
            Window::Latest { .. } => None,
            Window::Calendar { .. } => {
                std::iter::successors(self.step_after(start), |step| self.step_after(*step))
                    .find(|step| self.start_of(*step) >= start)
            }
            _ => {
                let full = start + self.lengths().1?;
                self.step_after(full - Duration(1)).or(Some(full))
            }
        }
    }

    /// Up to when a row has it evaluated.
    pub fn end_after(&self, time: Time, row: &[Value]) -> Time {
        let end = match self.window {
            Window::Calendar { range, step } => calendar::later(time, range, step.zone),
            Window::Session { gap, .. } => self.counts(row).then_some(time + gap),
            _ => self.lengths().1.map(|range| time + range).or(self.step_after(time)),
        };
        end.unwrap_or(time)
    }

    /// The end of each key's open session.
    fn session_ends(&self, gap: Duration) -> HashMap<Vec<Value>, Time> {
        self.kept.iter().map(|element| (self.key(&element.rows[0]), element.time + gap)).collect()
    }

    /// Its next instant that needs no new row. Its steps come after `stepped`.
    pub fn next_change(&self, stepped: Option<Time>) -> Option<Time> {
        let (lag, range) = self.lengths();
        match self.window {
            Window::Session { gap, .. } => self.session_ends(gap).into_values().min(),
            _ if self.window.cadence().is_some() => self.step_after(stepped?),
            _ => {
                let moves = self
                    .kept
                    .iter()
                    .flat_map(|own| [own.time + lag, own.time + range.unwrap_or(lag)]);
                moves.filter(|time| *time > self.now && range.is_some()).min()
            }
        }
    }

    fn keep(&mut self, element: &Rc<WindowElement>) {
        self.kept
            .insert(self.kept.partition_point(|own| own.time <= element.time), Rc::clone(element));
    }

    /// Moves on to a time, at which these elements arrive. Its steps come after `stepped`.
    pub fn move_to(
        &mut self,
        time: Time,
        mut arrived: Vec<Rc<WindowElement>>,
        stepped: Option<Time>,
    ) -> Moved {
        if matches!(
            self.window,
            Window::Count { .. } | Window::Latest { range: None, step: None, .. }
        ) {
            return Moved::Not;
        }
        let (is_due, (lag, range)) = (self.next_change(stepped) == Some(time), self.lengths());
        arrived.retain(|element| self.counts(&element.rows[0]));
        (self.now, self.arrivals) = (time, self.arrivals + arrived.len() as u64);
        if let Window::Session { gap, .. } = self.window {
            let ends = self.session_ends(gap);
            let kept = std::mem::take(&mut self.kept).into_iter();
            (self.shown, self.kept) = kept.partition(|own| ends[&self.key(&own.rows[0])] == time);
            for element in &arrived {
                let is_alike =
                    |own: &&Rc<WindowElement>| self.key(&own.rows[0]) == self.key(&element.rows[0]);
                if element.time + gap
                    > self.kept.iter().find(is_alike).map_or(time, |first| first.time)
                {
                    self.keep(element);
                }
            }
            return if is_due { Moved::Changed } else { Moved::Not };
        }
        arrived.iter().for_each(|element| self.keep(element));
        if self.window.cadence().is_none() {
            self.kept.retain(|own| range.is_none_or(|range| own.time > time - range));
            self.shown = self.kept.iter().filter(|own| own.time <= time - lag).cloned().collect();
            // A late row makes an instant as it arrives, even if it is still too young to enter.
            let comes = arrived.iter().any(|own| own.time <= time - lag || own.due > own.time);
            return if is_due || comes { Moved::Changed } else { Moved::Not };
        }
        if !is_due {
            return Moved::Not;
        }
        let start = self.start_of(time);
        self.kept.retain(|own| own.time >= start);
        self.shown = self.kept.iter().filter(|own| own.time < time - lag).cloned().collect();
        if let Window::LastRows { rows, .. } = self.window {
            self.shown = self.last(&self.shown, rows);
        }
        Moved::Stepped
    }

    /// The last so many of the elements with each key.
    fn last(&self, elements: &[Rc<WindowElement>], most: u64) -> Vec<Rc<WindowElement>> {
        let mut seen = HashMap::<_, u64>::default();
        let is_recent = |element: &&Rc<WindowElement>| {
            let count = seen.entry(self.key(&element.rows[0])).or_default();
            *count += 1;
            *count <= most
        };
        let mut last: Vec<_> = elements.iter().rev().filter(is_recent).cloned().collect();
        last.reverse();
        last
    }

    /// Adds an element if this window takes them one by one, and says whether that closes it.
    pub fn count(&mut self, element: &Rc<WindowElement>) -> bool {
        let (rows, step) = match self.window {
            Window::Count { rows, step, .. } => (rows, step.unwrap_or(1)),
            Window::Latest { range: None, step: None, .. } if self.counts(&element.rows[0]) => {
                (u64::MAX, 1)
            }
            _ => return false,
        };
        self.keep(element);
        self.kept = self.last(&self.kept, rows);
        self.arrivals += 1;
        let closes = self.arrivals.is_multiple_of(step);
        if closes {
            self.shown.clone_from(&self.kept);
        }
        closes
    }

    /// The rows that it shows, each with its time.
    pub fn rows(&self) -> Vec<(Cow<'_, [Value]>, Time)> {
        let is_picked = |row: &[Value]| {
            let text = |column: usize| row.get(column).and_then(Value::text);
            self.labels
                .iter()
                .all(|(column, value)| text(*column).is_some_and(|text| text == *value))
        };
        let rows = self
            .shown
            .iter()
            .flat_map(|own| own.rows.iter().map(|row| (Cow::Borrowed(&row[..]), own.time)));
        let rows = rows.filter(|(row, _)| is_picked(row));
        if !self.is_latest() {
            return rows.collect();
        }
        let mut merged = HashMap::<_, (Cow<'_, [Value]>, Time)>::default();
        for (mut row, time) in rows {
            if let Some((older, _)) = merged.get(&self.key(&row)) {
                let empty =
                    row.to_mut().iter_mut().zip(older.iter()).filter(|(cell, _)| !cell.is_bound());
                empty.for_each(|(cell, older)| cell.clone_from(older));
            }
            merged.insert(self.key(&row), (row, time));
        }
        merged.into_values().collect()
    }
}
