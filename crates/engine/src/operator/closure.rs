//! The transitive closure of a changing set of edges, for the paths `p+` and `p*`.
//!
//! When an edge comes or goes, only the nodes that can reach its start are searched from again.

use super::{Overflow, Step};
use crate::row_map::Bag;
use eywa_model::{Changes, Value};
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

    pub fn step(&mut self, input: &Changes, step: Step, out: &mut Changes) -> Result<(), Overflow> {
        let mut changed = HashSet::default();
        for (edge, count) in input.iter() {
            let before = self.edges.add(edge, count);
            let present = before.saturating_add(count) > 0;
            if let [from, to] = edge
                && present != (before > 0)
            {
                link(&mut self.forward, from, to, present);
                link(&mut self.backward, to, from, present);
                changed.insert(from.clone());
            }
        }
        // A path that was cut has a first cut edge, and the part before that is still there.
        let mut affected = search(&self.backward, changed.iter());
        affected.extend(changed);
        affected.retain(|node| self.start.as_ref().is_none_or(|start| start == node));
        for from in affected {
            let before = self.reached.remove(&from).unwrap_or_default();
            let after = search(&self.forward, [&from].into_iter());
            before.difference(&after).for_each(|to| out.push([from.clone(), to.clone()], -1));
            after.difference(&before).for_each(|to| out.push([from.clone(), to.clone()], 1));
            step.check(out)?;
            self.pairs = self.pairs + after.len() - before.len();
            if !after.is_empty() {
                self.reached.insert(from, after);
            }
        }
        Ok(())
    }

    pub fn memory(&self) -> usize {
        3 * self.edges.memory() + self.pairs * size_of::<Value>()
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
