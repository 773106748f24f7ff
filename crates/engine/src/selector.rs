//! Filters rows, and computes new columns from those that pass.

use eywa_model::{Cells, Columns, Evaluator, Expr, Filter, Select, Time, Vector};

/// Computes one column for each of some expressions.
pub(crate) struct Projector {
    evaluators: Vec<Evaluator>,
    /// The columns that they read, in ascending order.
    reads: Vec<usize>,
}

/// Runs a [`Select`].
pub struct RowSelector {
    filter: Option<Filter>,
    projection: Projector,
}

impl Projector {
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a Expr> + Clone) -> Self {
        let mut reads: Vec<_> = columns.clone().into_iter().flat_map(Expr::columns).collect();
        reads.sort_unstable();
        reads.dedup();
        Self { evaluators: columns.into_iter().map(Evaluator::new).collect(), reads }
    }

    pub fn width(&self) -> usize {
        self.evaluators.len()
    }

    pub fn apply(&mut self, rows: &Columns) -> Columns {
        self.apply_at(rows, &[])
    }

    /// `now` has `NOW()` for each row.
    pub fn apply_at(&mut self, rows: &Columns, now: &[Time]) -> Columns {
        Columns::from_vectors(
            rows.len(),
            self.evaluators.iter_mut().map(|column| column.eval(rows, now)),
        )
    }

    /// The columns of some of the rows, or with `None` of all.
    pub fn apply_to(&mut self, rows: &Columns, kept: Option<&[u32]>, now: &[Time]) -> Columns {
        let Some(kept) = kept else { return self.apply_at(rows, now) };
        let now: Vec<_> = kept.iter().map_while(|row| now.get(*row as usize).copied()).collect();
        self.apply_at(&take_columns(rows, kept, &self.reads), &now)
    }
}

/// The `kept` rows, with values only in the columns that are read.
pub(crate) fn take_columns(rows: &Columns, kept: &[u32], reads: &[usize]) -> Columns {
    let blank = std::sync::Arc::new(Vector::from(Cells::Null(kept.len())));
    let take =
        |(column, vector): (usize, &std::sync::Arc<Vector>)| match reads.binary_search(&column) {
            Ok(_) => vector.take(kept).into(),
            Err(_) => blank.clone(),
        };
    Columns::from_vectors(kept.len(), rows.vectors().iter().enumerate().map(take))
}

impl RowSelector {
    pub fn new(select: &Select) -> Self {
        let filter = (!select.filter.is_empty()).then(|| Filter::new(&select.filter));
        Self { filter, projection: Projector::new(&select.columns) }
    }

    pub fn apply(&mut self, rows: &Columns) -> Columns {
        self.select(rows, &[]).0
    }

    /// The new columns, and which rows they are of unless that is all.
    pub(crate) fn select(&mut self, rows: &Columns, now: &[Time]) -> (Columns, Option<Vec<u32>>) {
        let kept = self.passing(rows, now);
        (self.projection.apply_to(rows, kept.as_deref(), now), kept)
    }

    pub(crate) fn passing(&mut self, rows: &Columns, now: &[Time]) -> Option<Vec<u32>> {
        self.filter.as_mut()?.passing(rows, now)
    }

    pub(crate) fn projection(&mut self) -> &mut Projector {
        &mut self.projection
    }
}
