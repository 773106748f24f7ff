//! The tree of a prepared expression.
//!
//! A constant evaluates to a vector of one cell, which stands for every row. All other nodes give a
//! cell for each row of their input.

use super::memo::Memo;
use super::{choice, kernels, texts};
use crate::{Arithmetic, Expr, Function};
use eywa_data::{Cells, Columns, Dictionary, Time, Value, Vector};
use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

/// Up to this many arguments of a call are held at once without being charged to [`SpareBytes`].
pub(super) const FEW_ARGUMENTS: usize = 8;

/// The bytes that one evaluation may still spend on text, and on the arguments of wide calls. An
/// expression can double a string at each level, and that must not happen to a whole batch at once.
pub(super) struct SpareBytes(Cell<usize>);

pub(super) struct OverBudget;

pub(super) type Evaluated = Result<Arc<Vector>, OverBudget>;

impl SpareBytes {
    pub fn for_rows(rows: usize) -> Self {
        Self(Cell::new(rows.saturating_mul(512).max(Value::MAX_TEXT)))
    }

    #[inline]
    pub fn spend(&self, bytes: usize) -> Result<(), OverBudget> {
        self.0.set(self.0.get().checked_sub(bytes).ok_or(OverBudget)?);
        Ok(())
    }
}

/// The rows to evaluate. A *place* counts among these, and a *row* among all rows of the batch.
#[derive(Clone, Copy)]
pub(super) struct RowsAtHand<'a> {
    pub rows: &'a Columns,
    pub now: &'a [Time],
    /// The row at each place. `None` is all rows.
    pub selection: Option<&'a [u32]>,
    pub budget: &'a SpareBytes,
}

impl RowsAtHand<'_> {
    #[inline]
    pub fn len(&self) -> usize {
        self.selection.map_or(self.rows.len(), <[u32]>::len)
    }

    #[inline]
    pub fn row(&self, place: usize) -> usize {
        self.selection.map_or(place, |rows| rows[place] as usize)
    }

    #[inline]
    pub fn now(&self, place: usize) -> Time {
        self.now.get(self.row(place)).copied().unwrap_or_default()
    }
}

pub(super) enum Prepared {
    Const(Arc<Vector>),
    Column(usize),
    Call(Box<PreparedCall>),
}

pub(super) struct PreparedCall {
    function: Function,
    arguments: Vec<Prepared>,
    /// It is made when it is first of use.
    memo: Option<Box<Memo>>,
}

impl Prepared {
    /// All constant text is coded in `constants`, so that a choice among it is a coded column.
    pub fn new(expr: &Expr, constants: &mut Option<Dictionary>) -> Self {
        match expr {
            Expr::Const(value) => {
                let mut cell = Vector::from_iter([value.clone()]);
                if matches!(cell.cells(), Cells::Any(_)) {
                    let constants = constants.get_or_insert_default();
                    cell =
                        Cells::Coded(constants.clone(), vec![constants.push(value.clone())]).into();
                }
                Self::Const(cell.into())
            }
            Expr::Column(index) => Self::Column(*index),
            Expr::Call(function, arguments) => {
                let arguments = arguments.iter().map(|expr| Self::new(expr, constants)).collect();
                Self::Call(Box::new(PreparedCall {
                    function: function.clone(),
                    arguments,
                    memo: None,
                }))
            }
        }
    }

    /// Whether it can be seen at a glance that this is true of all `rows`. Nearly every pattern
    /// begins by asking whether its cells have values, and nearly always all do.
    pub fn surely_holds(&self, rows: &Columns) -> bool {
        let Self::Call(call) = self else { return false };
        matches!((&call.function, &call.arguments[..]), (Function::Bound, [Self::Column(index)])
            if rows.vectors().get(*index).is_some_and(|vector| !vector.has_nulls()))
    }

    pub fn eval(&mut self, input: &RowsAtHand<'_>) -> Evaluated {
        match self {
            Self::Const(cell) => Ok(cell.clone()),
            Self::Column(index) => Ok(match (input.rows.vectors().get(*index), input.selection) {
                (Some(vector), None) => vector.clone(),
                (Some(vector), Some(rows)) => vector.take(rows).into(),
                (None, _) => Arc::new(Cells::Null(input.len()).into()),
            }),
            Self::Call(_) if input.len() == 0 => Ok(Arc::default()),
            Self::Call(call) => call.eval(input),
        }
    }

    /// Gives a cell for each place, even for a constant.
    pub fn eval_all(&mut self, input: &RowsAtHand<'_>) -> Evaluated {
        let vector = self.eval(input)?;
        Ok(if vector.len() == input.len() {
            vector
        } else {
            vector.take(&vec![0; input.len()]).into()
        })
    }

    /// The effective boolean value at each place.
    pub fn truths(&mut self, input: &RowsAtHand<'_>) -> Evaluated {
        let vector = self.eval_all(input)?;
        Ok(match vector.cells() {
            Cells::Bool(_) => vector,
            _ => kernels::lift(&vector, |value| value.truth().map(Value::Bool)).into(),
        })
    }
}

impl PreparedCall {
    fn eval(&mut self, input: &RowsAtHand<'_>) -> Evaluated {
        match (&self.function, &mut self.arguments[..]) {
            (Function::And, arguments) => choice::connective(false, arguments, input),
            (Function::Or, arguments) => choice::connective(true, arguments, input),
            (Function::If, [test, then, otherwise]) => {
                choice::branch(test, [then, otherwise], input)
            }
            (Function::Coalesce, arguments) => choice::coalesce(arguments, input),
            (Function::Now, []) => {
                let times = (0..input.len()).map(|place| input.now(place));
                Ok(Arc::new(Cells::DateTime(times.collect()).into()))
            }
            // `?a - ?b < duration` compares microseconds, and makes no literal of each difference.
            (Function::Compare(how), [Prepared::Call(difference), Prepared::Const(limit)])
                if difference.function == Function::Arithmetic(Arithmetic::Subtract)
                    && let Some(length) = limit.peek(0).as_duration() =>
            {
                let times = difference.operands(input)?;
                match kernels::compare_difference(*how, &times, length, input.len()) {
                    Some(truths) => Ok(truths.into()),
                    None => {
                        let operands = [difference.apply(&times, input)?, limit.clone()];
                        self.apply(&operands, input)
                    }
                }
            }
            (Function::Named(function), [Prepared::Call(difference)])
                if difference.function == Function::Arithmetic(Arithmetic::Subtract)
                    && function.name() == "TOTAL_SECONDS" =>
            {
                let times = difference.operands(input)?;
                match kernels::difference_in_seconds(&times, input.len()) {
                    Some(seconds) => Ok(seconds.into()),
                    None => {
                        let operands = [difference.apply(&times, input)?];
                        self.apply(&operands, input)
                    }
                }
            }
            _ => {
                let operands = self.operands(input)?;
                self.apply(&operands, input)
            }
        }
    }

    fn operands(&mut self, input: &RowsAtHand<'_>) -> Result<Vec<Arc<Vector>>, OverBudget> {
        let charged = self.arguments.iter().skip(FEW_ARGUMENTS).filter(|node| varies(node)).count();
        input.budget.spend(charged.saturating_mul(input.len() * size_of::<Value>()))?;
        self.arguments.iter_mut().map(|argument| argument.eval(input)).collect()
    }

    fn apply(&mut self, operands: &[Arc<Vector>], input: &RowsAtHand<'_>) -> Evaluated {
        let function = &self.function;
        let compute = |place: usize| {
            let value = apply_at(function, operands, place, input.now(place));
            input.budget.spend(value.memory() - size_of::<Value>()).map(|()| value)
        };
        let charged = |vector: Vector| {
            let cells = vector.len() * size_of::<Value>();
            input.budget.spend(vector.memory().saturating_sub(cells)).map(|()| Arc::new(vector))
        };
        let varying = self.arguments.iter().zip(operands).filter(|(node, _)| varies(node));
        let varying = varying.map(|(_, operand)| operand);
        if varying.clone().next().is_some() && !function.is_volatile() {
            if let Some(vector) = texts::read(function, operands) {
                return charged(vector);
            }
            if let Some(vector) = kernels::apply(function, operands) {
                return Ok(vector.into());
            }
            if Memo::suits(function, varying.clone()) {
                let keys = Columns::from_vectors(input.len(), varying.cloned());
                if let Some(vector) = self.memo.get_or_insert_default().eval(&keys, &compute)? {
                    return Ok(vector.into());
                }
            }
            if let Some(vector) = texts::make(function, operands, input.len()) {
                return charged(vector);
            }
        }
        (0..input.len()).map(compute).collect::<Result<Vector, _>>().map(Arc::new)
    }
}

fn varies(node: &Prepared) -> bool {
    !matches!(node, Prepared::Const(_))
}

/// The function of the operands' values at one place.
#[inline]
fn apply_at(function: &Function, operands: &[Arc<Vector>], place: usize, now: Time) -> Value {
    #[inline(always)]
    fn at(operand: &Vector, place: usize) -> Cow<'_, Value> {
        operand.peek(if operand.len() == 1 { 0 } else { place })
    }
    match operands {
        [a] => function.apply(&[&at(a, place)], now),
        [a, b] => function.apply(&[&at(a, place), &at(b, place)], now),
        [a, b, c] => function.apply(&[&at(a, place), &at(b, place), &at(c, place)], now),
        _ => {
            let values: Vec<_> = operands.iter().map(|operand| at(operand, place)).collect();
            function.apply(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>(), now)
        }
    }
}
