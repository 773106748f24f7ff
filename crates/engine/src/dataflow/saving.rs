//! Saves and restores what a dataflow could not work out again from its streams' last rows.
//!
//! Most nodes save nothing: a time window is filled by a replay, and an operator by its inputs.

use super::{Dataflow, FlowNode, NodeState};
use crate::window::Saved;
use eywa_model::{Plan, Time};

/// Gives a leaf a name that is the same in every process.
pub type LeafNamer<'a> = dyn Fn(&Plan) -> u64 + 'a;

/// The name under which the time of the last instant is saved.
const NOW: u64 = 0;

impl Dataflow {
    /// Whether this leaf is filled from a checkpoint. Ask before it has rows, when that is cheap.
    pub fn saves(&self, leaf: &Plan) -> bool {
        self.leaves.get(leaf).into_iter().flatten().any(|id| self.nodes[*id].save().is_some())
    }

    /// Each node that has a memory of its own, under its name.
    pub fn save(&self, name: &LeafNamer<'_>) -> Vec<(u64, Saved)> {
        let saved = self.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.save()?)));
        let mut all: Vec<_> = saved.map(|(id, saved)| (self.name(id, name), saved)).collect();
        let now = self.nodes.iter().filter_map(|node| match &node.state {
            NodeState::Operator(operator) => operator.now(),
            _ => None,
        });
        let now = now.max().filter(|_| !all.is_empty()).map(|now| now.0.cast_unsigned());
        all.extend(now.map(|count| (NOW, Saved { count, ..Saved::default() })));
        all
    }

    /// Has the nodes hold what was saved under their names, from the time `at` on at the latest.
    /// Gives that time. Where results have `NOW()` in them, it is the one that they had.
    pub fn restore(&mut self, saved: &[(u64, Saved)], at: Time, name: &LeafNamer<'_>) -> Time {
        let now = saved.iter().find(|(name, _)| *name == NOW);
        let at = now.map_or(at, |(_, now)| at.min(Time(now.count.cast_signed())));
        for id in 0..self.nodes.len() {
            let own = self.nodes[id].save().map(|_| self.name(id, name));
            let Some((_, saved)) = saved.iter().find(|(name, _)| Some(*name) == own) else {
                continue;
            };
            let node = &mut self.nodes[id];
            match &mut node.state {
                NodeState::Operator(operator) => operator.restore(saved, at),
                state => state.window_mut().into_iter().for_each(|own| own.restore(saved, at)),
            }
            node.refresh();
        }
        at
    }

    /// A node is known by what it does and what it reads.
    fn name(&self, id: usize, name: &LeafNamer<'_>) -> u64 {
        let node = &self.nodes[id];
        node.leaf().map(name).unwrap_or_else(|| {
            let inputs: Vec<_> = node.inputs.iter().map(|input| self.name(*input, name)).collect();
            eywa_model::origin(&[&format!("{:?} {inputs:?}", node.physical.kind)])
        })
    }
}

impl FlowNode {
    fn save(&self) -> Option<Saved> {
        match &self.state {
            NodeState::Operator(operator) => operator.save(),
            state => state.window()?.save(),
        }
    }
}
