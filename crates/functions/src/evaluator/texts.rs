//! Loops that read or make a [`TextList`](eywa_data::TextList), and so allocate nothing for a row.
//! String functions are the same code as for single values.

use crate::Function;
use crate::scalar::{NewString, StringLiteral};
use eywa_data::{CellView, Cells, TextBuilder, TextKind, TextList, Value, Vector};
use std::sync::Arc;

/// A loop is charged for its texts when it has made them. A call that could make more than this for
/// a row is left to be worked out row by row, and so charged as it goes.
const ROW_BYTES: usize = 4 << 10;

/// For a call of a list of strings and some constants. `None` where there is no loop.
pub(super) fn read(function: &Function, operands: &[Arc<Vector>]) -> Option<Vector> {
    let (strings, others) = operands.split_first()?;
    let Cells::Text(list) = strings.cells() else { return None };
    let is_constant = |own: &Arc<Vector>| {
        own.len() == 1 && !own.is_null(0) && own.peek(0).memory() <= TextList::LONGEST
    };
    if list.kind() != TextKind::Str || !others.iter().all(is_constant) {
        return None;
    }
    let constants = Vec::from_iter(others.iter().map(|own| own.get(0)));
    let constants = Vec::from_iter(&constants);
    let added: usize = constants.iter().map(|own| own.memory() - size_of::<Value>()).sum();
    let times = if let Function::Replace(_) = function { list.text_bytes() } else { 0 };
    if added.saturating_mul(times + strings.len()) > ROW_BYTES.saturating_mul(strings.len()) {
        return None;
    }
    match (function, &constants[..]) {
        (Function::Named(function), _) => function.on_strings(strings, &constants),
        (Function::Matches(pattern), []) => {
            Some(measure(strings, |string| pattern.matches(string).map(Value::Bool)))
        }
        (Function::Replace(pattern), [with]) => {
            Some(rewrite(strings, |string| pattern.replace(string, with)))
        }
        (Function::Compare(how), [Value::Str(other)]) => {
            Some(measure(strings, |string| Some(how.holds(string.text, &**other).into())))
        }
        _ => None,
    }
}

/// For a call that spells out other cells, on `len` rows. `None` where there is no loop.
pub(super) fn make(function: &Function, operands: &[Arc<Vector>], len: usize) -> Option<Vector> {
    let is_short = |operand: &Arc<Vector>| match operand.cells() {
        Cells::Coded(dictionary, _) => dictionary.largest() <= TextList::LONGEST,
        Cells::Any(_) => false,
        _ => true,
    };
    match (function, operands) {
        _ if !operands.iter().all(is_short) => None,
        (Function::Template(template), _) => {
            let holes = template.holes.iter().map(|(_, text)| text.len() + TextList::LONGEST);
            let longest = template.prefix.len() + holes.sum::<usize>();
            (longest <= ROW_BYTES).then(|| template.fill_columns(operands, len))
        }
        (Function::Named(function), [cells]) if function.name() == "STR" => Some(spell(cells)),
        _ => None,
    }
}

fn spell(cells: &Vector) -> Vector {
    let (mut strings, mut buffer) = (TextBuilder::with_capacity(cells.len(), 0), Vec::new());
    for cell in cells.views() {
        match cell {
            CellView::Text(_, text) => strings.push(TextKind::Str, text),
            CellView::Other(value) if value.is_literal() => {
                buffer.clear();
                value.write_text(&mut buffer);
                strings.push(TextKind::Str, str::from_utf8(&buffer).unwrap_or_default());
            }
            CellView::Other(_) => strings.push_value(Value::Null),
        }
    }
    strings.finish()
}

/// Each cell of a list of strings, if it has a value.
fn strings_of(strings: &Vector) -> impl Iterator<Item = Option<StringLiteral<'_>>> {
    strings.views().map(|cell| match cell {
        CellView::Text(_, text) => Some(StringLiteral::simple(text)),
        CellView::Other(_) => None,
    })
}

/// Applies a function that gives no text to a list of strings.
pub(crate) fn measure(
    strings: &Vector,
    function: impl Fn(StringLiteral<'_>) -> Option<Value>,
) -> Vector {
    strings_of(strings).map(|string| string.and_then(&function).into()).collect()
}

/// Applies a function that gives a string to a list of strings.
pub(crate) fn rewrite(
    strings: &Vector,
    function: impl Fn(StringLiteral<'_>) -> Option<NewString<'_>>,
) -> Vector {
    let mut results = TextBuilder::with_capacity(strings.len(), 0);
    for string in strings_of(strings) {
        match string.and_then(&function) {
            Some(new) => results.push(TextKind::Str, &new.text),
            None => results.push_value(Value::Null),
        }
    }
    results.finish()
}
