//! The transitive closure of a changing set of edges, for the paths `p+` and `p*`.
//!
//! When an edge comes or goes, only the nodes that can reach its start are searched from again.

use super::{ENOUGH, Operator, Overflow, Slice, Stepped};
use crate::bag::Bag;
use crate::updates::{Instant, Updates};
use eywa_model::Value;
use foldhash::{HashMap, HashSet};

type Neighbours = HashMap<Value, HashSet<Value>>;

pub(crate) struct Closure {
    start: Option<Value>,
    edges: Bag,
    forward: Neighbours,
    backward: Neighbours,
    reached: Neighbours,
    pairs: usize,
}

impl Closure {
    pub fn new(start: Option<Value>) -> Self {
        let [forward, backward, reached] = Default::default();
        Self { start, edges: Bag::new(2), forward, backward, reached, pairs: 0 }
    }

    /// Brings the pairs up to date, after the edges from the `changed` nodes have.
    fn search_again(
        &mut self,
        changed: HashSet<Value>,
        at: Instant,
        slice: &Slice<'_>,
        out: &mut Updates,
    ) -> Result<(), Overflow> {
        let earlier = out.len();
        // A path that was cut has a first cut edge, and the part before that is still there.
        let mut affected = search(&self.backward, changed.iter());
        affected.extend(changed);
        affected.retain(|node| self.start.as_ref().is_none_or(|start| start == node));
        for from in affected {
            let before = self.reached.remove(&from).unwrap_or_default();
            let after = search(&self.forward, [&from].into_iter());
            before.difference(&after).for_each(|to| out.push([from.clone(), to.clone()], -1, at));
            after.difference(&before).for_each(|to| out.push([from.clone(), to.clone()], 1, at));
            slice.check(out.len() - earlier, 6)?;
            self.pairs = self.pairs + after.len() - before.len();
            if !after.is_empty() {
                self.reached.insert(from, after);
            }
        }
        Ok(())
    }
}

impl Operator for Closure {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let (input, mut out) = (inputs[0], Updates::new(2));
        let numbers = self.edges.number(&input.rows);
        for (at, rows) in input.instants() {
            if out.len() >= ENOUGH {
                slice.until = at;
                break;
            }
            let mut changed = HashSet::default();
            for row in rows {
                let before = self.edges.add(numbers[row], input.counts[row]);
                let is_present = self.edges.count(numbers[row]) > 0;
                if is_present != (before > 0)
                    && let [from, to] = &*input.rows.row(row)
                {
                    link(&mut self.forward, from, to, is_present);
                    link(&mut self.backward, to, from, is_present);
                    changed.insert(from.clone());
                }
            }
            self.search_again(changed, at, slice, &mut out)?;
        }
        self.edges.release(&numbers);
        Ok(out)
    }

    fn memory(&self) -> usize {
        self.edges.memory() + (4 * self.edges.len() + self.pairs) * size_of::<Value>()
    }
}

fn link(neighbours: &mut Neighbours, from: &Value, to: &Value, present: bool) {
    let targets = neighbours.entry(from.clone()).or_default();
    if present {
        targets.insert(to.clone());
    } else if targets.remove(to) && targets.is_empty() {
        neighbours.remove(from);
    }
}

/// The nodes that one or more edges lead to from `starts`.
fn search<'a>(
    neighbours: &'a Neighbours,
    starts: impl Iterator<Item = &'a Value>,
) -> HashSet<Value> {
    let (mut found, mut pending) = (HashSet::default(), starts.collect::<Vec<_>>());
    while let Some(node) = pending.pop() {
        let next = neighbours.get(node).into_iter().flatten();
        pending.extend(next.filter(|next| found.insert((*next).clone())));
    }
    found
}
