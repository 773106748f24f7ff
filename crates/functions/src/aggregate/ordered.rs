//! MIN, MAX and their like, where any row may go.
//!
//! Most groups have few different values, or get them in order, as with times. A sorted list then
//! serves, and only the others need a tree.

use super::extreme::RankCounts;
use super::ranks::Rank;
use super::{Accumulator, first};
use eywa_data::Value;
use std::collections::VecDeque;

/// A group goes over to a tree once a change would move more entries of its list than this.
const MOST_MOVED: usize = 32;

/// Every rank with its count. They are all in the list, or all in the tree.
#[derive(Clone)]
pub(super) struct OrderedRanks<R> {
    list: VecDeque<(R, i64)>,
    /// The bytes of the list's text.
    text: usize,
    tree: Option<Box<RankCounts<R>>>,
}

impl<R> Default for OrderedRanks<R> {
    fn default() -> Self {
        Self { list: VecDeque::new(), text: 0, tree: None }
    }
}

impl<R: Rank> OrderedRanks<R> {
    /// Where the list has this rank, or else where it belongs.
    #[inline]
    fn search(&self, arguments: &[&Value]) -> Result<usize, usize> {
        let (Some((best, _)), Some((worst, _))) = (self.list.front(), self.list.back()) else {
            return Err(0);
        };
        if best.versus(arguments).is_gt() {
            Err(0)
        } else if worst.versus(arguments).is_eq() {
            Ok(self.list.len() - 1)
        } else {
            self.list.binary_search_by(|(rank, _)| rank.versus(arguments))
        }
    }
}

impl<R: Rank> Accumulator for OrderedRanks<R> {
    #[inline]
    fn update(&mut self, arguments: &[&Value], count: i64) {
        if let Some(tree) = &mut self.tree {
            tree.update(arguments, count);
            self.tree.take_if(|tree| tree.rows.is_empty());
            return;
        } else if R::SKIPS_UNBOUND && !first(arguments).is_bound() {
            return;
        }
        match self.search(arguments) {
            Ok(at) if self.list[at].1.saturating_add(count) != 0 => {
                self.list[at].1 = self.list[at].1.saturating_add(count);
            }
            Ok(at) | Err(at) if at.min(self.list.len() - at) > MOST_MOVED => {
                let (rows, text) = (std::mem::take(&mut self.list), std::mem::take(&mut self.text));
                let tree = RankCounts { rows: rows.into_iter().collect(), text };
                self.tree.insert(tree.into()).update(arguments, count);
            }
            Ok(at) => self.text -= self.list.remove(at).map_or(0, |(rank, _)| rank.heap_memory()),
            Err(at) => {
                let rank = R::of(arguments);
                self.text += rank.heap_memory();
                self.list.insert(at, (rank, count));
            }
        }
    }

    #[inline]
    fn retract(&mut self, arguments: &[&Value], count: i64) {
        self.update(arguments, count.wrapping_neg());
    }

    #[inline]
    fn finish(&self) -> Value {
        match &self.tree {
            Some(tree) => tree.finish(),
            None => self.list.front().map(|(best, _)| best.value().clone()).into(),
        }
    }

    #[inline]
    fn memory(&self) -> usize {
        let list = self.list.len() * size_of::<(R, i64)>() + self.text;
        self.tree.as_ref().map_or(list, |tree| tree.memory())
    }
}
