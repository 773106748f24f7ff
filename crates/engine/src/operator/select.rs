//! FILTER and BIND.

use super::{Operator, Slice, Stepped};
use crate::selector::RowSelector;
use crate::updates::Updates;
use eywa_model::{Expr, Function, Select};
use std::borrow::Cow;

/// Its select may be volatile only in a batch plan, where nothing is ever taken back.
pub(crate) struct SelectOperator {
    selector: RowSelector,
    is_volatile: bool,
    /// Equal rows can get different values at one instant, as from `RAND()`.
    has_chance: bool,
}

impl SelectOperator {
    pub fn new(select: &Select) -> Self {
        let mut has_chance = false;
        for expr in select.expressions() {
            expr.walk(&mut |part| {
                has_chance |= matches!(part, Expr::Call(function, _)
                    if function.is_volatile() && *function != Function::Now);
            });
        }
        Self { selector: RowSelector::new(select), is_volatile: select.is_volatile(), has_chance }
    }

    fn select(&mut self, input: Cow<'_, Updates>) -> Updates {
        let now = if self.is_volatile { input.times() } else { Vec::new() };
        match (self.selector.select(&input.rows, &now), input) {
            ((rows, None), Cow::Owned(input)) => Updates { rows, ..input },
            ((rows, kept), input) => input.with_rows(rows, kept.as_deref()),
        }
    }
}

impl Operator for SelectOperator {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let mut input =
            if slice.removals { Cow::Borrowed(inputs[0]) } else { inputs[0].arrivals() };
        if self.has_chance {
            input = Cow::Owned(one_by_one(&input, slice)?);
        }
        let Some(pieces) = slice.pieces(input.len()) else { return Ok(self.select(input)) };
        let mut out = Updates::default();
        pieces.for_each(|piece| out.append(self.select(input.slice(piece))));
        Ok(out)
    }

    fn needs_removals(&self) -> bool {
        false
    }
}

/// Each copy of a row as a row of its own, so that each draws its own chance.
pub(super) fn one_by_one(input: &Updates, slice: &Slice<'_>) -> Stepped {
    if input.counts.iter().all(|count| *count == 1) {
        return Ok(input.clone());
    }
    let mut rows = Vec::new();
    for (_, range) in input.instants() {
        let copies = |row: usize| usize::try_from(input.counts[row]).unwrap_or(0);
        slice
            .check(range.clone().map(copies).fold(0, usize::saturating_add), input.rows.width())?;
        range.for_each(|row| rows.extend(std::iter::repeat_n(row as u32, copies(row))));
    }
    Ok(Updates { counts: vec![1; rows.len()], ..input.take(&rows) })
}
