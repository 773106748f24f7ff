//! Aggregates that give the best row by some rank. How much they must keep depends on how rows go.

use super::ordered::MostlyInOrder;
use super::ranks::Rank;
use super::{Accumulator, Accumulators, Goes, lift};
use eywa_data::Value;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

pub(super) fn accumulators<R: Rank>(goes: Goes) -> Box<dyn Accumulators> {
    match goes {
        Goes::Never => lift(Best::<R>(None), R::ARITY),
        Goes::InOrder => lift(MonotonicQueue::<R>::default(), R::ARITY),
        Goes::AnyOrder => lift(MostlyInOrder::<R>::default(), R::ARITY),
    }
}

#[inline(always)]
pub(super) fn is_skipped<R: Rank>(arguments: &[&Value]) -> bool {
    R::SKIPS_UNBOUND && !arguments.iter().all(|argument| argument.is_bound())
}

/// The best row so far, where none ever goes.
#[derive(Clone)]
struct Best<R>(Option<R>);

impl<R: Rank> Accumulator for Best<R> {
    const TAKES_PAIRS: bool = R::ARITY == 2;

    #[inline(always)]
    fn update(&mut self, arguments: &[&Value], _: i64) {
        let is_better = self.0.as_ref().is_none_or(|best| best.versus(arguments).is_gt());
        if is_better && !is_skipped::<R>(arguments) {
            self.0 = Some(R::of(arguments));
        }
    }

    /// [`Goes::Never`] promises that this is not called.
    fn retract(&mut self, _: &[&Value], _: i64) {}

    #[inline]
    fn finish(&self) -> Value {
        self.0.as_ref().map(|best| best.value().clone()).into()
    }

    #[inline(always)]
    fn memory(&self) -> usize {
        self.0.as_ref().map_or(0, R::heap_memory)
    }
}

/// A monotonic queue, where the oldest row goes first. A row that a later one beats can never be the
/// best again, so it is dropped at once. The rows that remain get worse from front to back.
#[derive(Clone)]
pub(super) struct MonotonicQueue<R> {
    /// Each with how many rows have its rank.
    rows: VecDeque<(R, i64)>,
    /// The bytes of their text.
    text: usize,
}

impl<R> Default for MonotonicQueue<R> {
    fn default() -> Self {
        Self { rows: VecDeque::new(), text: 0 }
    }
}

impl<R: Rank> Accumulator for MonotonicQueue<R> {
    #[inline]
    fn update(&mut self, arguments: &[&Value], count: i64) {
        if is_skipped::<R>(arguments) {
            return;
        }
        while let Some((last, copies)) = self.rows.back_mut() {
            match last.versus(arguments) {
                std::cmp::Ordering::Less => break,
                std::cmp::Ordering::Equal => return *copies = copies.saturating_add(count),
                std::cmp::Ordering::Greater => self.text -= last.heap_memory(),
            }
            self.rows.pop_back();
        }
        let rank = R::of(arguments);
        self.text += rank.heap_memory();
        self.rows.push_back((rank, count));
    }

    /// If the oldest row was dropped, the front is better than it, so nothing is taken by mistake.
    #[inline]
    fn retract(&mut self, arguments: &[&Value], count: i64) {
        if let Some((best, copies)) = self.rows.front_mut()
            && best.versus(arguments).is_eq()
        {
            *copies = copies.saturating_sub(count);
            if *copies <= 0 {
                self.text -= best.heap_memory();
                self.rows.pop_front();
            }
        }
    }

    #[inline]
    fn finish(&self) -> Value {
        self.rows.front().map(|(best, _)| best.value().clone()).into()
    }

    #[inline]
    fn memory(&self) -> usize {
        self.rows.capacity() * size_of::<(R, i64)>() + self.text
    }
}

/// Every rank with its count, where any row may go.
#[derive(Clone)]
pub(super) struct RankCounts<R> {
    pub rows: BTreeMap<R, i64>,
    /// The bytes of their text.
    text: usize,
}

impl<R> Default for RankCounts<R> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), text: 0 }
    }
}

impl<R: Rank> RankCounts<R> {
    pub fn add(&mut self, rank: R, count: i64) {
        match self.rows.entry(rank) {
            Entry::Vacant(entry) => {
                self.text += entry.key().heap_memory();
                entry.insert(count);
            }
            Entry::Occupied(mut entry) => match entry.get().saturating_add(count) {
                0 => self.text -= entry.remove_entry().0.heap_memory(),
                copies => *entry.get_mut() = copies,
            },
        }
    }
}

impl<R: Rank> Accumulator for RankCounts<R> {
    fn update(&mut self, arguments: &[&Value], count: i64) {
        if !is_skipped::<R>(arguments) {
            self.add(R::of(arguments), count);
        }
    }

    fn retract(&mut self, arguments: &[&Value], count: i64) {
        self.update(arguments, count.wrapping_neg());
    }

    fn finish(&self) -> Value {
        self.rows.first_key_value().map(|(best, _)| best.value().clone()).into()
    }

    fn memory(&self) -> usize {
        self.rows.len() * size_of::<(R, i64)>() + self.text
    }
}
