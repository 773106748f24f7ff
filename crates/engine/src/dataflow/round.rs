//! Runs the operators of a dataflow through a slice.

use super::leaves::removals_first;
use super::{Dataflow, FlowNode, NodeId, NodeState};
use crate::circuit::Setback;
use crate::interrupt::Interrupt;
use crate::operator::{ENOUGH, Operator, SharedIndex, Slice, Stepped};
use crate::physical::OperatorKind;
use crate::updates::{Instant, Updates};
use eywa_model::Changes;
use std::borrow::Cow;

/// How a round went.
pub(crate) struct Round {
    /// Every node has given all its changes before this.
    pub reached: Instant,
    /// How many changes it made.
    pub work: usize,
    pub has_failure: bool,
}

impl Dataflow {
    /// Runs each operator once, as far as its inputs and the `slice` reach. The slice begins where
    /// the last round has reached.
    pub fn round(&mut self, slice: Slice<'_>) -> Round {
        let mut round = Round { reached: slice.until, work: 0, has_failure: false };
        for id in 0..self.nodes.len() {
            let (earlier, [node, ..]) = self.nodes.split_at_mut(id) else { continue };
            let until = node
                .inputs
                .iter()
                .map(|input| earlier[*input].reached)
                .min()
                .unwrap_or(slice.until);
            // One that is ahead of the slowest waits until its output has been taken.
            let is_full =
                node.reached > slice.from && node.out.len() - node.out.before(slice.from) >= ENOUGH;
            if until > node.reached && !is_full {
                let (from, removals, before) = (node.reached, node.removals, node.out.len());
                let begins_odd = slice.begins_odd && from == slice.from;
                let mut own = Slice { from, until, begins_odd, removals, ..slice };
                let out = node.step(earlier, &mut own);
                match (out, slice.interrupt.is_some_and(Interrupt::take_abort)) {
                    (Ok(out), false) => node.out.append(out),
                    (_, is_aborted) => {
                        let out_of_memory = Setback::OutOfMemory(slice.until.untouched());
                        node.setback =
                            Some(if is_aborted { Setback::Aborted } else { out_of_memory });
                        (round.has_failure, own.until) = (true, until);
                    }
                }
                (node.reached, round.work) = (own.until, round.work + node.out.len() - before);
            }
            round.reached = round.reached.min(node.reached);
            self.free_inputs(id);
        }
        round
    }

    /// Frees a node's large inputs as soon as all their readers have taken them, so that the
    /// millions of rows of one instant are not held at every operator together.
    fn free_inputs(&mut self, id: NodeId) {
        for index in 0..self.nodes[id].inputs.len() {
            let input = self.nodes[id].inputs[index];
            let FlowNode { out, reached, is_root, .. } = &self.nodes[input];
            let has_taken =
                |node: &FlowNode| node.reached >= *reached || !node.inputs.contains(&input);
            if out.len() > 4 * ENOUGH && !is_root && self.nodes[input..].iter().all(has_taken) {
                self.nodes[input].out = Updates::default();
            }
        }
    }

    /// Forgets changes before `frontier`, which all have taken. `ends` says that the slice is over.
    pub fn trim(&mut self, frontier: Instant, ends: bool) {
        for node in self.nodes.iter_mut().filter(|node| !node.out.is_empty()) {
            let taken = node.out.before(frontier);
            if taken == node.out.len() {
                node.out = Updates::default();
            } else if taken > node.out.len() / 2 {
                node.out = node.out.slice(taken..node.out.len()).into_owned();
            }
            if let (NodeState::Index(index), true) = (&mut node.state, ends) {
                index.previous = None;
            }
        }
    }
}

impl FlowNode {
    fn step(&mut self, earlier: &mut [Self], slice: &mut Slice<'_>) -> Stepped {
        let (from, until) = (slice.from, slice.until);
        let has_input =
            |input: &NodeId| earlier[*input].out.before(from) < earlier[*input].out.before(until);
        let is_first = !std::mem::replace(&mut self.has_run, true);
        let is_due =
            is_first || Instant::first(self.timer) < until || self.physical.kind.is_volatile();
        if self.setback.is_some() || !(is_due || self.inputs.iter().any(has_input)) {
            return Ok(Updates::default());
        }
        // A batch plan has no rows from before the change.
        let has_new_index = !is_first
            && self.index(earlier).is_some_and(|index| index.previous.is_some())
            && matches!(self.physical.kind, OperatorKind::Lookup(_));
        let left =
            if has_new_index { Some(contents(earlier, self.inputs[0], *slice)?) } else { None };
        let inputs: Vec<_> = self
            .inputs
            .iter()
            .map(|input| earlier[*input].changes().between(from, until))
            .collect();
        let index = self.index(earlier);
        let out = match (&mut self.state, index.zip(left)) {
            (NodeState::Operator(lookup), Some((index, left))) => {
                look_up_again(&mut **lookup, &inputs[0], left, index, *slice)
            }
            (NodeState::Operator(operator), None) => {
                let mut own = Slice { index: index.map(|index| &index.current), ..*slice };
                let out =
                    operator.step(&inputs.iter().map(Cow::as_ref).collect::<Vec<_>>(), &mut own);
                slice.until = own.until;
                out
            }
            (NodeState::Index(index), _) if !inputs[0].is_empty() => {
                index.change(&inputs[0]);
                Ok(Updates::marking(vec![from]))
            }
            _ => Ok(Updates::default()),
        };
        self.refresh();
        out
    }

    /// The index that it reads, if it is a lookup.
    fn index<'a>(&self, earlier: &'a [Self]) -> Option<&'a SharedIndex> {
        match (&self.physical.kind, &earlier[*self.inputs.get(1)?].state) {
            (OperatorKind::Lookup(_) | OperatorKind::BatchLookup(_), NodeState::Index(index)) => {
                Some(index)
            }
            _ => None,
        }
    }
}

/// What a node's changes add up to, at the end of a slice of one instant. A stateless operator is
/// run on the contents of its inputs.
fn contents(
    nodes: &mut [FlowNode],
    id: NodeId,
    slice: Slice<'_>,
) -> Result<Changes, crate::operator::Overflow> {
    let (earlier, [node, ..]) = nodes.split_at_mut(id) else { return Ok(Changes::default()) };
    let width = node.physical.width;
    let kept = match &node.state {
        NodeState::Window(window) => window.contents(),
        NodeState::Operator(operator) => operator.contents(),
        _ => Some(Changes::new(width)),
    };
    if let Some(kept) = kept {
        return Ok(kept);
    }
    let inputs = node
        .inputs
        .iter()
        .map(|input| Ok(Updates::of(contents(earlier, *input, slice)?, slice.from)));
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let mut slice = Slice { index: node.index(earlier).map(|index| &index.current), ..slice };
    let NodeState::Operator(operator) = &mut node.state else { return Ok(Changes::new(width)) };
    let out = operator.step(&inputs.iter().collect::<Vec<_>>(), &mut slice)?;
    Ok(if out.is_empty() { Changes::new(width) } else { out.changes() })
}

/// A lookup's changes at an instant at which its index changes. The left rows that go are taken
/// back as they were found, those that stay are looked up in both, and new ones in the new index.
fn look_up_again(
    lookup: &mut dyn Operator,
    left: &Updates,
    mut staying: Changes,
    index: &SharedIndex,
    slice: Slice<'_>,
) -> Stepped {
    let (old, new) = (index.previous.as_ref(), Some(&index.current));
    let mut run = |left: &Updates, index| lookup.step(&[left], &mut Slice { index, ..slice });
    let split = left.counts.iter().take_while(|count| **count < 0).count();
    let (going, coming) = (left.slice(0..split), left.slice(split..left.len()));
    staying.append(&coming.changes(), -1);
    let staying = Updates::of(staying.consolidated(), slice.from);
    let difference = run(&staying, new)?.changes().since(&run(&staying, old)?.changes());
    let mut out = run(&going, old)?;
    out.append(Updates::of(removals_first(difference), slice.from));
    out.append(run(&coming, new)?);
    Ok(out)
}
