//! A database's tables, and scans of them.

use crate::cell::SqlCell;
use crate::condition::SqlCondition;
use crate::dialect::Dialect;
use crate::driver::{DatabaseTarget, SqlConnection};
use crate::schema::{self, SqlTable};
use eywa_model::{Diagnostic, Expr, POSITION, Result, Rows, Select, Table, Time, Value};
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The tables of a database that one mapping uses. It holds no connection.
pub struct Database {
    target: DatabaseTarget,
    tables: Arc<[SqlTable]>,
}

/// A read-only transaction: all its scans see the same data. It blocks, so it does not belong in
/// asynchronous code.
pub struct DatabaseSnapshot {
    connection: SqlConnection,
    tables: Arc<[SqlTable]>,
    warnings: Vec<Diagnostic>,
}

impl Database {
    /// Reads the schema of the `wanted` tables and columns. `url` is `sqlite:PATH` or
    /// `postgres://USER@HOST/NAME`, and may not hold the password.
    pub fn open(
        url: &str,
        password: Option<&str>,
        wanted: &[(String, Vec<String>)],
    ) -> Result<Self> {
        let target = DatabaseTarget::parse(url, password)?;
        let tables = schema::read(&mut target.connect()?, wanted)?;
        Ok(Self { target, tables: tables.into() })
    }

    pub fn tables(&self) -> Vec<Table> {
        self.tables.iter().map(|table| table.table.clone()).collect()
    }

    /// For each table, the columns that a row's position gives away.
    pub fn keys(&self) -> Vec<Vec<usize>> {
        self.tables.iter().map(|table| table.key.columns.clone()).collect()
    }

    pub fn snapshot(&self) -> Result<DatabaseSnapshot> {
        Ok(DatabaseSnapshot {
            connection: self.target.connect()?,
            tables: self.tables.clone(),
            warnings: Vec::new(),
        })
    }
}

impl DatabaseSnapshot {
    /// What `select` makes of a table. It fails once that takes more than `memory` bytes.
    pub fn scan(&mut self, table: usize, select: &Select, memory: usize) -> Result<Rows> {
        let table =
            self.tables.get(table).ok_or_else(|| Diagnostic::new("there is no such table"))?;
        let mut needed: BTreeSet<_> = select.expressions().flat_map(Expr::columns).collect();
        let dialect = self.connection.dialect;
        // In SQLite any cell may be a misfit, whose warning names the row, and the key comes free.
        let keyed =
            needed.remove(&POSITION) || (dialect == Dialect::Sqlite && !table.key.may_repeat);
        let key: &[String] = if keyed { &table.key.selected } else { &[] };
        let readings = needed.iter().filter_map(|column| Some((*column, table.reading(*column)?)));
        let readings: Vec<_> = readings.collect();

        let selected = readings.iter().map(|(_, reading)| &reading.selected).chain(key);
        let selected: Vec<_> = selected.map(String::as_str).collect();
        let selected = if selected.is_empty() { "NULL".to_owned() } else { selected.join(", ") };
        let filter = Expr::conjuncts(select.filter.clone());
        let condition =
            SqlCondition::new(dialect, self.connection.last_character(), table, &filter);
        let (name, clause) = (dialect.quote(&table.table.name), condition.clause());

        let mut row = vec![Value::Null; table.table.columns.len()];
        let (mut found, mut bytes) = (Rows::new(select.columns.len()), 0usize);
        let mut positions = Positions { repeats: table.key.may_repeat.then(HashMap::default) };
        let sql = format!("SELECT {selected} FROM {name}{clause}");
        self.connection.fetch(&sql, &condition.parameters, &mut |cells| {
            let key = cells.get(readings.len()..).unwrap_or_default();
            for ((column, reading), cell) in readings.iter().zip(cells) {
                row[*column] = cell.value(reading.kind).unwrap_or_else(|| {
                    if !reading.warned.swap(true, Ordering::Relaxed) {
                        self.warnings.push(misfit(table, *column, key, cell));
                    }
                    Value::Null
                });
            }
            row[POSITION] = positions.of(key);
            if select.keeps(&row, Time::default()) {
                let cells = select.project(&row, Time::default());
                found.push(cells.inspect(|cell| bytes = bytes.saturating_add(cell.memory())));
            }
            if bytes.saturating_add(positions.memory()) > memory {
                Err(too_large(table))
            } else {
                Ok(())
            }
        })?;
        Ok(found)
    }

    /// The first cell that did not fit, for each column that no earlier scan has warned of.
    pub fn take_warnings(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings)
    }

    /// Whether a scan has failed for a reason that may pass, such as a lock or a lost connection.
    pub fn was_interrupted(&self) -> bool {
        self.connection.was_interrupted()
    }
}

/// Makes rows' positions from their keys.
struct Positions {
    /// How often each key has been seen, where keys may repeat.
    repeats: Option<HashMap<u64, i64>>,
}

impl Positions {
    fn of(&mut self, key: &[SqlCell]) -> Value {
        let hash = || key.iter().fold(0, |seed, cell| cell.hash(seed));
        let hash = match (&mut self.repeats, key) {
            (None, [SqlCell::Int(int)]) => return Value::Int(*int),
            (None, _) => hash(),
            (Some(repeats), _) => {
                let count = repeats.entry(hash()).or_default();
                *count += 1;
                SqlCell::Int(*count).hash(hash())
            }
        };
        Value::Int((hash >> 1).cast_signed())
    }

    fn memory(&self) -> usize {
        self.repeats.as_ref().map_or(0, |repeats| repeats.capacity() * size_of::<(u64, i64)>())
    }
}

fn misfit(table: &SqlTable, column: usize, key: &[SqlCell], cell: &SqlCell) -> Diagnostic {
    let parts = table.key.selected.iter().zip(key).map(|(name, cell)| format!("{name} = {cell}"));
    let row = match parts.collect::<Vec<_>>().join(" and ") {
        parts if parts.is_empty() || table.key.may_repeat => String::new(),
        parts => format!(" where {parts}"),
    };
    let (table, column) = (&table.table.name, &table.table.columns[column]);
    let (name, kind) = (&column.name, column.kind);
    Diagnostic::new(format!(
        "`{table}.{name}` holds {cell}{row}, which is no {kind}; such cells have no value"
    ))
    .help("correct the value, or map a view that converts the column")
}

fn too_large(table: &SqlTable) -> Diagnostic {
    let name = &table.table.name;
    Diagnostic::new(format!(
        "the rows of the table `{name}` need more memory than the source allows"
    ))
    .help("ask for fewer, or raise `memory` in the source's [limits]")
}
