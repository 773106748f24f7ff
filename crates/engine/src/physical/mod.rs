//! Physical plans: which operator runs each part of a plan. Equal physical plans are one operator.

mod alarms;
mod all;
mod kinds;
mod lower;
mod partition;
mod properties;
#[cfg(test)]
mod tests;

pub(crate) use kinds::OperatorKind;
pub(crate) use lower::{Lowered, lower};
pub(crate) use partition::Partition;

use crate::operator::JoinSpec;
use eywa_model::Op;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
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

    /// The same operator over other inputs.
    fn over(&self, mut inputs: Vec<Self>) -> Self {
        // When a graph changes, a lookup needs the left side's rows again.
        if let (OperatorKind::Lookup(_), [left, index]) = (&self.kind, &mut inputs[..])
            && index.any(&Self::is_answer)
            && !left.has_contents()
        {
            *left = Self::new(OperatorKind::Keep(left.width), left.width, [left.clone()]);
        }
        Self::new(self.kind.clone(), self.width, inputs)
    }

    /// Visits it and all below it.
    pub fn walk(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        self.inputs.iter().for_each(|input| input.walk(visit));
    }

    /// Whether it or one below it passes the test.
    fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.inputs.iter().any(|input| input.any(test))
    }
}

impl Serialize for Physical {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.kind, self.width, &self.inputs).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Physical {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (kind, width, inputs): (_, _, Vec<Self>) = eywa_model::nested(deserializer)?;
        Ok(Self::new(kind, width, inputs))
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

    /// The exchange through which its rows come, if it has one.
    pub fn exchange(&self) -> Option<usize> {
        match self {
            Self::Window { exchange, .. } => *exchange,
            Self::Inlet(exchange) => Some(*exchange),
            _ => None,
        }
    }

    /// Whether it brings rows together by a key, which is work that workers can share.
    pub fn parts_by_key(&self) -> bool {
        match self {
            Self::Aggregate { keys, .. } | Self::BatchAggregate { keys, .. } => !keys.is_empty(),
            Self::Join(_) | Self::Distinct(_) | Self::Top(..) => true,
            _ => matches!(self, Self::BatchJoin(_) | Self::BatchDistinct | Self::BatchTop(_)),
        }
    }

    /// Whether its output can change at an instant at which its inputs do not.
    pub fn is_volatile(&self) -> bool {
        matches!(self, Self::WithNow(..) | Self::Redraw(..))
    }
}
