//! A generous guess at what one row costs a work function, made before any row is seen.

use eywa_model::{Expr, Function, Output, Select, Value};

/// The bytes that an ordinary cell takes.
const CELL: usize = 128;
/// A REPLACE that can make a text more than this many times longer is taken to make the longest.
const MODEST_GROWTH: usize = 32;
const STEPS_AT_ONCE: usize = 32 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowCost {
    /// Of the results.
    pub bytes: usize,
    /// A step is one comparison or sum of numbers.
    pub steps: usize,
}

impl RowCost {
    pub fn of_select(select: &Select) -> Self {
        Self::of(&select.clone().into())
    }

    /// So many rows take some milliseconds at most.
    pub fn rows_at_once(self) -> usize {
        (STEPS_AT_ONCE / self.steps.max(1)).max(1)
    }

    pub(super) fn of(output: &Output) -> Self {
        let aggregates = output.panes.as_ref().map_or(0, |panes| panes.aggregates.len());
        let mut cost = Self { bytes: aggregates * CELL, steps: aggregates * 4 };
        for (index, expression) in output.expressions().enumerate() {
            let is_kept = index >= output.select.filter.len();
            expression.walk(&mut |part| {
                let own = Self::of_part(part);
                cost = cost.plus(Self { bytes: if is_kept { own.bytes } else { 0 }, ..own });
            });
        }
        cost
    }

    fn of_part(part: &Expr) -> Self {
        /// A pattern that is no constant is compiled for each row.
        const COMPILING: usize = 8 << 20;
        let (bytes, steps) = match part {
            Expr::Const(value) => (value.memory(), value.memory() / CELL),
            Expr::Column(_) => (CELL, 1),
            Expr::Call(Function::Matches(_), _) => (CELL, 100),
            Expr::Call(Function::Replace(_), _) => match growth(part) {
                times @ ..=MODEST_GROWTH => (times * CELL, 1000),
                _ => (Value::MAX_TEXT, 1000),
            },
            Expr::Call(Function::Named(named), _) => match named.name() {
                "REPLACE" => (Value::MAX_TEXT, COMPILING),
                "REGEX" => (CELL, COMPILING),
                _ => (CELL, 100),
            },
            Expr::Call(Function::Template(template), _) => {
                let texts = template.holes.iter().map(|(_, text)| text.len());
                (template.prefix.len() + texts.sum::<usize>(), 20)
            }
            Expr::Call(Function::Iri(Some(base)), _) => (base.len(), 20),
            Expr::Call(..) => (CELL, 1),
        };
        Self { bytes, steps }
    }

    #[must_use]
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            steps: self.steps.saturating_add(other.steps),
        }
    }

    #[must_use]
    pub(super) fn max(self, other: Self) -> Self {
        Self { bytes: self.bytes.max(other.bytes), steps: self.steps.max(other.steps) }
    }
}

/// How many times longer than a cell its text can be. Each character may become a whole replacement.
fn growth(expr: &Expr) -> usize {
    match expr {
        Expr::Column(_) => 1,
        Expr::Const(value) => value.memory().div_ceil(CELL),
        Expr::Call(Function::Replace(_), arguments) => match &arguments[..] {
            [text, Expr::Const(Value::Str(with))] => growth(text).saturating_mul(with.len().max(1)),
            _ => usize::MAX,
        },
        Expr::Call(Function::Named(named), _) if named.name() == "REPLACE" => usize::MAX,
        Expr::Call(_, arguments) => arguments.iter().map(growth).fold(0, usize::saturating_add),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use eywa_model::Pattern;

    #[test]
    fn only_a_replace_that_can_multiply_its_text_takes_few_rows_at_once() {
        let replaced = |text, with: Expr| {
            Expr::call(
                Function::Replace(Pattern::of_values(&Value::string("."), None).unwrap().into()),
                [text, with],
            )
        };
        let bytes =
            |expr| RowCost::of_select(&Select { filter: vec![], columns: vec![expr] }).bytes;
        let eight = || Expr::Const(Value::string("12345678"));
        let once = replaced(Expr::Column(1), eight());
        assert!(bytes(once.clone()) < 2048);
        assert!(bytes(replaced(once, eight())) >= Value::MAX_TEXT);
        assert!(bytes(replaced(Expr::Column(1), Expr::Column(2))) >= Value::MAX_TEXT);
    }
}
