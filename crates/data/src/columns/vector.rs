//! The cells of one column.

use super::{CellView, Dictionary, NO_ROW, TextBuilder, TextList, hash_of};
use crate::value::double_bits;
use crate::{ExactSum, Time, Value};
use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

/// The cells of one column. It takes the type of the first value that it gets, and falls back to
/// [`Cells::Any`] when one of another type comes. So its form never changes what it holds.
#[derive(Clone, Debug, Default)]
pub struct Vector {
    cells: Cells,
    /// For the native types, which cells have no value. It is empty if all have one.
    nulls: Vec<bool>,
}

#[derive(Clone, Debug)]
pub enum Cells {
    /// So many cells with no value.
    Null(usize),
    Bool(Vec<bool>),
    Int(Vec<i64>),
    /// In units of 10⁻¹⁸.
    Decimal(Vec<i128>),
    Double(Vec<f64>),
    DateTime(Vec<Time>),
    /// The blank nodes of rows: their origin, and their positions.
    Node(u64, Vec<i64>),
    Sum(Vec<ExactSum>),
    Coded(Dictionary, Vec<u32>),
    Text(TextList),
    Any(Vec<Value>),
}

impl Default for Cells {
    fn default() -> Self {
        Self::Null(0)
    }
}

/// Makes cells of the same type from the list of `$cells`.
macro_rules! map {
    ($cells:expr, $list:ident => $made:expr, Null($len:pat) => $nulls:expr) => {
        match $cells {
            Cells::Null($len) => Cells::Null($nulls),
            Cells::Bool($list) => Cells::Bool($made),
            Cells::Int($list) => Cells::Int($made),
            Cells::Decimal($list) => Cells::Decimal($made),
            Cells::Double($list) => Cells::Double($made),
            Cells::DateTime($list) => Cells::DateTime($made),
            Cells::Node(origin, $list) => Cells::Node(*origin, $made),
            Cells::Sum($list) => Cells::Sum($made),
            Cells::Coded(dictionary, $list) => Cells::Coded(dictionary.clone(), $made),
            Cells::Text(own @ TextList { spans: $list, .. }) => Cells::Text(own.with($made)),
            Cells::Any($list) => Cells::Any($made),
        }
    };
}

/// Works on the list of `$cells`, whatever its type.
macro_rules! each {
    ($cells:expr, $list:ident => $work:expr, Null($len:pat) => $nulls:expr) => {
        match $cells {
            Cells::Null($len) => $nulls,
            Cells::Bool($list) => $work,
            Cells::Int($list) | Cells::Node(_, $list) => $work,
            Cells::Decimal($list) => $work,
            Cells::Double($list) => $work,
            Cells::DateTime($list) => $work,
            Cells::Sum($list) => $work,
            Cells::Coded(_, $list) => $work,
            Cells::Text(TextList { spans: $list, .. }) => $work,
            Cells::Any($list) => $work,
        }
    };
}

/// Works on the lists of two cells that have the same form.
macro_rules! both {
    ($pair:expr, ($a:ident, $b:ident) => $work:expr, _ => $otherwise:expr) => {
        match $pair {
            (Cells::Bool($a), Cells::Bool($b)) => $work,
            (Cells::Int($a), Cells::Int($b)) => $work,
            (Cells::Decimal($a), Cells::Decimal($b)) => $work,
            (Cells::Double($a), Cells::Double($b)) => $work,
            (Cells::DateTime($a), Cells::DateTime($b)) => $work,
            (Cells::Node(own, $a), Cells::Node(other, $b)) if *own == *other => $work,
            (Cells::Sum($a), Cells::Sum($b)) => $work,
            (Cells::Coded(own, $a), Cells::Coded(other, $b)) if own.is(other) => $work,
            (Cells::Any($a), Cells::Any($b)) => $work,
            _ => $otherwise,
        }
    };
}

#[inline]
fn gather<T: Clone + Default>(list: &[T], rows: &[u32]) -> Vec<T> {
    rows.iter().map(|row| list.get(*row as usize).cloned().unwrap_or_default()).collect()
}

#[inline]
fn scatter<T: Clone + Default>(
    list: &mut Vec<T>,
    len: usize,
    slots: &[u32],
    from: &[T],
    rows: impl Iterator<Item = u32>,
) {
    list.resize(len, T::default());
    slots
        .iter()
        .zip(rows)
        .for_each(|(slot, row)| list[*slot as usize].clone_from(&from[row as usize]));
}

impl Cells {
    /// Whether a cell with no value has to be marked beside the list.
    fn needs_marks(&self) -> bool {
        !matches!(self, Self::Null(_) | Self::Coded(..) | Self::Any(_))
    }

    /// An empty list of the type of `value`.
    fn like(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null(0),
            Value::Bool(_) => Self::Bool(Vec::new()),
            Value::Int(_) => Self::Int(Vec::new()),
            Value::Decimal(_) => Self::Decimal(Vec::new()),
            Value::Double(_) => Self::Double(Vec::new()),
            Value::DateTime(_) => Self::DateTime(Vec::new()),
            Value::Node { origin, .. } => Self::Node(*origin, Vec::new()),
            Value::Sum(_) => Self::Sum(Vec::new()),
            _ => Self::Any(Vec::new()),
        }
    }
}

impl Vector {
    /// `nulls` is empty, or says for each cell of a native type whether it has no value.
    pub fn new(cells: Cells, mut nulls: Vec<bool>) -> Self {
        debug_assert!(nulls.is_empty() || cells.needs_marks());
        if !nulls.contains(&true) {
            nulls = Vec::new();
        }
        Self { cells, nulls }
    }

    /// The same value `len` times.
    pub fn repeat(value: &Value, len: usize) -> Self {
        match Self::from_iter([value.clone()]) {
            Self { cells: Cells::Any(_), .. } if len > 1 => {
                let dictionary = Dictionary::new();
                let codes = vec![dictionary.push(value.clone()); len];
                Cells::Coded(dictionary, codes).into()
            }
            one => one.take(&vec![0; len]),
        }
    }

    /// A cell that is [null](Self::is_null) holds a value of no meaning.
    #[inline]
    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    /// Which cells of a native type have no value. It is empty if all have one.
    #[inline]
    pub fn nulls(&self) -> &[bool] {
        &self.nulls
    }

    #[inline]
    pub fn len(&self) -> usize {
        each!(&self.cells, list => list.len(), Null(len) => *len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn is_marked(&self, row: usize) -> bool {
        self.nulls.get(row).is_some_and(|null| *null)
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        match &self.cells {
            Cells::Null(_) => true,
            Cells::Coded(dictionary, codes) => !dictionary.view(codes[row]).is_bound(),
            Cells::Any(values) => !values[row].is_bound(),
            _ => self.is_marked(row),
        }
    }

    /// Whether any cell has no value.
    pub fn has_nulls(&self) -> bool {
        match &self.cells {
            Cells::Null(len) => *len > 0,
            Cells::Coded(dictionary, codes) => dictionary.has_null(codes),
            Cells::Any(values) => !values.iter().all(Value::is_bound),
            _ => self.nulls.contains(&true),
        }
    }

    /// A cell, whose text is never copied.
    #[inline(always)]
    pub fn view(&self, row: usize) -> CellView<'_> {
        match &self.cells {
            Cells::Coded(dictionary, codes) => dictionary.view(codes[row]),
            Cells::Any(values) => CellView::of(&values[row]),
            Cells::Text(list) if !self.is_marked(row) => CellView::Text(list.kind(), list.get(row)),
            _ => CellView::Other(self.peek(row)),
        }
    }

    pub fn views(&self) -> impl ExactSizeIterator<Item = CellView<'_>> {
        (0..self.len()).map(|row| self.view(row))
    }

    /// A cell as a value. Only text in a [`TextList`] has to be copied for that.
    #[inline(always)]
    pub fn peek(&self, row: usize) -> Cow<'_, Value> {
        Cow::Owned(match &self.cells {
            Cells::Coded(dictionary, codes) => return dictionary.get(codes[row]),
            Cells::Any(values) => return Cow::Borrowed(&values[row]),
            Cells::Null(_) => Value::Null,
            _ if self.is_marked(row) => Value::Null,
            Cells::Bool(list) => Value::Bool(list[row]),
            Cells::Int(list) => Value::Int(list[row]),
            Cells::Decimal(list) => Value::Decimal(list[row].to_be_bytes()),
            Cells::Double(list) => Value::Double(list[row]),
            Cells::DateTime(list) => Value::DateTime(list[row]),
            Cells::Node(origin, list) => Value::Node { origin: *origin, position: list[row] },
            Cells::Sum(list) => Value::Sum(Arc::new(list[row].clone())),
            Cells::Text(list) => list.kind().value(list.get(row)),
        })
    }

    #[inline]
    pub fn get(&self, row: usize) -> Value {
        self.peek(row).into_owned()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Cow<'_, Value>> {
        (0..self.len()).map(|row| self.peek(row))
    }

    #[inline]
    pub fn push(&mut self, value: Value) {
        match (&mut self.cells, value) {
            (Cells::Any(list), value) => return list.push(value),
            (Cells::Bool(list), Value::Bool(value)) => list.push(value),
            (Cells::Int(list), Value::Int(value)) => list.push(value),
            (Cells::Decimal(list), Value::Decimal(bytes)) => list.push(i128::from_be_bytes(bytes)),
            (Cells::Double(list), Value::Double(value)) => list.push(value),
            (Cells::DateTime(list), Value::DateTime(value)) => list.push(value),
            (Cells::Node(own, list), Value::Node { origin, position }) if *own == origin => {
                list.push(position)
            }
            (Cells::Sum(list), Value::Sum(sum)) => list.push(Arc::unwrap_or_clone(sum)),
            (_, value) => return self.push_other(value),
        }
        if !self.nulls.is_empty() {
            self.nulls.push(false);
        }
    }

    #[cold]
    fn push_other(&mut self, value: Value) {
        if !value.is_bound() {
            return self.pad(self.len() + 1);
        }
        self.make_room_for(&Cells::like(&value));
        self.push(value);
    }

    /// Adds cells with no value, up to `len` in all.
    fn pad(&mut self, len: usize) {
        if self.cells.needs_marks() && len > self.len() {
            self.nulls.resize(self.len(), false);
            self.nulls.resize(len, true);
        }
        each!(&mut self.cells, list => list.resize_with(len, Default::default), Null(own) => *own = len);
    }

    /// Takes a form that can hold cells like these too: theirs if it has no values, or else `Any`.
    fn make_room_for(&mut self, other: &Cells) {
        let len = self.len();
        if len == 0 || matches!(self.cells, Cells::Null(_)) {
            *self = map!(other, _list => Vec::new(), Null(_) => 0).into();
            self.pad(len);
        } else if !matches!(self.cells, Cells::Any(_)) {
            *self = Cells::Any(self.iter().map(Cow::into_owned).collect()).into();
        }
    }

    /// Its cells as a [`TextList`] of the same kind as `like`, if they fit one.
    fn as_text_like(&self, like: &Cells) -> Option<Self> {
        let (Cells::Text(like), Cells::Coded(..) | Cells::Any(_)) = (like, &self.cells) else {
            return None;
        };
        let mut texts = TextBuilder::default();
        for cell in self.views() {
            match cell {
                CellView::Text(kind, text)
                    if kind == like.kind() && text.len() <= TextList::LONGEST =>
                {
                    texts.push(kind, text);
                }
                cell if cell.is_bound() => return None,
                _ => texts.push_value(Value::Null),
            }
        }
        Some(texts.finish())
    }

    /// Takes a form that can hold the cells of `other`, which are `added` many.
    fn adapt_to(&mut self, other: &Self, added: usize) {
        if self.is_like(other) {
            return;
        }
        // A list of values is only looked through where that costs no more than the new cells do.
        let is_worth_trying = !matches!(self.cells, Cells::Any(_)) || self.len() <= added;
        if let Some(text) = is_worth_trying.then(|| self.as_text_like(&other.cells)).flatten() {
            *self = text;
        }
        if !self.is_like(other) {
            self.make_room_for(&other.cells);
        }
    }

    /// Whether the lists of both have the same type, and the same meaning.
    #[inline]
    fn is_like(&self, other: &Self) -> bool {
        match (&self.cells, &other.cells) {
            (Cells::Text(own), Cells::Text(other)) => own.kind() == other.kind(),
            cells => both!(cells, (_a, _b) => true, _ => false),
        }
    }

    /// The cells with these numbers, in that order. A number may be [`NO_ROW`].
    #[must_use]
    pub fn take(&self, rows: &[u32]) -> Self {
        let cells = map!(&self.cells, list => gather(list, rows), Null(_) => rows.len());
        let is_null = |row: &u32| *row == NO_ROW || self.is_marked(*row as usize);
        let has_nulls = cells.needs_marks() && (!self.nulls.is_empty() || rows.contains(&NO_ROW));
        Self::new(cells, if has_nulls { rows.iter().map(is_null).collect() } else { Vec::new() })
    }

    #[must_use]
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let cells = map!(&self.cells, list => list[rows.clone()].to_vec(), Null(_) => rows.len());
        Self::new(cells, self.nulls.get(rows).unwrap_or_default().to_vec())
    }

    pub fn append(&mut self, other: &Self) {
        let len = self.len();
        if matches!(other.cells, Cells::Null(_)) || other.is_empty() {
            return self.pad(len + other.len());
        }
        if let Some(text) = (len > 0).then(|| other.as_text_like(&self.cells)).flatten() {
            return self.append(&text);
        }
        self.adapt_to(other, other.len());
        match (&mut self.cells, &other.cells) {
            (Cells::Text(own), Cells::Text(more)) => own.append(more),
            cells => both!(cells, (own, more) => own.extend_from_slice(more), _ => {
                return other.iter().for_each(|cell| self.push(cell.into_owned()));
            }),
        }
        if !self.nulls.is_empty() || !other.nulls.is_empty() {
            self.nulls.resize(len, false);
            self.nulls.extend(&other.nulls);
            self.nulls.resize(len + other.len(), false);
        }
    }

    /// Grows to `len` cells, and copies each of the `rows` of `from` to its place in `slots`. The
    /// other new cells have values of no meaning.
    pub(super) fn put(
        &mut self,
        len: usize,
        slots: &[u32],
        from: &Self,
        rows: impl Iterator<Item = u32> + Clone,
    ) {
        let is_blank = matches!(from.cells, Cells::Null(_));
        if let (Cells::Text(_), Cells::Coded(..) | Cells::Any(_)) = (&self.cells, &from.cells)
            && let Some(text) = from.take(&Vec::from_iter(rows.clone())).as_text_like(&self.cells)
        {
            return self.put_from(len, slots, &text, 0..slots.len() as u32);
        } else if !is_blank {
            self.adapt_to(from, slots.len());
        }
        self.put_from(len, slots, from, rows);
    }

    /// The same, once it can hold the cells of `from`.
    fn put_from(
        &mut self,
        len: usize,
        slots: &[u32],
        from: &Self,
        rows: impl Iterator<Item = u32> + Clone,
    ) {
        let is_blank = matches!(from.cells, Cells::Null(_));
        both!((&mut self.cells, &from.cells), (own, list) => scatter(own, len, slots, list, rows.clone()), _ => {
            match &mut self.cells {
                Cells::Any(own) => {
                    own.resize(len, Value::Null);
                    slots.iter().zip(rows.clone()).for_each(|(slot, row)| own[*slot as usize] = from.get(row as usize));
                }
                Cells::Text(own) if let Cells::Text(list) = &from.cells => {
                    own.spans.resize(len, Default::default());
                    own.put(slots, list, rows.clone());
                }
                cells => each!(cells, own => {
                    own.resize_with(len, Default::default);
                    slots.iter().for_each(|slot| own[*slot as usize] = Default::default());
                }, Null(own) => *own = len),
            }
        });
        if self.cells.needs_marks()
            && (is_blank || !self.nulls.is_empty() || !from.nulls.is_empty())
        {
            self.nulls.resize(len, false);
            for (slot, row) in slots.iter().zip(rows) {
                self.nulls[*slot as usize] = is_blank || from.is_marked(row as usize);
            }
        }
    }

    /// Whether a cell is the same term as one of `other`, or both have no value.
    #[inline]
    pub fn same(&self, row: usize, other: &Self, other_row: usize) -> bool {
        if self.nulls.is_empty() && other.nulls.is_empty() {
            match (&self.cells, &other.cells) {
                (Cells::Coded(own, a), Cells::Coded(other, b))
                    if a[row] == b[other_row] && own.is(other) =>
                {
                    return true;
                }
                (Cells::Int(a), Cells::Int(b)) => return a[row] == b[other_row],
                (Cells::DateTime(a), Cells::DateTime(b)) => return a[row] == b[other_row],
                (Cells::Double(a), Cells::Double(b))
                    if a[row].to_bits() == b[other_row].to_bits() =>
                {
                    return true;
                }
                _ => {}
            }
        }
        self.same_value(row, other, other_row)
    }

    /// Whether each of these `rows` is the [same](Self::same) as its partner in `other_rows`.
    pub(super) fn are_same(
        &self,
        rows: impl Iterator<Item = u32> + Clone,
        other: &Self,
        other_rows: &[u32],
    ) -> bool {
        let pairs = || rows.clone().zip(other_rows).map(|(a, b)| (a as usize, *b as usize));
        let are_identical = self.nulls.is_empty()
            && other.nulls.is_empty()
            && match (&self.cells, &other.cells) {
                (Cells::Double(a), Cells::Double(b)) => {
                    pairs().all(|(i, j)| a[i].to_bits() == b[j].to_bits())
                }
                cells => both!(cells, (a, b) => pairs().all(|(i, j)| a[i] == b[j]), _ => false),
            };
        are_identical || pairs().all(|(row, other_row)| self.same(row, other, other_row))
    }

    /// Writes the cells with these numbers over values that own no memory.
    #[inline]
    pub(crate) fn copy_to<'a>(&self, rows: &[u32], places: impl Iterator<Item = &'a mut Value>) {
        #[inline(always)]
        fn fill<'a>(
            rows: &[u32],
            places: impl Iterator<Item = &'a mut Value>,
            value: impl Fn(usize) -> Value,
        ) {
            for (row, place) in rows.iter().zip(places) {
                std::mem::forget(std::mem::replace(place, value(*row as usize)));
            }
        }
        match (&self.cells, self.nulls.is_empty()) {
            (Cells::Int(list), true) => fill(rows, places, |row| Value::Int(list[row])),
            (Cells::Double(list), true) => fill(rows, places, |row| Value::Double(list[row])),
            (Cells::DateTime(list), true) => fill(rows, places, |row| Value::DateTime(list[row])),
            (Cells::Coded(dictionary, codes), _) => {
                fill(rows, places, |row| dictionary.get(codes[row]).into_owned())
            }
            _ => fill(rows, places, |row| self.get(row)),
        }
    }

    fn same_value(&self, row: usize, other: &Self, other_row: usize) -> bool {
        match (&self.cells, &other.cells) {
            (Cells::Sum(a), Cells::Sum(b)) if self.nulls.is_empty() && other.nulls.is_empty() => {
                a[row] == b[other_row]
            }
            _ => self.view(row) == other.view(other_row),
        }
    }

    /// Compares two of its cells in term order.
    #[inline]
    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        match &self.cells {
            Cells::Coded(_, codes) if codes[a] == codes[b] => Ordering::Equal,
            Cells::Coded(..) | Cells::Text(_) => match (self.view(a), self.view(b)) {
                (CellView::Text(own, a), CellView::Text(other, b)) if own == other => a.cmp(b),
                _ => self.peek(a).cmp(&self.peek(b)),
            },
            _ => self.peek(a).cmp(&self.peek(b)),
        }
    }

    /// A hash of a cell, which is equal for equal cells of any vectors.
    #[inline]
    pub fn hash(&self, row: usize) -> u64 {
        match &self.cells {
            Cells::Coded(dictionary, codes) => dictionary.hash(codes[row]),
            _ => hash_of(self.view(row)),
        }
    }

    /// Mixes the hash of each cell into that of its row.
    pub(super) fn mix_into(&self, hashes: &mut [u64]) {
        #[inline(always)]
        fn mix(hashes: &mut [u64], cells: impl Iterator<Item = u64>) {
            for (hash, cell) in hashes.iter_mut().zip(cells) {
                *hash = hash.rotate_left(26).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ cell;
            }
        }
        match &self.cells {
            Cells::Coded(dictionary, codes) => {
                mix(hashes, codes.iter().map(|code| dictionary.hash(*code)))
            }
            Cells::Int(list) if self.nulls.is_empty() => mix(hashes, list.iter().map(hash_of)),
            Cells::DateTime(list) if self.nulls.is_empty() => mix(hashes, list.iter().map(hash_of)),
            Cells::Double(list) if self.nulls.is_empty() => {
                mix(hashes, list.iter().map(|double| hash_of(double_bits(*double))))
            }
            Cells::Sum(list) if self.nulls.is_empty() => mix(hashes, list.iter().map(hash_of)),
            _ => mix(hashes, self.views().map(hash_of)),
        }
    }

    /// The bytes that the cells take, as if they shared their text with no other vector.
    pub fn memory(&self) -> usize {
        /// The text of a long list is estimated from this many of its cells.
        const SAMPLE: usize = 64;
        let own =
            each!(&self.cells, list => size_of_val(&list[..]), Null(_) => 0) + self.nulls.len();
        own + match &self.cells {
            Cells::Coded(dictionary, codes) => {
                dictionary.memory().min(dictionary.memory() / dictionary.codes() * codes.len())
            }
            Cells::Text(list) => {
                let stride = self.len().div_ceil(SAMPLE).max(1);
                let lengths = (0..self.len()).step_by(stride).map(|row| list.get(row).len());
                lengths.sum::<usize>() * stride
            }
            Cells::Any(values) => {
                let stride = values.len().div_ceil(SAMPLE).max(1);
                let texts =
                    values.iter().step_by(stride).map(|value| value.memory() - size_of::<Value>());
                texts.sum::<usize>().saturating_mul(stride)
            }
            _ => 0,
        }
    }
}

impl From<Cells> for Vector {
    fn from(cells: Cells) -> Self {
        Self { cells, nulls: Vec::new() }
    }
}

impl FromIterator<Value> for Vector {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        let (mut vector, mut values) = (Self::default(), values.into_iter());
        for value in values.by_ref() {
            vector.push(value);
            if !matches!(vector.cells, Cells::Null(_)) {
                break;
            }
        }
        each!(&mut vector.cells, list => list.reserve(values.size_hint().0), Null(_) => {});
        values.for_each(|value| vector.push(value));
        vector
    }
}

/// By what they hold, whatever their forms.
impl PartialEq for Vector {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && (0..self.len()).all(|row| self.same(row, other, row))
    }
}

impl Eq for Vector {}
