//! One or more rows, written column by column.

use super::column::Column;
use super::dictionaries::{Received, Sent};
use super::integers::Integers;
use eywa_model::{Columns, NO_ROW, Time, TimedRows, Value, Vector};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Block {
    len: usize,
    /// Each row's time in a batch, or its count in an answer.
    numbers: Integers,
    /// As in [`TimedRows`], counted from the block's first row.
    late: Vec<(usize, Time)>,
    columns: Vec<Column>,
}

impl Block {
    /// A run takes few bytes to announce, so the number of rows needs a limit of its own.
    pub fn max_rows(width: usize) -> usize {
        const MAX_CELLS: usize = 1 << 16;
        (MAX_CELLS / width.saturating_add(1)).max(1)
    }

    /// Some rows of an output, with their numbers as times.
    pub fn pack(output: usize, rows: &TimedRows, sent: &mut Sent) -> Self {
        let mut columns = Vec::with_capacity(rows.rows.width());
        for (index, vector) in rows.rows.vectors().iter().enumerate() {
            if vector.nulls().is_empty() {
                columns.push(Column::pack(vector, (output, index), sent));
                continue;
            }
            let present = (0..).zip(vector.nulls()).filter(|(_, is_null)| !**is_null);
            let present: Vec<u32> = present.map(|(row, _)| row).collect();
            columns.push(Column::Nulls(Integers::pack(vector.nulls(), i64::from)));
            columns.push(Column::pack(&vector.take(&present), (output, index), sent));
        }
        let numbers = Integers::pack(&rows.times, |time| time.0);
        Self { len: rows.len(), numbers, late: rows.late.clone(), columns }
    }

    /// The rows, with their numbers as times, and the bytes that they would take if no two cells
    /// shared their text. `None` if the block is not of that width, or its parts do not agree.
    pub fn unpack(
        self,
        (output, width): (usize, usize),
        received: &mut Received,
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
                Column::Nulls(nulls) => {
                    let (rows, present) = spread(&nulls.unpack(len, |null| null != 0)?);
                    let (dense, bytes) =
                        columns.next()?.unpack(present, (output, index), received)?;
                    (dense.take(&rows), bytes.saturating_add((len - present) * size_of::<Value>()))
                }
                column => column.unpack(len, (output, index), received)?,
            };
            vectors.push(vector);
            memory = memory.saturating_add(bytes);
        }
        let rows = TimedRows { rows: Columns::from_vectors(len, vectors), times, late };
        columns.next().is_none().then_some((rows, memory))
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
