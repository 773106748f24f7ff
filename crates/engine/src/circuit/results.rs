//! Gathers the changes of a query's plan between two of its instants, and makes results of them.

use super::QueryTerms;
use super::next_report::NextReport;
use crate::bag::Bag;
use crate::operator::{Overflow, digest, triples_of};
use crate::order::RowOrder;
use crate::physical::Lowered;
use crate::updates::Updates;
use eywa_model::{
    Changes, Columns, Form, Program, Report, Results, RowSet, Shows, TemplateTerm, Time, Value,
};
use std::ops::Range;

pub(super) struct GatheredResults {
    holding: Holding,
    rows: NextReport,
    order: RowOrder,
    numbers: Vec<u32>,
    template: Option<Vec<[TemplateTerm; 3]>>,
    /// Tells apart the blank nodes of the reports at one time.
    reports: (Time, u64),
}

enum Holding {
    /// The rows that have come, where removals play no part. Those of one instant are sorted unless
    /// they keep their stream's order, since a join's own order depends on how its rows are parted.
    Arrivals {
        keep_order: bool,
    },
    /// The last result of a batch plan. It has the sort keys of the changes in hand.
    Whole(Columns),
    Net(Box<Net>),
}

/// All rows for `Shows::All`, and otherwise their net changes since the last report.
struct Net {
    bag: Bag,
    /// The rows whose counts may not be zero. One may be listed more than once.
    listed: Vec<u32>,
    /// How many rows have a count.
    present: usize,
    /// The numbers of the changes in hand, and of other rows that may be gone by their end.
    numbers: Vec<u32>,
    /// The sum of the changes that have been taken. See [`QueryTerms::keeps_results`].
    taken: Option<Bag>,
    /// What an earlier run has reported, until this one's first report.
    earlier: Option<Changes>,
}

impl Net {
    #[inline]
    fn add(&mut self, number: u32, count: i64) {
        let before = self.bag.add(number, count);
        if before == 0 {
            self.listed.push(number);
        }
        self.present = self.present + usize::from(before == 0)
            - usize::from(before.saturating_add(count) == 0);
    }

    fn add_all(&mut self, changes: &Changes) {
        let numbers = self.bag.number(&changes.rows);
        numbers.iter().zip(&changes.counts).for_each(|(number, count)| self.add(*number, *count));
        self.numbers.extend(numbers);
    }

    /// Lists each row that has a count, once.
    fn tidy(&mut self) {
        self.listed.retain(|number| self.bag.count(*number) != 0);
        if self.listed.len() > self.present {
            self.listed.sort_unstable();
            self.listed.dedup();
        }
    }

    /// Begins anew, after a report of the changes.
    fn clear(&mut self) {
        if let Some(taken) = &mut self.taken {
            let counts: Vec<_> = self.listed.iter().map(|number| self.bag.count(*number)).collect();
            taken.add_all(&self.bag.rows().take(&self.listed), &counts);
        }
        for number in self.listed.drain(..) {
            self.bag.add(number, -self.bag.count(number));
            self.numbers.push(number);
        }
        self.present = 0;
    }
}

impl GatheredResults {
    pub fn new(program: &Program, terms: &QueryTerms, lowered: &Lowered) -> Self {
        let width = lowered.root.width;
        let by_triples = matches!(program.form, Form::Construct { by_triples: true, .. });
        // Only these have no hidden columns, which another plan might spell differently.
        let shows_removals = matches!(program.shows, Shows::Removed | Shows::AddedAndRemoved);
        let holding = match (&lowered.ticks, program.shows.ignores_removals()) {
            (Some(_), _) => Holding::Whole(Columns::default()),
            (None, true) => Holding::Arrivals {
                keep_order: lowered.keeps_order || program.shows == Shows::Events,
            },
            (None, false) => {
                let taken = (terms.keeps_results && shows_removals).then(|| Bag::new(width));
                let (listed, present, numbers, earlier) = Default::default();
                Holding::Net(Box::new(Net {
                    bag: Bag::new(width),
                    listed,
                    present,
                    numbers,
                    taken,
                    earlier,
                }))
            }
        };
        Self {
            holding,
            rows: NextReport::new(
                if let Form::Select { columns } = program.form { columns } else { width },
                terms.memory_limit,
            ),
            order: RowOrder::new(if by_triples { &[] } else { &program.order }),
            numbers: Vec::new(),
            template: lowered.template.clone(),
            reports: Default::default(),
        }
    }

    /// What has been reported, in sum. Until it `has_caught_up`, only an earlier run can have told that.
    pub fn results(&self, has_caught_up: bool) -> Option<Changes> {
        let Holding::Net(net) = &self.holding else { return None };
        let taken = || net.taken.as_ref().filter(|_| has_caught_up).map(Bag::contents);
        net.earlier.clone().or_else(taken)
    }

    /// The `earlier` results begin with the columns that are shown.
    pub fn follow_on(&mut self, earlier: Changes) {
        let shown = self.rows.width;
        if let Holding::Net(net) = &mut self.holding
            && net.taken.is_some()
            && earlier.rows.width() >= shown
        {
            net.earlier = Some(Changes { rows: earlier.rows.project(0..shown), ..earlier });
        }
    }

    /// Ends a replay: what it has taken in silence becomes a change from what was really reported.
    #[inline]
    pub fn catch_up(&mut self) {
        if let Holding::Net(net) = &mut self.holding
            && let Some((earlier, taken)) = net.earlier.take().zip(net.taken.as_mut())
        {
            let replayed = taken.contents();
            let mut present = replayed.clone();
            present.append(&net.bag.contents(), 1);
            let earlier = with_hidden_columns(earlier, &present.consolidated());
            let difference = replayed.since(&earlier);
            *taken = Bag::new(earlier.rows.width());
            taken.add_all(&earlier.rows, &earlier.counts);
            self.rows.let_go();
            net.add_all(&difference);
        }
    }

    /// Whether a report now would have no results.
    #[inline]
    pub fn is_empty(&self) -> bool {
        if let Holding::Net(net) = &self.holding { net.present == 0 } else { self.rows.is_empty() }
    }

    /// Whether it is empty, and will stay so until its plan changes.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.is_empty() && !matches!(&self.holding, Holding::Net(net) if net.earlier.is_some())
    }

    /// Gets ready to [`add`](Self::add) these changes. Follow with [`end`](Self::end).
    pub fn begin(&mut self, changes: &Updates) {
        match &mut self.holding {
            Holding::Whole(keys) if !changes.is_empty() => *keys = self.order.keys(&changes.rows),
            Holding::Net(net) if !changes.is_empty() => net.numbers = net.bag.number(&changes.rows),
            _ => {}
        }
    }

    pub fn end(&mut self) {
        self.rows.let_go();
        match &mut self.holding {
            Holding::Whole(keys) => *keys = Columns::default(),
            Holding::Net(net) if !net.numbers.is_empty() => {
                net.tidy();
                net.bag.release(&std::mem::take(&mut net.numbers));
            }
            _ => {}
        }
    }

    /// Takes the changes of one instant, which may be a tick of its batch plan.
    #[inline]
    pub fn add(
        &mut self,
        changes: &Updates,
        rows: Range<usize>,
        is_tick: bool,
    ) -> Result<(), Overflow> {
        match &mut self.holding {
            Holding::Arrivals { .. } if rows.is_empty() => {}
            Holding::Arrivals { keep_order } => {
                self.numbers.clear();
                self.numbers.extend(rows.start as u32..rows.end as u32);
                if !*keep_order && rows.len() > 1 {
                    self.order.sort(
                        &Columns::default(),
                        &changes.rows,
                        &mut self.numbers,
                        usize::MAX,
                    );
                }
                let count = |row: u32| changes.counts[row as usize];
                self.rows.add(&changes.rows, &self.numbers, count)?;
            }
            Holding::Whole(keys) if is_tick => {
                self.numbers.clear();
                self.numbers.extend(rows.start as u32..rows.end as u32);
                self.order.sort(keys, &changes.rows, &mut self.numbers, usize::MAX);
                self.rows.clear();
                let count = |row: u32| changes.counts[row as usize];
                self.rows.add(&changes.rows, &self.numbers, count)?;
            }
            Holding::Whole(_) => {}
            Holding::Net(net) => {
                rows.for_each(|row| net.add(net.numbers[row], changes.counts[row]))
            }
        }
        Ok(())
    }

    /// Gives a report the results of its instant, and those that went if the program shows both.
    /// Follow with [`recycle`](Self::recycle).
    #[inline]
    pub fn fill(&mut self, report: &mut Report, program: &Program) -> Result<(), Overflow> {
        if !matches!(self.holding, Holding::Net(_)) {
            self.show(program, report);
            return Ok(());
        }
        if program.shows == Shows::AddedAndRemoved {
            self.list(program, -1)?;
            report.removed = Some(self.shape(program, report.time));
        }
        self.list(program, if program.shows == Shows::Removed { -1 } else { 1 })?;
        self.show(program, report);
        if let (Holding::Net(net), true) = (&mut self.holding, program.shows != Shows::All) {
            net.clear();
        }
        Ok(())
    }

    pub fn forget_arrivals(&mut self) {
        self.rows.clear();
    }

    /// Takes back the rows of results that have been reported, to show them again or for their memory.
    #[inline]
    pub fn recycle(&mut self, report: &mut Report) {
        report.removed = None;
        match &mut report.results {
            Results::Solutions(rows) => self.rows.take_back(rows),
            others => *others = Results::NONE,
        }
        if !matches!(self.holding, Holding::Whole(_)) {
            self.rows.clear();
        }
    }

    /// Makes `rows` of those whose counts have this sign, in order.
    fn list(&mut self, program: &Program, sign: i64) -> Result<(), Overflow> {
        let Holding::Net(net) = &mut self.holding else { return Ok(()) };
        net.tidy();
        let (table, count) =
            (net.bag.rows(), |number: u32| net.bag.count(number).saturating_mul(sign));
        self.numbers.clear();
        self.numbers.extend(net.listed.iter().filter(|number| count(**number) > 0));
        if self.order.is_term_order() {
            self.order.sort(&Columns::default(), table, &mut self.numbers, usize::MAX);
        } else if self.numbers.len() > 1 {
            let (rows, mut places) =
                (table.take(&self.numbers), Vec::from_iter(0..self.numbers.len() as u32));
            let keys = self.order.keys(&rows);
            self.order.sort(&keys, &rows, &mut places, usize::MAX);
            self.numbers = places.into_iter().map(|place| self.numbers[place as usize]).collect();
        }
        self.rows.clear();
        let has_hidden_keys =
            program.identity < program.plan.width() && program.shows != Shows::All;
        if !has_hidden_keys || matches!(program.form, Form::Construct { by_triples: true, .. }) {
            return self.rows.add(table, &self.numbers, count);
        }
        // A row whose sort key alone has changed is neither new nor gone.
        let (identities, mut kinds) =
            (table.project(0..program.identity), RowSet::new(program.identity));
        let all = kinds.intern(&identities.take(&net.listed));
        let mut left = vec![0i64; kinds.len()];
        for (kind, row) in all.into_iter().zip(&net.listed) {
            left[kind as usize] = left[kind as usize].saturating_add(count(*row));
        }
        for (kind, row) in
            kinds.find(&identities.take(&self.numbers)).into_iter().zip(&self.numbers)
        {
            let shown = left[kind as usize].clamp(0, count(*row));
            left[kind as usize] -= shown;
            self.rows.add(table, &[*row], |_| shown)?;
        }
        Ok(())
    }

    #[inline]
    fn show(&mut self, program: &Program, report: &mut Report) {
        match &mut report.results {
            Results::Solutions(rows) => self.rows.lend_to(rows),
            results => *results = self.shape(program, report.time),
        }
    }

    fn shape(&mut self, program: &Program, time: Time) -> Results {
        match (&program.form, &self.template) {
            (Form::Select { .. }, _) => Results::Solutions(self.rows.give()),
            (Form::Ask, _) => {
                Results::Boolean(self.rows.read(|rows| rows.cell(0, 0).into_value().truth()))
            }
            (Form::Construct { .. }, None) => Results::Triples(self.rows.give()),
            (Form::Construct { .. }, Some(template)) => {
                self.reports = (time, if self.reports.0 == time { self.reports.1 + 1 } else { 0 });
                let series = digest((self.reports, &program.plan));
                Results::Triples(self.rows.read(|rows| triples_of(template, rows, series)))
            }
        }
    }

    pub fn memory(&self) -> usize {
        let held = match &self.holding {
            Holding::Net(net) => net.bag.memory() + net.taken.as_ref().map_or(0, Bag::memory),
            Holding::Arrivals { .. } | Holding::Whole(_) => 0,
        };
        held + self.rows.memory()
    }
}

/// Gives `shown` results the columns that they were sorted by. A result that is still `present`
/// takes them from there, so that it counts as unchanged.
fn with_hidden_columns(shown: Changes, present: &Changes) -> Changes {
    let (width, full) = (shown.rows.width(), present.rows.width());
    if width == full {
        return shown;
    }
    let (mut shown, mut kinds) = (shown.consolidated(), RowSet::new(width));
    kinds.intern(&shown.rows);
    let mut all = Changes::new(full);
    for (row, kind) in kinds.find(&present.rows.project(0..width)).into_iter().enumerate() {
        if let Some(left) = shown.counts.get_mut(kind as usize) {
            let kept = present.counts[row].clamp(0, (*left).max(0));
            *left -= kept;
            all.push(present.rows.cells(row), kept);
        }
    }
    for (cells, count) in shown.iter() {
        all.push(cells.into_iter().chain(std::iter::repeat(Value::Null)).take(full), count);
    }
    all.consolidated()
}
