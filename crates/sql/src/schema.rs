//! The tables and columns that a mapping uses, as the database describes them.

use crate::cell::SqlCell;
use crate::dialect::{Dialect, TypeReading};
use crate::driver::SqlConnection;
use eywa_model::{Column, Diagnostic, Result, Table, Type, nearest};

pub(crate) struct SqlTable {
    /// It has only the columns that the mapping uses.
    pub table: Table,
    /// For each column after the position.
    pub readings: Vec<TypeReading>,
    pub key: RowKey,
}

/// What a row's position is made from.
pub(crate) struct RowKey {
    pub selected: Vec<String>,
    /// The columns of the table that it gives away.
    pub columns: Vec<usize>,
    /// A view has no key, so its rows are told apart by their cells, and equal ones by number.
    pub may_repeat: bool,
}

struct SqlColumn {
    name: String,
    sql_type: String,
    in_key: bool,
}

/// Describes the `wanted` tables, each with the columns named there.
pub(crate) fn read(
    connection: &mut SqlConnection,
    wanted: &[(String, Vec<String>)],
) -> Result<Vec<SqlTable>> {
    let dialect = connection.dialect;
    let listed = connection.fetch_all(dialect.tables(), &[])?;
    let names: Vec<_> = listed.iter().filter_map(|row| Some(row.first()?.text())).collect();
    let mut found: Vec<(usize, Vec<&str>)> = Vec::new();
    for (name, columns) in wanted {
        let index =
            find(name, &names).ok_or_else(|| missing("the database", "table", name, &names))?;
        let columns = columns.iter().map(String::as_str);
        match found.iter_mut().find(|(own, _)| *own == index) {
            Some((_, known)) => known.extend(columns),
            None => found.push((index, columns.collect())),
        }
    }
    let describe = |(index, used): (usize, Vec<&str>)| {
        let rows =
            connection.fetch_all(dialect.columns(), &[SqlCell::Text(names[index].into())])?;
        let columns: Vec<_> = rows.iter().filter_map(|row| SqlColumn::of_row(row)).collect();
        let addressed = listed[index].get(1) == Some(&SqlCell::Int(1));
        SqlTable::new(dialect, names[index], &columns, &used, addressed)
    };
    found.into_iter().map(describe).collect()
}

impl SqlColumn {
    fn of_row(row: &[SqlCell]) -> Option<Self> {
        let [name, sql_type, in_key] = row else { return None };
        let in_key = *in_key == SqlCell::Int(1);
        Some(Self { name: name.text().into(), sql_type: sql_type.text().into(), in_key })
    }
}

impl SqlTable {
    fn new(
        dialect: Dialect,
        name: &str,
        all: &[SqlColumn],
        used: &[&str],
        addressed: bool,
    ) -> Result<Self> {
        let names: Vec<_> = all.iter().map(|column| column.name.as_str()).collect();
        // Where there is no such column, `uuid` is the row's identifier.
        let unknown =
            |own: &&&str| find(own, &names).is_none() && !own.eq_ignore_ascii_case("uuid");
        if let Some(column) = used.iter().find(unknown) {
            return Err(missing(&format!("the table `{name}`"), "column", column, &names));
        }
        let is_used = |index: &usize| used.iter().any(|own| find(own, &names) == Some(*index));
        let kept: Vec<_> = (0..all.len()).filter(is_used).map(|index| &all[index]).collect();
        let reading = |column: &SqlColumn| dialect.reading(&column.name, &column.sql_type);
        let readings: Vec<_> = kept.iter().copied().map(reading).collect();
        let columns =
            kept.iter().zip(&readings).map(|(own, read)| Column::new(&own.name, read.kind));

        let primary: Vec<_> = all.iter().filter(|column| column.in_key).map(reading).collect();
        let address = if addressed { dialect.address(&names) } else { Vec::new() };
        // Beside a rowid, SQLite lets a primary key hold NULL, and an integer one is the rowid.
        let by_address = !address.is_empty() && (primary.is_empty() || dialect == Dialect::Sqlite);
        let in_key = kept.iter().zip(1..).filter(|(own, _)| own.in_key).map(|(_, index)| index);
        let key = if by_address {
            let is_rowid = matches!(*primary, [TypeReading { kind: Type::Integer, .. }]);
            let columns = in_key.filter(|_| is_rowid).collect();
            RowKey { selected: address, columns, may_repeat: false }
        } else if primary.is_empty() {
            let selected = readings.iter().map(|reading| reading.selected.clone()).collect();
            RowKey { selected, columns: (1..=kept.len()).collect(), may_repeat: true }
        } else {
            let selected = primary.into_iter().map(|reading| reading.selected).collect();
            RowKey { selected, columns: in_key.collect(), may_repeat: false }
        };
        Ok(Self { table: Table::new(name, columns), readings, key })
    }

    pub fn reading(&self, column: usize) -> Option<&TypeReading> {
        self.readings.get(column.checked_sub(1)?)
    }
}

/// The index of `name`, or else of the same name in another letter case.
fn find(name: &str, names: &[&str]) -> Option<usize> {
    let lower = name.to_lowercase();
    let exact = names.iter().position(|own| *own == name);
    exact.or_else(|| names.iter().position(|own| own.to_lowercase() == lower))
}

fn missing(owner: &str, what: &str, name: &str, known: &[&str]) -> Diagnostic {
    let error =
        Diagnostic::new(format!("the mapping uses the {what} `{name}`, which {owner} lacks"));
    match nearest(name, known.iter().copied(), 1).first() {
        Some(near) => error.help(format!("the nearest is `{near}`")),
        None => error,
    }
}
