//! When a query is evaluated, and what its windows hold then.

use crate::algebra::waits_for_full_windows;
use crate::dataset::Graph;
use eywa_model::{Description, Diagnostic, Duration, Offering, POSITION, Pace, Result};
use eywa_model::{Step, Time, TimedRows, Value, Window};
use eywa_syntax::{Query, WindowClause};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

/// One row, or the rows of one element of an RDF stream.
struct Element {
    time: Time,
    /// Later than `time` if it came late.
    due: Time,
    rows: Vec<Vec<Value>>,
}

/// One window clause over one of its streams.
struct Cut {
    clause: usize,
    stream: usize,
    window: Window,
    /// The cells by which a label picks rows out. The other rows still make instants.
    labels: Vec<(usize, String)>,
    per: Option<usize>,
    /// What has arrived and may yet be shown.
    kept: Vec<Rc<Element>>,
    shown: Vec<Rc<Element>>,
    arrivals: u64,
}

pub struct Instants {
    clauses: usize,
    /// Those of count windows come first, in the order in which rows of one time enter them.
    streams: Vec<Arc<Description>>,
    cuts: Vec<Cut>,
    /// By due time, stream and position.
    pending: BTreeMap<(Time, usize, Value), Element>,
    /// The elements of the time `now` that count windows have not taken yet.
    entering: VecDeque<(usize, Rc<Element>)>,
    /// When a query over streams that follow a clock was registered. Its rows can be older.
    registered: Option<Time>,
    /// It is `None` until anything has happened.
    now: Option<Time>,
    /// A time window has an instant at `now` that no evaluation has shown.
    owed: bool,
    /// The latest (row + range) so far.
    horizon: Time,
    /// Nothing is evaluated before this.
    first: Time,
    /// When the windows of a query that waits for them are full, which makes an instant.
    full: Time,
    late: u64,
}

/// The arithmetic is spelt out so that the engine's own is checked against it.
fn step_after(step: Step, time: Time) -> Time {
    let passed = (time.0 - step.offset.0).div_euclid(step.size.0);
    Time((passed + 1) * step.size.0 + step.offset.0)
}

impl Instants {
    pub fn new(query: &Query, catalog: &[Arc<Description>], partial: bool) -> Result<Self> {
        let mut clauses: Vec<_> = query.windows.iter().enumerate().collect();
        clauses.sort_by_key(|(_, clause)| clause.window.range().is_some());
        let mut offered: Vec<_> = catalog.iter().filter(|d| d.pace().is_some()).collect();
        offered.sort_by_key(|description| (&description.iri, description.source));
        let (mut streams, mut cuts) = (Vec::<Arc<Description>>::new(), Vec::new());
        for (index, clause) in clauses {
            for description in offered.iter().filter(|stream| clause.streams.matches(stream)) {
                let known = streams.iter().position(|stream| stream == *description);
                cuts.push(Cut::new(index, clause, known.unwrap_or(streams.len()), description)?);
                streams.extend(known.is_none().then(|| Arc::clone(description)));
            }
        }
        let clocks = streams.iter().map(|stream| match stream.offering {
            Offering::Stream { pace: Pace::Played | Pace::Clocked, clock, .. } => Some(clock),
            _ => None,
        });
        let is_mixed = clocks.clone().any(|clock| clock.is_none());
        let registered = clocks.max().flatten();
        let full = registered.filter(|_| waits_for_full_windows(query)).and_then(|start| {
            let filled = query.windows.iter().filter_map(|clause| match clause.window {
                Window::Sliding { range } => Some(start + range),
                Window::Stepped { range, step } => {
                    Some(step_after(step, start + range - Duration(1)))
                }
                Window::Count { .. } => None,
            });
            filled.max()
        });
        // Beside a stream that follows the clock, what another had before counts from then on.
        let first = registered.filter(|_| is_mixed).max(full.filter(|_| !partial));
        let (first, full) = (first.unwrap_or(Time::START), full.unwrap_or(Time::START));
        Ok(Self {
            clauses: query.windows.len(),
            streams,
            cuts,
            pending: BTreeMap::new(),
            entering: VecDeque::new(),
            registered,
            now: None,
            owed: false,
            horizon: Time::START,
            first,
            full,
            late: 0,
        })
    }

    pub fn streams(&self) -> Vec<Arc<Description>> {
        self.streams.clone()
    }

    pub fn add(&mut self, stream: usize, rows: &TimedRows) {
        for (time, due, row) in rows.iter() {
            let position = row.get(POSITION).cloned().unwrap_or_default();
            let element = self.pending.entry((due, stream, position));
            element.or_insert(Element { time, due, rows: Vec::new() }).rows.push(row.clone());
            for cut in self.cuts.iter().filter(|cut| cut.stream == stream) {
                let range = cut.window.range().unwrap_or(Duration::ZERO);
                self.horizon = self.horizon.max(time + range).max(due);
            }
        }
    }

    /// Windows close after this. It is `None` before a recorded query's first row.
    fn stepped(&self) -> Option<Time> {
        self.now.or(self.registered)
    }

    /// The next time at which anything happens, as far as is known.
    pub fn next_time(&self) -> Option<Time> {
        let arrival = self.pending.keys().next().map(|(due, ..)| *due);
        let changes = self.cuts.iter().filter_map(|cut| match cut.window {
            Window::Sliding { range } => cut.shown.iter().map(|e| e.time + range).min(),
            Window::Stepped { step, .. } => self.stepped().map(|now| step_after(step, now)),
            Window::Count { .. } => None,
        });
        let is_ahead = |time: &Time| *time > Time::START && Some(*time) > self.now;
        changes.chain(arrival).chain([self.first, self.full].into_iter().filter(is_ahead)).min()
    }

    /// Moves to the next instant, if `progress` has passed it.
    pub fn next(&mut self, progress: Time) -> Option<Time> {
        loop {
            if self.enter_count_windows() | std::mem::take(&mut self.owed) {
                match self.now {
                    Some(now) if now >= self.first => return Some(now),
                    _ => continue,
                }
            }
            let time = self.next_time()?;
            if time >= progress || (progress == Time::END && time > self.horizon) {
                return None;
            }
            self.move_to(time);
        }
    }

    fn move_to(&mut self, time: Time) {
        while let Some(entry) = self.pending.first_entry().filter(|entry| entry.key().0 == time) {
            let ((_, stream, _), element) = entry.remove_entry();
            self.late += u64::from(element.due > element.time);
            self.entering.push_back((stream, Rc::new(element)));
        }
        let stepped = self.stepped();
        for cut in &mut self.cuts {
            let arrived: Vec<_> = (self.entering.iter())
                .filter(|(stream, _)| *stream == cut.stream)
                .map(|(_, element)| Rc::clone(element))
                .collect();
            match cut.window {
                Window::Sliding { range } => {
                    let covered = |element: &Rc<Element>| element.time > time - range;
                    cut.arrivals += arrived.len() as u64;
                    self.owed |= time == self.full
                        || (time == self.first && cut.arrivals > 0)
                        || !arrived.is_empty()
                        || !cut.shown.iter().all(covered);
                    cut.shown.extend(arrived);
                    cut.shown.retain(covered);
                }
                Window::Stepped { range, step } => {
                    cut.kept.extend(arrived);
                    if stepped.is_some_and(|now| step_after(step, now) == time) {
                        cut.kept.retain(|element| element.time >= time - range);
                        cut.shown.clone_from(&cut.kept);
                        cut.shown.retain(|element| element.time < time);
                        self.owed |= Some(time) > self.registered;
                    }
                }
                Window::Count { .. } => {}
            }
        }
        self.now = self.now.max(Some(time));
    }

    /// Lets elements enter until one makes an instant, and says whether one did.
    fn enter_count_windows(&mut self) -> bool {
        while let Some((stream, element)) = self.entering.pop_front() {
            let cuts = self.cuts.iter_mut().filter(|cut| cut.stream == stream);
            if cuts.map(|cut| cut.count(&element)).filter(|closed| *closed).count() > 0 {
                return true;
            }
        }
        false
    }

    /// The triples in each window clause.
    pub fn windows(&self) -> Vec<Graph> {
        let mut graphs: Vec<_> = (0..self.clauses).map(|_| Graph::default()).collect();
        for cut in &self.cuts {
            let rows = cut.shown.iter().flat_map(|element| &element.rows).map(Vec::as_slice);
            let rows = rows.filter(|row| cut.takes(row));
            graphs[cut.clause].write_out(&self.streams[cut.stream].mapping, 0, rows);
        }
        graphs
    }

    /// The late rows since the last call.
    pub fn take_late(&mut self) -> u64 {
        std::mem::take(&mut self.late)
    }
}

impl Cut {
    fn new(index: usize, clause: &WindowClause, stream: usize, of: &Description) -> Result<Self> {
        let column = |name: &str| {
            of.tables.first().and_then(|table| table.column(name)).ok_or_else(|| {
                Diagnostic::new(format!("the stream <{}> has no column `{name}`", of.iri))
                    .at(clause.place.clone())
                    .help("`eywa streams` lists its columns")
            })
        };
        let mut labels = Vec::new();
        for (key, value) in clause.streams.column_labels(of) {
            labels.push((column(key)?, value.clone()));
        }
        let per = match &clause.window {
            Window::Count { per: Some(name), .. } => Some(column(name)?),
            _ => None,
        };
        let (window, kept, shown) = (clause.window.clone(), Vec::new(), Vec::new());
        Ok(Self { clause: index, stream, window, labels, per, kept, shown, arrivals: 0 })
    }

    fn takes(&self, row: &[Value]) -> bool {
        let text = |column: usize| row.get(column).and_then(Value::text);
        self.labels.iter().all(|(column, value)| text(*column).is_some_and(|text| text == *value))
    }

    /// Adds an element if this is a count window, and says whether that closes it.
    fn count(&mut self, element: &Rc<Element>) -> bool {
        let Window::Count { rows, step, .. } = self.window else { return false };
        self.kept.push(Rc::clone(element));
        let key = |element: &Element| self.per.and_then(|per| element.rows[0].get(per).cloned());
        let alike = || (0..self.kept.len()).filter(|&at| key(&self.kept[at]) == key(element));
        if let Some(oldest) = alike().next().filter(|_| alike().count() as u64 > rows) {
            self.kept.remove(oldest);
        }
        self.arrivals += 1;
        let closes = self.arrivals.is_multiple_of(step.unwrap_or(1));
        if closes {
            self.shown.clone_from(&self.kept);
        }
        closes
    }
}
