//! When a query is evaluated, and what its windows hold then.

use crate::algebra::waits_for_full_windows;
use crate::cut::{Cut, Moved, WindowElement};
use crate::dataset::TripleSet;
use eywa_model::{Description, Offering, POSITION, Pace, Result};
use eywa_model::{Time, TimedRows, Value};
use eywa_syntax::Query;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

pub struct Instants {
    clauses: usize,
    /// Those of count windows come first, in the order in which rows of one time enter them.
    streams: Vec<Arc<Description>>,
    cuts: Vec<Cut>,
    /// By due time, stream and position.
    pending: BTreeMap<(Time, usize, Value), WindowElement>,
    /// The elements of the time `now` that count windows have not taken yet.
    entering: VecDeque<(usize, Rc<WindowElement>)>,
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
    /// When a comparison with `NOW()` changes next.
    alarm: Time,
    arrived: Vec<(usize, Rc<WindowElement>)>,
    late: u64,
}

impl Instants {
    pub fn new(query: &Query, catalog: &[Arc<Description>], partial: bool) -> Result<Self> {
        let mut clauses: Vec<_> = query.windows.iter().enumerate().collect();
        clauses.sort_by_key(|(_, clause)| !clause.window.counts_rows());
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
        let full = registered
            .filter(|_| waits_for_full_windows(query))
            .and_then(|start| cuts.iter().filter_map(|cut| cut.full_at(start)).max());
        // Rows from before the registration count from then on: those that LATEST starts from, and
        // those of a stream that follows no clock.
        let has_earlier_rows = is_mixed || cuts.iter().any(Cut::is_latest);
        let first = registered.filter(|_| has_earlier_rows).max(full.filter(|_| !partial));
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
            alarm: Time::START,
            arrived: Vec::new(),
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
            for cut in self.cuts.iter().filter(|cut| cut.stream == stream) {
                self.horizon = self.horizon.max(cut.end_after(time, &row)).max(due);
            }
            element.or_insert(WindowElement { time, due, rows: Vec::new() }).rows.push(row);
        }
    }

    /// Windows close after this. It is `None` before a recorded query's first row.
    fn stepped(&self) -> Option<Time> {
        self.now.or(self.registered)
    }

    /// The next time at which anything happens, as far as is known.
    pub fn next_time(&self) -> Option<Time> {
        let arrival = self.pending.keys().next().map(|(due, ..)| *due);
        let changes = self.cuts.iter().filter_map(|cut| cut.next_change(self.stepped()));
        let is_ahead = |time: &Time| *time > Time::START && Some(*time) > self.now;
        changes
            .chain(arrival)
            .chain([self.first, self.full, self.alarm].into_iter().filter(is_ahead))
            .min()
    }

    /// Instants before this can be evaluated, if the streams have come as far as `progress`.
    pub fn reach(&self, progress: Time) -> Time {
        if progress == Time::END { self.horizon.next() } else { progress }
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
            if time >= self.reach(progress) {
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
            self.arrived.extend(self.entering.back().cloned());
        }
        let stepped = self.stepped();
        for cut in &mut self.cuts {
            let arrived: Vec<_> = (self.entering.iter())
                .filter(|(stream, _)| *stream == cut.stream)
                .map(|(_, element)| Rc::clone(element))
                .collect();
            let is_owed = time == self.full || (time == self.first);
            self.owed |= match cut.move_to(time, arrived, stepped) {
                Moved::Stepped => Some(time) > self.registered,
                Moved::Changed => true,
                Moved::Not => {
                    is_owed
                        && cut.is_continuous()
                        && (time == self.full || cut.has_begun() || cut.is_latest())
                }
            };
        }
        self.owed |= time == self.alarm;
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

    /// Each window over each of its streams.
    pub fn cuts(&self) -> &[Cut] {
        &self.cuts
    }

    /// The triples in each window clause.
    pub fn windows(&self) -> Vec<TripleSet> {
        self.triples(self.cuts.iter())
    }

    /// The same just after the instant, if that differs: a session has gone by then.
    pub fn windows_afterwards(&self) -> Option<Vec<TripleSet>> {
        let lasting = self.cuts.iter().filter(|cut| !cut.is_session());
        self.cuts.iter().any(Cut::is_session).then(|| self.triples(lasting))
    }

    fn triples<'a>(&self, cuts: impl Iterator<Item = &'a Cut>) -> Vec<TripleSet> {
        let mut graphs: Vec<_> = (0..self.clauses).map(|_| TripleSet::default()).collect();
        for cut in cuts {
            let rows = cut.rows();
            let rows = rows.iter().map(|(row, _)| &**row);
            graphs[cut.clause].write_out(&self.streams[cut.stream].mapping, 0, rows);
        }
        graphs
    }

    /// The elements that have arrived since the last call, each with its stream.
    pub fn take_arrived(&mut self) -> Vec<(usize, Rc<WindowElement>)> {
        std::mem::take(&mut self.arrived)
    }

    /// Adds an instant, in place of the one that the last evaluation added.
    pub fn set_alarm(&mut self, time: Time) {
        self.alarm = time;
    }

    /// The late rows since the last call.
    pub fn take_late(&mut self) -> u64 {
        std::mem::take(&mut self.late)
    }
}
