//! Keeps an input's rows for a lookup, which needs them again when its graph changes.

use super::{Operator, Slice, Stepped};
use crate::bag::Bag;
use crate::updates::Updates;
use eywa_model::Changes;

/// Passes its input on, and knows what that adds up to.
pub(crate) struct Keep(Bag);

impl Keep {
    pub fn new(width: usize) -> Self {
        Self(Bag::new(width))
    }
}

impl Operator for Keep {
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        self.0.add_all(&inputs[0].rows, &inputs[0].counts);
        Ok(inputs[0].clone())
    }

    fn contents(&self) -> Option<Changes> {
        Some(self.0.contents())
    }

    fn memory(&self) -> usize {
        self.0.memory()
    }
}
