//! Gathers the changes of a query's plan between two of its instants, and makes results of them.

use super::QueryTerms;
use super::net_changes::NetChanges;
use super::next_report::NextReport;
use crate::operator::{Overflow, digest, triples_of};
use crate::order::RowOrder;
use crate::physical::Lowered;
use crate::updates::Updates;
use eywa_model::{
    Changes, Columns, Form, Program, Report, Results, RowSet, Shows, TemplateTerm, Time,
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
    Arrivals { keep_order: bool },
    /// The last result of a batch plan. It has the sort keys of the changes in hand.
    Whole(Columns),
    /// All rows for `Shows::All`, and otherwise their net changes since the last report.
    Net(Box<NetChanges>),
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
                let keeps_results = terms.keeps_results && shows_removals;
                Holding::Net(
                    NetChanges::new(width, program.shows == Shows::All, keeps_results).into(),
                )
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

    /// See [`NetChanges::results`].
    pub fn results(&self, has_caught_up: bool) -> Option<Changes> {
        if let Holding::Net(net) = &self.holding { net.results(has_caught_up) } else { None }
    }

    /// The `earlier` results begin with the columns that are shown.
    pub fn follow_on(&mut self, earlier: Changes) {
        if let Holding::Net(net) = &mut self.holding {
            net.follow_on(earlier, self.rows.width);
        }
    }

    /// See [`NetChanges::catch_up`].
    #[inline]
    pub fn catch_up(&mut self) {
        if let Holding::Net(net) = &mut self.holding
            && net.follows_on()
        {
            self.rows.let_go();
            net.catch_up();
        }
    }

    /// Whether a report now would have no results.
    #[inline]
    pub fn is_empty(&self) -> bool {
        if let Holding::Net(net) = &self.holding { net.is_empty() } else { self.rows.is_empty() }
    }

    /// Whether it is empty, and will stay so until its plan changes.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.is_empty() && !matches!(&self.holding, Holding::Net(net) if net.follows_on())
    }

    /// Gets ready to [`add`](Self::add) these changes. Follow with [`end`](Self::end).
    pub fn begin(&mut self, changes: &Updates) {
        match &mut self.holding {
            Holding::Whole(keys) if !changes.is_empty() => *keys = self.order.keys(&changes.rows),
            Holding::Net(net) if !changes.is_empty() => net.begin(changes),
            _ => {}
        }
    }

    pub fn end(&mut self) {
        self.rows.let_go();
        match &mut self.holding {
            Holding::Whole(keys) => *keys = Columns::default(),
            Holding::Net(net) => net.end(),
            Holding::Arrivals { .. } => {}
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
            Holding::Arrivals { .. } | Holding::Net(_) if rows.is_empty() => {}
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
                if net.ends_bypass(&rows) {
                    self.rows.let_go();
                }
                net.add(changes, rows);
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
        if let Holding::Net(net) = &mut self.holding {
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
        let (table, count) = (net.rows(), |number: u32| net.count(number).saturating_mul(sign));
        self.numbers.clear();
        self.numbers.extend(net.listed().iter().filter(|number| count(**number) > 0));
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
        let all = kinds.intern(&identities.take(net.listed()));
        let mut left = vec![0i64; kinds.len()];
        for (kind, row) in all.into_iter().zip(net.listed()) {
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
            Holding::Net(net) => net.memory(),
            Holding::Arrivals { .. } | Holding::Whole(_) => 0,
        };
        held + self.rows.memory()
    }
}
