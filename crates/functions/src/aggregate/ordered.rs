//! MIN, MAX and their like, where any row may go.
//!
//! Mostly the oldest goes all the same, as in a window with no late rows. A group then needs only a
//! monotonic queue. It also keeps its rows as they came, to see that this holds, and to go over to a
//! tree when it does not.

use super::Accumulator;
use super::extreme::{MonotonicQueue, RankCounts, is_skipped};
use super::ranks::Rank;
use eywa_data::Value;
use std::collections::VecDeque;

#[derive(Clone)]
pub(super) enum MostlyInOrder<R> {
    InOrder {
        best: MonotonicQueue<R>,
        /// From the oldest on, each with how many neighbours have its rank.
        all: VecDeque<(R, i64)>,
        /// The bytes of their text.
        text: usize,
    },
    /// It stays so until the group is empty.
    Tree(RankCounts<R>),
}

impl<R> Default for MostlyInOrder<R> {
    fn default() -> Self {
        Self::InOrder { best: MonotonicQueue::default(), all: VecDeque::new(), text: 0 }
    }
}

impl<R: Rank> Accumulator for MostlyInOrder<R> {
    #[inline]
    fn update(&mut self, arguments: &[&Value], count: i64) {
        match self {
            _ if is_skipped::<R>(arguments) => {}
            Self::Tree(tree) => tree.update(arguments, count),
            Self::InOrder { best, all, text } => {
                best.update(arguments, count);
                match all.back_mut().filter(|(newest, _)| newest.versus(arguments).is_eq()) {
                    Some((_, copies)) => *copies = copies.saturating_add(count),
                    None => {
                        let rank = R::of(arguments);
                        *text += rank.heap_memory();
                        all.push_back((rank, count));
                    }
                }
            }
        }
    }

    #[inline]
    fn retract(&mut self, arguments: &[&Value], count: i64) {
        if is_skipped::<R>(arguments) {
            return;
        }
        if let Self::InOrder { best, all, text } = self {
            if let Some((oldest, copies)) = all.front_mut()
                && oldest.versus(arguments).is_eq()
                && *copies >= count
            {
                best.retract(arguments, count);
                *copies -= count;
                if *copies == 0 {
                    *text -= oldest.heap_memory();
                    all.pop_front();
                }
                return;
            }
            let mut tree = RankCounts::default();
            all.drain(..).for_each(|(rank, copies)| tree.add(rank, copies));
            *self = Self::Tree(tree);
        }
        if let Self::Tree(tree) = self {
            tree.retract(arguments, count);
            if tree.rows.is_empty() {
                *self = Self::default();
            }
        }
    }

    #[inline]
    fn finish(&self) -> Value {
        match self {
            Self::InOrder { best, .. } => best.finish(),
            Self::Tree(tree) => tree.finish(),
        }
    }

    #[inline]
    fn memory(&self) -> usize {
        match self {
            Self::InOrder { best, all, text } => {
                best.memory() + all.len() * size_of::<(R, i64)>() + text
            }
            Self::Tree(tree) => tree.memory(),
        }
    }
}
