//! Operators that only mark instants, which tell a query when to report.

use super::{Operator, Slice, Stepped};
use crate::updates::{Instant, Updates};

/// Marks each instant at which one of its inputs changes.
pub(crate) struct Beats;

/// Marks the instants at which rows come.
pub(crate) struct ArrivalInstants;

impl Operator for ArrivalInstants {
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        let changes = inputs[0].at.iter().zip(&inputs[0].counts);
        let mut marks: Vec<_> =
            changes.filter(|(_, count)| **count > 0).map(|(at, _)| *at).collect();
        marks.dedup();
        Ok(Updates::marking(marks))
    }

    fn needs_removals(&self) -> bool {
        false
    }
}

impl Operator for Beats {
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        Ok(Updates::marking(instants_of(inputs)))
    }
}

/// The instants at which any of them changes, in order.
pub(super) fn instants_of(inputs: &[&Updates]) -> Vec<Instant> {
    inputs.iter().fold(Vec::new(), |all, input| merged(&all, &input.at))
}

/// The instants of two ascending lists, each once.
fn merged(a: &[Instant], b: &[Instant]) -> Vec<Instant> {
    let (mut all, mut in_a, mut in_b) = (Vec::with_capacity(a.len() + b.len()), 0, 0);
    while let (Some(own), Some(other)) = (a.get(in_a), b.get(in_b)) {
        let at = *own.min(other);
        all.push(at);
        (in_a, in_b) = (in_a + usize::from(*own == at), in_b + usize::from(*other == at));
    }
    all.extend(&a[in_a..]);
    all.extend(&b[in_b..]);
    all.dedup();
    all
}
