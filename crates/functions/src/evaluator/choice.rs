//! The functions that choose among their arguments. Each argument is evaluated only on the rows that
//! those before it have left open.

use super::node::{Evaluated, FEW_ARGUMENTS, Prepared, RowsAtHand};
use eywa_data::{Cells, NO_ROW, Value, Vector};
use std::sync::Arc;

/// Those of `0..len` that pass the test. It has no branch, since one could not be predicted.
#[inline(always)]
fn places(len: usize, passes: impl Iterator<Item = bool>) -> Vec<u32> {
    let (mut places, mut count) = (vec![0; len], 0);
    for (place, passes) in (0..).zip(passes) {
        places[count] = place;
        count += usize::from(passes);
    }
    places.truncate(count);
    places
}

/// The places at which a vector of booleans has the `wanted` one.
pub(super) fn places_where(truths: &Vector, wanted: bool) -> Vec<u32> {
    match (truths.cells(), truths.nulls()) {
        (Cells::Bool(list), []) => places(list.len(), list.iter().map(|truth| *truth == wanted)),
        (Cells::Bool(list), nulls) => places(
            list.len(),
            list.iter().zip(nulls).map(|(truth, null)| (*truth == wanted) & !null),
        ),
        _ => Vec::new(),
    }
}

/// Calls `eval` with only these `places` of `input`, which ascend.
fn at(
    input: &RowsAtHand<'_>,
    places: &[u32],
    eval: impl FnOnce(&RowsAtHand<'_>) -> Evaluated,
) -> Evaluated {
    match input.selection {
        _ if places.len() == input.len() => eval(input),
        None => eval(&RowsAtHand { selection: Some(places), ..*input }),
        Some(rows) => {
            let rows: Vec<_> = places.iter().map(|place| rows[*place as usize]).collect();
            eval(&RowsAtHand { selection: Some(&rows), ..*input })
        }
    }
}

/// `||` where `decisive` is true, `&&` where it is false: one decisive argument outweighs errors.
pub(super) fn connective(
    decisive: bool,
    arguments: &mut [Prepared],
    input: &RowsAtHand<'_>,
) -> Evaluated {
    let mut open: Vec<u32> = (0..input.len() as u32).collect();
    let mut has_error = Vec::new();
    for argument in arguments {
        if open.is_empty() {
            break;
        }
        let truths = at(input, &open, |input| argument.truths(input))?;
        let still_open = if truths.has_nulls() {
            has_error.resize(input.len(), false);
            for (index, place) in open.iter().enumerate() {
                has_error[*place as usize] |= truths.is_null(index);
            }
            places(open.len(), truths.iter().map(|truth| *truth != Value::Bool(decisive)))
        } else {
            places_where(&truths, !decisive)
        };
        open = still_open.iter().map(|index| open[*index as usize]).collect();
    }
    let mut results = vec![decisive; input.len()];
    open.iter().for_each(|place| results[*place as usize] = !decisive);
    has_error.iter_mut().zip(&results).for_each(|(error, result)| *error &= *result != decisive);
    Ok(Vector::new(Cells::Bool(results), has_error).into())
}

/// A column that is put together of parts, each for some of its places.
struct Patchwork {
    parts: Vector,
    /// The cell of `parts` for each place.
    picks: Vec<u32>,
}

impl Patchwork {
    fn new(len: usize) -> Self {
        Self { parts: Vector::default(), picks: vec![NO_ROW; len] }
    }

    /// `part` has a cell for each of the `places`, or one for all.
    fn set(&mut self, places: &[u32], part: &Vector) {
        let (start, stride) = (self.parts.len() as u32, u32::from(part.len() > 1));
        for (index, place) in (0..).zip(places) {
            self.picks[*place as usize] = start + index * stride;
        }
        self.parts.append(part);
    }

    fn finish(self) -> Arc<Vector> {
        self.parts.take(&self.picks).into()
    }
}

/// `IF`.
pub(super) fn branch(
    test: &mut Prepared,
    branches: [&mut Prepared; 2],
    input: &RowsAtHand<'_>,
) -> Evaluated {
    let (truths, mut result) = (test.truths(input)?, Patchwork::new(input.len()));
    for (branch, truth) in branches.into_iter().zip([true, false]) {
        let places = places_where(&truths, truth);
        if places.len() == input.len() {
            return branch.eval_all(input);
        }
        if !places.is_empty() {
            result.set(&places, &*at(input, &places, |input| branch.eval(input))?);
        }
    }
    Ok(result.finish())
}

pub(super) fn coalesce(arguments: &mut [Prepared], input: &RowsAtHand<'_>) -> Evaluated {
    let mut open: Vec<u32> = (0..input.len() as u32).collect();
    let mut result = Patchwork::new(input.len());
    for (number, argument) in arguments.iter_mut().enumerate() {
        let part = at(input, &open, |input| argument.eval_all(input))?;
        let unbound = match part.has_nulls() {
            true => places(open.len(), (0..open.len()).map(|index| part.is_null(index))),
            false if open.len() == input.len() => return Ok(part),
            false => Vec::new(),
        };
        if number >= FEW_ARGUMENTS {
            input.budget.spend(open.len() * size_of::<Value>())?;
        }
        result.set(&open, &part);
        open = unbound.iter().map(|index| open[*index as usize]).collect();
        if open.is_empty() {
            break;
        }
    }
    Ok(result.finish())
}
