//! Gathers the changes of a query's plan between two of its instants, and makes results of them.

use super::Terms;
use crate::operator::{Overflow, compare_rows};
use crate::row_map::Bag;
use eywa_model::{Changes, Form, Program, Results, Rows, Shows, TemplateTerm, Time, Value};
use std::hash::BuildHasher;

pub(super) struct Gathered {
    /// All rows for `Shows::All`, else their net changes. For `by_triples`, those of the triples.
    bag: Bag,
    /// Where removals play no part, in place of the bag.
    arrivals: Rows,
    /// For `by_triples`: how many solutions give each triple.
    triples: Option<Bag>,
    /// The sum of the changes that have been taken. See [`Terms::keeps_results`].
    taken: Option<Bag>,
    /// What an earlier run has reported, until this one's first report.
    earlier: Option<Changes>,
    /// Tells apart the blank nodes of the reports at one time.
    reports: (Time, u64),
    limit: usize,
}

impl Gathered {
    pub fn new(program: &Program, terms: &Terms) -> Self {
        let by_triples = matches!(program.form, Form::Construct { by_triples: true, .. });
        let width = if by_triples { 3 } else { program.plan.width() };
        // Only these have no hidden columns, which another plan might spell differently.
        let shows_removals = matches!(program.shows, Shows::Removed | Shows::AddedAndRemoved);
        Self {
            bag: Bag::new(width),
            taken: (terms.keeps_results && shows_removals).then(|| Bag::new(width)),
            earlier: None,
            arrivals: Rows::new(program.plan.width()),
            triples: by_triples.then(|| Bag::new(3)),
            reports: Default::default(),
            limit: terms.memory_limit,
        }
    }

    /// What has been reported, in sum.
    pub fn results(&self) -> Option<Changes> {
        self.earlier.clone().or_else(|| self.taken.as_ref().map(Bag::to_changes))
    }

    pub fn follow_on(&mut self, earlier: Changes) {
        let fits = |taken: &Bag| taken.width() == earlier.rows.width();
        self.earlier = self.taken.as_ref().is_some_and(fits).then_some(earlier);
    }

    /// Ends a replay: what it has taken in silence becomes a change from what was really reported.
    #[inline]
    pub fn catch_up(&mut self) {
        if let Some((earlier, taken)) = self.earlier.take().zip(self.taken.as_mut()) {
            self.bag.add_all(&taken.to_changes(), 1);
            self.bag.add_all(&earlier, -1);
            taken.clear();
            taken.add_all(&earlier, 1);
        }
    }

    /// Whether a report now would have no results.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bag.is_empty() && self.arrivals.is_empty()
    }

    #[inline]
    pub fn add(&mut self, program: &Program, changes: &Changes) -> Result<(), Overflow> {
        match (&mut self.triples, &program.form) {
            (Some(triples), Form::Construct { template, .. }) => {
                for (row, count) in changes.iter() {
                    // A solution keeps its blank nodes for as long as it lasts.
                    for triple in instantiate(template, row, digest(&row[..program.identity]), 0) {
                        let before = triples.add(&triple, count);
                        if (before > 0) != (before.saturating_add(count) > 0) {
                            self.bag.add(&triple, count.signum());
                        }
                    }
                }
            }
            _ if program.shows.ignores_removals() => {
                for (row, count) in changes.iter() {
                    repeat(row, count, self.limit, &mut self.arrivals)?;
                }
            }
            _ => self.bag.add_all(changes, 1),
        }
        Ok(())
    }

    /// The results of the instant at `time`, and those that went, if the program shows both.
    #[inline]
    pub fn take(
        &mut self,
        program: &Program,
        time: Time,
    ) -> Result<(Results, Option<Results>), Overflow> {
        let (rows, removed) = match program.shows {
            Shows::Arrivals | Shows::Events => {
                let none = Rows::new(self.arrivals.width());
                (std::mem::replace(&mut self.arrivals, none), None)
            }
            Shows::All | Shows::Added => (self.rows(program, 1)?, None),
            Shows::Removed => (self.rows(program, -1)?, None),
            Shows::AddedAndRemoved => (self.rows(program, 1)?, Some(self.rows(program, -1)?)),
        };
        if !matches!(program.shows, Shows::All | Shows::Arrivals | Shows::Events) {
            if let Some(taken) = &mut self.taken {
                self.bag.iter().for_each(|(row, count)| _ = taken.add(row, *count));
            }
            self.bag.clear();
        }
        Ok((self.shape(program, rows, time), removed.map(|rows| self.shape(program, rows, time))))
    }

    pub fn forget_arrivals(&mut self) {
        self.arrivals.clear();
    }

    /// Keeps the allocation of results that have been reported.
    #[inline]
    pub fn recycle(&mut self, program: &Program, results: Results) {
        if let (Shows::Arrivals | Shows::Events, Results::Solutions(mut rows)) =
            (program.shows, results)
        {
            rows.clear();
            self.arrivals = rows;
        }
    }

    /// The rows whose counts have this sign, in order, with the columns that are shown.
    fn rows(&self, program: &Program, sign: i64) -> Result<Rows, Overflow> {
        let (shown, order) = match program.form {
            Form::Select { columns } => (columns, &*program.order),
            _ if self.triples.is_some() => (3, &[][..]),
            _ => (program.plan.width(), &*program.order),
        };
        let signed = self.bag.iter().map(|(row, count)| (row, count.saturating_mul(sign)));
        let mut found: Vec<_> = signed.clone().filter(|(_, count)| *count > 0).collect();
        found.sort_unstable_by(|(a, _), (b, _)| compare_rows(order, a, b));
        if program.identity < program.plan.width() && self.triples.is_none() {
            // A row whose sort key alone has changed is neither new nor gone.
            let mut net = Bag::new(program.identity);
            signed.for_each(|(row, count)| _ = net.add(&row[..program.identity], count));
            for (row, count) in &mut found {
                *count = net.add(&row[..program.identity], -*count).clamp(0, *count);
            }
        }
        let mut rows = Rows::with_capacity(shown, found.len());
        for (row, count) in found {
            repeat(&row[..shown], count, self.limit, &mut rows)?;
        }
        Ok(rows)
    }

    #[inline]
    fn shape(&mut self, program: &Program, rows: Rows, time: Time) -> Results {
        match &program.form {
            Form::Select { .. } => Results::Solutions(rows),
            Form::Ask => Results::Boolean(rows.cells().first().and_then(Value::truth)),
            Form::Construct { by_triples: true, .. } => Results::Triples(rows),
            Form::Construct { template, .. } => {
                self.reports = (time, if self.reports.0 == time { self.reports.1 + 1 } else { 0 });
                let series = digest((self.reports, &program.plan));
                let (mut seen, mut triples) = (Bag::new(3), Rows::new(3));
                for (row, number) in rows.iter().zip(0..) {
                    let made = instantiate(template, row, series, number);
                    made.filter(|triple| seen.add(triple, 1) == 0)
                        .for_each(|triple| triples.push(triple));
                }
                Results::Triples(triples)
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.bag.memory()
            + size_of_val(self.arrivals.cells())
            + self.triples.iter().chain(&self.taken).map(Bag::memory).sum::<usize>()
    }
}

#[inline]
fn repeat(row: &[Value], count: i64, limit: usize, rows: &mut Rows) -> Result<(), Overflow> {
    for _ in 0..count {
        rows.push_slice(row);
        if size_of_val(rows.cells()) + rows.len() > limit {
            return Err(Overflow);
        }
    }
    Ok(())
}

fn digest(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// The template's triples for one solution, without those that are not valid RDF.
fn instantiate<'a>(
    template: &'a [[TemplateTerm; 3]],
    row: &'a [Value],
    series: u64,
    position: i64,
) -> impl Iterator<Item = [Value; 3]> + 'a {
    let term = move |term: &TemplateTerm| match term {
        TemplateTerm::Expr(expr) => expr.eval(row, Time::default()),
        TemplateTerm::Fresh(number) => {
            Value::Node { origin: series.wrapping_add(*number), position }
        }
    };
    let triples = template.iter().map(move |terms| terms.each_ref().map(term));
    triples.filter(|[s, p, o]| (s.is_iri() || s.is_blank()) && p.is_iri() && o.is_bound())
}
