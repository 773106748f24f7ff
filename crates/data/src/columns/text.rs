//! Short strings or IRIs that seldom repeat, kept end to end in one buffer. A value of its own for
//! each would take an allocation, and three times the memory.

use super::{Cells, Vector};
use crate::Value;
use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum TextKind {
    Str,
    Iri,
}

/// A cell, whose text is borrowed whatever form its column has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CellView<'a> {
    Text(TextKind, &'a str),
    /// Neither a string nor an IRI.
    Other(Cow<'a, Value>),
}

/// Lists that are taken from one another share a buffer, as long as they use a good part of it.
#[derive(Clone, Debug)]
pub struct TextList {
    kind: TextKind,
    buffer: Arc<String>,
    pub(super) spans: Vec<TextSpan>,
    /// Once the buffer is longer than this, it is checked for text that no cell has any more.
    review_at: usize,
}

/// Where a text begins, and in the lowest byte its length.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TextSpan(u64);

impl TextKind {
    #[inline]
    pub fn value(self, text: &str) -> Value {
        match self {
            Self::Str => Value::string(text),
            Self::Iri => Value::iri(text),
        }
    }
}

impl<'a> CellView<'a> {
    #[inline]
    pub fn of(value: &'a Value) -> Self {
        match value {
            Value::Str(text) => Self::Text(TextKind::Str, text),
            Value::Iri(text) => Self::Text(TextKind::Iri, text),
            _ => Self::Other(Cow::Borrowed(value)),
        }
    }

    #[inline]
    pub fn is_bound(&self) -> bool {
        !matches!(self, Self::Other(value) if !value.is_bound())
    }

    #[inline]
    pub fn into_value(self) -> Value {
        match self {
            Self::Text(kind, text) => kind.value(text),
            Self::Other(value) => value.into_owned(),
        }
    }
}

/// The hash of its value.
impl Hash for CellView<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Text(_, text) => state.write(text.as_bytes()),
            Self::Other(value) => value.hash(state),
        }
    }
}

impl TextSpan {
    /// Adds a text to a buffer.
    #[inline]
    fn add(text: &str, buffer: &mut String) -> Self {
        let span = Self((buffer.len() as u64) << 8 | text.len() as u64);
        buffer.push_str(text);
        span
    }

    #[inline]
    fn len(self) -> usize {
        usize::from(self.0 as u8)
    }

    #[inline]
    fn of(self, buffer: &str) -> &str {
        let start = (self.0 >> 8) as usize;
        &buffer[start..start + self.len()]
    }
}

impl TextList {
    /// The bytes of the longest text. Longer ones stay values, which a join's rows can share.
    pub const LONGEST: usize = u8::MAX as usize;

    pub fn new(kind: TextKind) -> Self {
        Self { kind, buffer: Arc::default(), spans: Vec::new(), review_at: 0 }
    }

    /// The texts of these lengths that make up `buffer`. `None` if they do not.
    pub fn cut(kind: TextKind, buffer: String, lengths: &[u8]) -> Option<Self> {
        let mut end = 0;
        let span = |len: &u8| {
            let span = TextSpan((end as u64) << 8 | u64::from(*len));
            end += span.len();
            buffer.is_char_boundary(end).then_some(span)
        };
        let spans = lengths.iter().map(span).collect::<Option<_>>()?;
        (end == buffer.len()).then(|| Self { kind, buffer: buffer.into(), spans, review_at: 0 })
    }

    #[inline]
    pub fn kind(&self) -> TextKind {
        self.kind
    }

    #[inline]
    pub fn get(&self, row: usize) -> &str {
        self.spans[row].of(&self.buffer)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.spans.iter().map(|span| span.of(&self.buffer))
    }

    /// The bytes of all its texts.
    pub fn text_bytes(&self) -> usize {
        self.spans.iter().map(|span| span.len()).sum()
    }

    /// Adds a text of at most [`LONGEST`](Self::LONGEST) bytes, and gives its row.
    pub(super) fn push(&mut self, text: &str) -> usize {
        let (buffer, spans) = self.open();
        spans.push(TextSpan::add(text, buffer));
        spans.len() - 1
    }

    /// Adds the texts of a list of the same kind.
    pub(super) fn append(&mut self, other: &Self) {
        let (buffer, spans) = self.open();
        spans.extend(other.iter().map(|text| TextSpan::add(text, buffer)));
    }

    /// See [`Columns::put`](super::Columns::put). `from` is of the same kind.
    pub(super) fn put(&mut self, slots: &[u32], from: &Self, rows: impl Iterator<Item = u32>) {
        let (buffer, spans) = self.open();
        for (slot, row) in slots.iter().zip(rows) {
            spans[*slot as usize] = TextSpan::add(from.get(row as usize), buffer);
        }
    }

    /// A list with other `spans` of the same buffer.
    pub(super) fn with(&self, spans: Vec<TextSpan>) -> Self {
        let mut list = Self { kind: self.kind, buffer: self.buffer.clone(), spans, review_at: 0 };
        // A few cells must not keep a large buffer alive, or make its owner copy it.
        if list.text_bytes() < list.buffer.len() / 4 {
            list.compact();
        }
        list
    }

    /// Makes the buffer its own, so that text can be added.
    fn open(&mut self) -> (&mut String, &mut Vec<TextSpan>) {
        let is_shared = Arc::strong_count(&self.buffer) > 1;
        if is_shared || self.buffer.len() > self.review_at {
            if is_shared || self.text_bytes() < self.buffer.len() / 4 * 3 {
                self.compact();
            }
            self.review_at = self.buffer.len() + self.buffer.len() / 2 + self.spans.len() + 4096;
        }
        (Arc::make_mut(&mut self.buffer), &mut self.spans)
    }

    fn compact(&mut self) {
        let mut buffer = String::with_capacity(self.text_bytes());
        for span in &mut self.spans {
            *span = TextSpan::add(span.of(&self.buffer), &mut buffer);
        }
        self.buffer = buffer.into();
    }
}

/// Makes a column of cells that are mostly texts.
#[derive(Default)]
pub struct TextBuilder {
    kind: Option<TextKind>,
    buffer: String,
    spans: Vec<TextSpan>,
    /// The rows that have no value.
    nulls: Vec<usize>,
    /// All cells so far, once one has come that a [`TextList`] cannot hold.
    values: Option<Vec<Value>>,
}

impl TextBuilder {
    pub fn with_capacity(cells: usize, bytes: usize) -> Self {
        let (buffer, spans) = (String::with_capacity(bytes), Vec::with_capacity(cells));
        Self { buffer, spans, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.values.as_ref().map_or(self.spans.len(), Vec::len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn push(&mut self, kind: TextKind, text: &str) {
        let fits = text.len() <= TextList::LONGEST && *self.kind.get_or_insert(kind) == kind;
        if fits && self.values.is_none() {
            self.spans.push(TextSpan::add(text, &mut self.buffer));
        } else {
            self.push_value(kind.value(text));
        }
    }

    /// Unless this has no value, the column will be one of values.
    pub fn push_value(&mut self, value: Value) {
        if self.values.is_none() && !value.is_bound() {
            self.nulls.push(self.spans.len());
            return self.spans.push(TextSpan::default());
        } else if self.values.is_none() {
            self.values = Some(std::mem::take(self).finish().iter().map(Cow::into_owned).collect());
        }
        self.values.get_or_insert_default().push(value);
    }

    /// Adds the last cell again.
    pub fn repeat(&mut self) {
        if let Some(values) = &mut self.values {
            values.extend(values.last().cloned());
        } else if let Some(last) = self.spans.last().copied() {
            let is_null = self.nulls.last() == Some(&(self.spans.len() - 1));
            self.nulls.extend(is_null.then_some(self.spans.len()));
            self.spans.push(last);
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.spans.truncate(len);
        self.nulls.retain(|row| *row < len);
        self.values.iter_mut().for_each(|values| values.truncate(len));
    }

    /// Gives the cells so far, and keeps room for as many again.
    pub fn take(&mut self) -> Vector {
        std::mem::replace(self, Self::with_capacity(self.spans.len(), self.buffer.len())).finish()
    }

    pub fn finish(self) -> Vector {
        let Self { kind, buffer, spans, nulls, values } = self;
        match (values, kind) {
            (Some(values), _) => Cells::Any(values).into(),
            (None, None) => Cells::Null(spans.len()).into(),
            (None, Some(kind)) => {
                let mut marks = vec![false; if nulls.is_empty() { 0 } else { spans.len() }];
                nulls.into_iter().for_each(|row| marks[row] = true);
                let list = TextList { kind, buffer: buffer.into(), spans, review_at: 0 };
                Vector::new(Cells::Text(list), marks)
            }
        }
    }
}
