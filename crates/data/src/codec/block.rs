//! One or more rows, written column by column.

use super::column::PackedColumn;
use super::dictionaries::{Decoder, Encoder, SHORT_VALUE};
use super::integers::Integers;
use crate::{Cells, Columns, NO_ROW, Time, TimedRows, Value, Vector};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Block {
    len: usize,
    /// Each row's time in a batch, or its count in an answer.
    numbers: Integers,
    /// As in [`TimedRows`], counted from the block's first row.
    late: Vec<(usize, Time)>,
    columns: Vec<PackedColumn>,
}

impl Encoder {
    /// Cuts the rows of an output into blocks. Each is given with the memory of its rows.
    pub fn encode(&mut self, output: usize, rows: &TimedRows, give: &mut impl FnMut(Block, usize)) {
        let (len, most) = (rows.len(), Block::max_rows(rows.rows.width()));
        if len == 0 {
            return;
        } else if len > most {
            return self.encode_parts(output, rows, most, give);
        }
        let cells = rows.rows.vectors().iter().map(|vector| memory(vector));
        let memory = cells.fold(size_of_val(&rows.times[..]), usize::saturating_add);
        if memory > Block::FULL && len > 1 {
            return self.encode_parts(output, rows, len / memory.div_ceil(Block::FULL), give);
        }
        give(Block::pack(output, rows, self), memory);
    }

    /// Encodes so many rows at a time.
    fn encode_parts(
        &mut self,
        output: usize,
        rows: &TimedRows,
        each: usize,
        give: &mut impl FnMut(Block, usize),
    ) {
        let each = each.max(1);
        for start in (0..rows.len()).step_by(each) {
            self.encode(output, &rows.slice(start..rows.len().min(start + each)), give);
        }
    }
}

impl Decoder {
    /// A block's rows, and the bytes that they would take if no two cells shared their text. `None`
    /// if the block is not of that width, or its parts do not agree.
    pub fn decode(
        &mut self,
        block: Block,
        output: usize,
        width: usize,
    ) -> Option<(TimedRows, usize)> {
        block.unpack((output, width), self)
    }
}

impl Block {
    /// A block of several rows takes no more memory than this.
    pub const FULL: usize = 512 << 10;

    /// A run takes few bytes to announce, so the number of rows needs a limit of its own.
    fn max_rows(width: usize) -> usize {
        const MAX_CELLS: usize = 1 << 16;
        (MAX_CELLS / width.saturating_add(1)).max(1)
    }

    fn pack(output: usize, rows: &TimedRows, encoder: &mut Encoder) -> Self {
        let mut columns = Vec::with_capacity(rows.rows.width());
        for (index, vector) in rows.rows.vectors().iter().enumerate() {
            if vector.nulls().is_empty() {
                columns.push(PackedColumn::pack(vector, (output, index), encoder));
                continue;
            }
            let present = (0..).zip(vector.nulls()).filter(|(_, is_null)| !**is_null);
            let present: Vec<u32> = present.map(|(row, _)| row).collect();
            columns.push(PackedColumn::Nulls(Integers::pack(vector.nulls(), i64::from)));
            columns.push(PackedColumn::pack(&vector.take(&present), (output, index), encoder));
        }
        let numbers = Integers::pack(&rows.times, |time| time.0);
        Self { len: rows.len(), numbers, late: rows.late.clone(), columns }
    }

    fn unpack(
        self,
        (output, width): (usize, usize),
        decoder: &mut Decoder,
    ) -> Option<(TimedRows, usize)> {
        let Self { len, numbers, late, columns } = self;
        (len <= Self::max_rows(width)).then_some(())?;
        let times = numbers.unpack(len, Time)?;
        let is_late = |&(index, due): &(usize, Time)| times.get(index).is_some_and(|t| *t < due);
        (late.is_sorted_by(|a, b| a.0 < b.0) && late.iter().all(is_late)).then_some(())?;

        let (mut columns, mut memory) = (columns.into_iter(), size_of_val(&times[..]));
        let mut vectors = Vec::<Vector>::with_capacity(width);
        for index in 0..width {
            let (vector, bytes) = match columns.next()? {
                PackedColumn::Nulls(nulls) => {
                    let (rows, present) = spread(&nulls.unpack(len, |null| null != 0)?);
                    let (dense, bytes) =
                        columns.next()?.unpack(present, (output, index), decoder)?;
                    (dense.take(&rows), bytes.saturating_add((len - present) * size_of::<Value>()))
                }
                column => column.unpack(len, (output, index), decoder)?,
            };
            vectors.push(vector);
            memory = memory.saturating_add(bytes);
        }
        let rows = TimedRows { rows: Columns::from_vectors(len, vectors), times, late };
        columns.next().is_none().then_some((rows, memory))
    }
}

/// Unlike [`Vector::memory`], it is never too low, so it misses no long text.
fn memory(vector: &Vector) -> usize {
    match vector.cells() {
        Cells::Coded(dictionary, codes) if dictionary.memory() <= Block::FULL / 4 => {
            dictionary.memory() + size_of_val(&codes[..])
        }
        Cells::Coded(dictionary, codes) if dictionary.largest() <= SHORT_VALUE => {
            dictionary.largest() * codes.len()
        }
        Cells::Coded(..) | Cells::Any(_) => {
            vector.iter().map(|cell| Value::memory(&cell)).fold(0, usize::saturating_add)
        }
        Cells::Text(list) => list.text_bytes() + vector.len() * size_of::<Value>(),
        _ => vector.memory(),
    }
}

/// For each row, its number among those that have a value; and how many those are.
fn spread(nulls: &[bool]) -> (Vec<u32>, usize) {
    let mut present = 0;
    let number = |is_null: &bool| {
        present += u32::from(!is_null);
        if *is_null { NO_ROW } else { present - 1 }
    };
    (nulls.iter().map(number).collect(), present as usize)
}
