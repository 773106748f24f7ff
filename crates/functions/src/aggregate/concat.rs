//! GROUP_CONCAT: the text of each value, in term order, joined into a plain string.

use super::Accumulator;
use super::extreme::RankCounts;
use super::ranks::{Least, Rank};
use eywa_data::Value;
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Concat {
    values: RankCounts<Least>,
    separator: Arc<str>,
}

impl Concat {
    pub fn new(separator: &str) -> Self {
        Self { values: RankCounts::default(), separator: separator.into() }
    }

    fn joined(&self) -> Option<Value> {
        let mut joined = String::new();
        for (rank, count) in &self.values.rows {
            let text = rank.value().text()?;
            let length = text.len() + self.separator.len() + 1;
            let length = usize::try_from(*count).ok()?.checked_mul(length)?;
            if joined.len().saturating_add(length) > Value::MAX_TEXT {
                return None;
            }
            for _ in 0..*count {
                joined.push_str(&text);
                joined.push_str(&self.separator);
            }
        }
        Some(Value::string(joined.strip_suffix(&*self.separator).unwrap_or_default()))
    }
}

impl Accumulator for Concat {
    fn update(&mut self, arguments: &[&Value], count: i64) {
        self.values.update(arguments, count);
    }

    fn retract(&mut self, arguments: &[&Value], count: i64) {
        self.values.retract(arguments, count);
    }

    fn finish(&self) -> Value {
        self.joined().into()
    }

    fn memory(&self) -> usize {
        self.values.memory()
    }
}
