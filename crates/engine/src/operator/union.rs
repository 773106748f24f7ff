//! UNION, and the instants of several inputs together.

use super::{Operator, Slice, Stepped};
use crate::updates::{Instant, Updates};

pub(crate) struct Union;

/// Marks each instant at which one of its inputs changes.
pub(crate) struct Beats;

impl Operator for Union {
    /// Within an instant, the rows with which each input begins by taking them back stay first. A
    /// join above relies on that, so as not to pair a row that goes with one that comes.
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        let (mut all, mut places) = (Updates::default(), Vec::new());
        for input in inputs {
            for (at, rows) in input.instants() {
                let mut has_come = false;
                for row in rows {
                    has_come |= input.counts[row] > 0;
                    places.push((at, has_come));
                }
            }
            all.append((*input).clone());
        }
        if places.is_sorted() {
            return Ok(all);
        }
        let mut order: Vec<_> = (0..all.len() as u32).collect();
        order.sort_by_key(|row| places[*row as usize]);
        Ok(all.take(&order))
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
fn merged<'a>(mut a: &'a [Instant], mut b: &'a [Instant]) -> Vec<Instant> {
    let mut all = Vec::new();
    while let Some(&at) = a.first().into_iter().chain(b.first()).min() {
        all.push(at);
        for list in [&mut a, &mut b] {
            while let [first, rest @ ..] = *list
                && *first == at
            {
                *list = rest;
            }
        }
    }
    all
}
