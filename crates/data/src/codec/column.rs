//! The cells of one column in a block.

use super::dictionaries::{Coded, ColumnSlot, Decoder, Encoder};
use super::integers::Integers;
use crate::{Cells, ExactSum, TextKind, TextList, Time, Value, Vector};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// A decimal with at most nine places is a whole number of these in its 128 bits.
const DECIMAL_UNIT: i128 = 1_000_000_000;

#[derive(Debug, Serialize, Deserialize)]
pub enum PackedColumn {
    Int(Integers),
    DateTime(Integers),
    Decimal(Integers),
    Double(Vec<f64>),
    /// The different values, and each row's index among them.
    Any(Vec<Value>, Integers),
    Bool(Integers),
    Node(u64, Integers),
    Sum(Vec<ExactSum>),
    Coded(Coded),
    /// No row has a value.
    Blank,
    /// Not a column, but which rows have no value in the next. That then has only the other rows.
    Nulls(Integers),
    /// Every row has this value.
    Same(Value),
    /// Sums whose totals fit 64 bits, as a column for each of their three parts.
    SmallSums([Integers; 3]),
    /// Short texts end to end, and the length of each.
    Text(TextKind, String, Integers),
}

impl PackedColumn {
    /// `vector` has no marks for nulls.
    pub fn pack(vector: &Vector, slot: ColumnSlot, encoder: &mut Encoder) -> Self {
        let typed = match vector.cells() {
            _ if vector.is_empty() => Some(Self::Blank),
            Cells::Null(_) => Some(Self::Blank),
            Cells::Bool(list) => Some(Self::Bool(Integers::pack(list, i64::from))),
            Cells::Int(list) => Some(Self::Int(Integers::pack(list, |int| int))),
            Cells::DateTime(list) => Some(Self::DateTime(Integers::pack(list, |time| time.0))),
            Cells::Node(origin, list) => Some(Self::Node(*origin, Integers::pack(list, |at| at))),
            Cells::Double(list) => Some(Self::Double(list.clone())),
            Cells::Sum(list) => Some(Self::of_sums(list)),
            Cells::Decimal(list) => (list.iter().all(|decimal| units(*decimal).is_some()))
                .then(|| Self::Decimal(Integers::pack(list, |at| units(at).unwrap_or_default()))),
            Cells::Coded(dictionary, codes) => {
                encoder.pack(slot, dictionary, codes).map(Self::Coded)
            }
            Cells::Text(list) => Self::of_texts(list),
            Cells::Any(values) => Some(Self::of_values(values)),
        };
        typed.unwrap_or_else(|| {
            Self::of_values(&vector.iter().map(|cell| cell.into_owned()).collect::<Vec<_>>())
        })
    }

    fn of_sums(sums: &[ExactSum]) -> Self {
        match sums.iter().map(ExactSum::to_parts).collect::<Option<Vec<_>>>() {
            Some(parts) => {
                Self::SmallSums([0, 1, 2].map(|part| Integers::pack(&parts, |own| own[part])))
            }
            None => Self::Sum(sums.to_vec()),
        }
    }

    /// `None` if the first ones repeat so much that it is shorter to send each once.
    fn of_texts(list: &TextList) -> Option<Self> {
        const SAMPLE: usize = 256;
        let sample = list.iter().take(SAMPLE);
        let different: foldhash::HashSet<_> = sample.clone().collect();
        (2 * different.len() > sample.len()).then(|| {
            let lengths = Vec::from_iter(list.iter().map(|text| text.len() as i64));
            Self::Text(list.kind(), list.iter().collect(), Integers::pack(&lengths, |len| len))
        })
    }

    fn of_values(cells: &[Value]) -> Self {
        let (mut values, mut indexes) = (Vec::new(), HashMap::default());
        let index = |cell| {
            *indexes.entry(cell).or_insert_with(|| {
                values.push(Value::clone(cell));
                values.len() as i64 - 1
            })
        };
        let picks: Vec<i64> = cells.iter().map(index).collect();
        match <[Value; 1]>::try_from(values) {
            Ok([value]) => Self::Same(value),
            Err(values) => Self::Any(values, Integers::pack(&picks, |pick| pick)),
        }
    }

    /// Its `len` cells, and the bytes that they would take as values that share no text.
    pub fn unpack(
        self,
        len: usize,
        slot: ColumnSlot,
        decoder: &mut Decoder,
    ) -> Option<(Vector, usize)> {
        let mut bytes = len * size_of::<Value>();
        let cells = match self {
            Self::Int(ints) => Cells::Int(ints.unpack(len, |int| int)?),
            Self::DateTime(times) => Cells::DateTime(times.unpack(len, Time)?),
            Self::Decimal(units) => {
                Cells::Decimal(units.unpack(len, |units| i128::from(units) * DECIMAL_UNIT)?)
            }
            Self::Double(doubles) => Cells::Double(doubles),
            Self::Bool(bits) => Cells::Bool(bits.unpack(len, |bit| bit != 0)?),
            Self::Node(origin, positions) => Cells::Node(origin, positions.unpack(len, |at| at)?),
            Self::Sum(sums) => {
                bytes +=
                    size_of_val(&sums[..]) + sums.iter().map(ExactSum::heap_memory).sum::<usize>();
                Cells::Sum(sums)
            }
            Self::SmallSums(parts) => {
                let [totals, terms, scales] = parts.map(|part| part.unpack(len, |own| own));
                let parts = totals?.into_iter().zip(terms?).zip(scales?);
                bytes += len * size_of::<ExactSum>();
                Cells::Sum(parts.map(|((a, b), c)| ExactSum::from_parts([a, b, c])).collect())
            }
            Self::Any(values, picks) => {
                let cell = |pick| values.get(usize::try_from(pick).ok()?).cloned();
                let cells: Option<Vec<_>> = picks.unpack(len, cell)?.into_iter().collect();
                let cells = cells?;
                bytes = cells.iter().map(Value::memory).fold(0, usize::saturating_add);
                Cells::Any(cells)
            }
            Self::Same(value) => {
                bytes = value.memory().saturating_mul(len);
                Cells::Any(vec![value; len])
            }
            Self::Text(kind, text, lengths) => {
                bytes += text.len();
                let lengths = lengths.unpack(len, |len| u8::try_from(len).ok())?;
                let lengths: Option<Vec<_>> = lengths.into_iter().collect();
                Cells::Text(TextList::cut(kind, text, &lengths?)?)
            }
            Self::Coded(coded) => return decoder.unpack(slot, coded, len),
            Self::Blank => Cells::Null(len),
            Self::Nulls(_) => return None,
        };
        Some((Vector::from(cells), bytes)).filter(|(vector, _)| vector.len() == len)
    }
}

/// A decimal as a number of [`DECIMAL_UNIT`]s, if it is a whole one. To divide 128 bits is slow, so
/// this shifts the unit's twos out and multiplies by the inverse of its fives, modulo 2⁶⁴.
#[inline]
fn units(decimal: i128) -> Option<i64> {
    const INVERSE: i64 = 0x8e47_ce42_3a2e_9c6d_u64.cast_signed();
    let units = ((decimal >> 9) as i64).wrapping_mul(INVERSE);
    (i128::from(units) * DECIMAL_UNIT == decimal).then_some(units)
}
