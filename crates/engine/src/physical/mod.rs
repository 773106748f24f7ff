//! Physical plans: which operator runs each part of a plan. Equal physical plans are one operator.

mod alarms;
mod all;
mod kinds;
mod lower;
mod properties;
#[cfg(test)]
mod tests;

pub(crate) use kinds::OperatorKind;
pub(crate) use lower::{Lowered, lower};

use crate::operator::JoinSpec;
use eywa_model::Op;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

/// An operator with its inputs. Cloning and hashing take constant time.
#[derive(Clone, Debug)]
pub(crate) struct Physical(Arc<PhysicalNode>);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PhysicalNode {
    hash: u64,
    pub width: usize,
    pub kind: OperatorKind,
    pub inputs: Vec<Physical>,
}

impl Physical {
    fn new(kind: OperatorKind, width: usize, inputs: impl Into<Vec<Self>>) -> Self {
        let inputs = inputs.into();
        let hash = foldhash::fast::FixedState::default().hash_one((&kind, &inputs));
        Self(Arc::new(PhysicalNode { hash, width, kind, inputs }))
    }
}

impl std::ops::Deref for Physical {
    type Target = PhysicalNode;

    fn deref(&self) -> &PhysicalNode {
        &self.0
    }
}

impl PartialEq for Physical {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Eq for Physical {}

impl Hash for Physical {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl OperatorKind {
    /// What works out `op` from the whole of its inputs. `None` for leaves and for events.
    pub fn of_batch(op: &Op) -> Option<Self> {
        Some(match op {
            Op::Values(_)
            | Op::Table { .. }
            | Op::Answer { .. }
            | Op::Window { .. }
            | Op::Events(..) => return None,
            Op::Select(_, select) => Self::Select(select.clone()),
            Op::Join(join) => Self::BatchJoin(JoinSpec::new(join)),
            Op::Union(_) => Self::Union,
            Op::Distinct(_) => Self::BatchDistinct,
            Op::Aggregate { keys, aggregates, .. } => {
                Self::BatchAggregate { keys: keys.clone(), aggregates: aggregates.clone() }
            }
            Op::Top(_, top) => Self::BatchTop(top.clone()),
            Op::Closure { start, .. } => Self::Closure(start.clone()),
            Op::Unnest(_, column) => Self::Unnest(*column),
        })
    }

    /// Whether its output can change at an instant at which its inputs do not.
    pub fn is_volatile(&self) -> bool {
        matches!(self, Self::WithNow(..) | Self::Redraw(..))
    }
}
