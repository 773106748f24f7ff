//! A table that holds a query's results.
//!
//! Each row has the query's name, a time, and a column for each variable, so queries can share a
//! table. The table `eywa_outputs` has the number of the last report that each has written there,
//! and changes in the same transaction as the rows.

use crate::cell::SqlCell;
use crate::dialect::Dialect;
use crate::driver::{DatabaseTarget, SqlConnection};
use eywa_model::{Diagnostic, Result, Time, Value};
use std::fmt;

const MARKS: &str = "eywa_outputs";
/// PostgreSQL would cut a longer name short.
const LONGEST_NAME: usize = 63;
/// An INSERT ends with the row that reaches this many parameters.
const PARAMETERS: usize = 2000;

/// Where a query's results are written. It holds no connection.
pub struct ResultTable {
    target: DatabaseTarget,
    name: String,
    query: String,
    /// The names of the columns for the query's name and the time.
    own: [&'static str; 2],
}

/// What one report does to a table.
pub struct TableEdits {
    /// A report whose number has been passed is left out. One with no number is always applied.
    pub number: Option<u64>,
    /// The names of the cells of its rows.
    pub columns: Vec<String>,
    pub edits: Vec<TableEdit>,
}

pub enum TableEdit {
    Insert(Time, Vec<Value>),
    /// Deletes one row that has these cells, whatever its time.
    Remove(Vec<Value>),
    /// Deletes the rows that have this time.
    Clear(Time),
}

/// Why nothing was written.
#[derive(Debug)]
pub enum WriteFailure {
    /// It may pass with time, or once someone has mended the database.
    Passing(Diagnostic),
    /// A value does not fit its column, or breaks a constraint.
    Unfit(Diagnostic),
}

/// A transaction on the table.
struct TableTransaction<'a> {
    table: &'a ResultTable,
    connection: SqlConnection,
    columns: Vec<ResultColumn>,
    /// Rows that wait for one INSERT: the list of its columns, that of its rows, and their cells.
    inserts: (String, Vec<String>, Vec<SqlCell>),
}

struct ResultColumn {
    name: String,
    /// Its type in PostgreSQL, without and with a length or a precision.
    kind: String,
    exact_kind: String,
}

impl ResultTable {
    /// `url` is `sqlite:PATH` or `postgres://USER@HOST/NAME`.
    pub fn new(
        url: &str,
        password: Option<&str>,
        name: &str,
        query: &str,
        variables: &[String],
    ) -> Result<Self> {
        let is_fit = |name: &str| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains('\0');
        if !is_fit(name)
            || name.eq_ignore_ascii_case(MARKS)
            || !variables.iter().all(|own| is_fit(own))
        {
            let message =
                format!("a table and its columns need names of 1 to {LONGEST_NAME} bytes");
            return Err(Diagnostic::new(message)
                .help("add `?table=NAME` to the URL, or rename the variable"));
        }
        let count =
            |name: &str| variables.iter().filter(|own| own.eq_ignore_ascii_case(name)).count();
        if let Some(name) = variables.iter().find(|name| count(name) > 1) {
            return Err(Diagnostic::new(format!(
                "?{name} and another variable differ only in case"
            )));
        }
        let own = [("query", "report-query"), ("time", "report-time")]
            .map(|(usual, other)| if count(usual) == 0 { usual } else { other });
        let target = DatabaseTarget::for_writing(url, password)?;
        Ok(Self { target, name: name.to_owned(), query: query.to_owned(), own })
    }

    /// Applies some reports in one transaction. `writer` tells their numbers from those of an earlier
    /// query of this name. If the table `is_present` results, that one's rows go first.
    pub fn write(
        &self,
        writer: u64,
        is_present: bool,
        reports: &[TableEdits],
    ) -> Result<(), WriteFailure> {
        let connection = self.target.connect().map_err(WriteFailure::Passing)?;
        let mut writing = TableTransaction {
            table: self,
            connection,
            columns: Vec::new(),
            inserts: Default::default(),
        };
        let writer = format!("{writer:016x}");
        let mut last = writing.prepare(&writer, is_present).map_err(WriteFailure::Passing)?;
        let mut apply = || {
            for report in reports
                .iter()
                .filter(|report| report.number.is_none_or(|own| Some(own) > last))
                .collect::<Vec<_>>()
            {
                report.edits.iter().try_for_each(|edit| writing.edit(&report.columns, edit))?;
                last = last.max(report.number);
            }
            writing.insert_rows()?;
            writing.mark(&writer, last)?;
            writing.connection.commit()
        };
        apply().map_err(|why| match writing.connection.met_unfit_data() {
            true => WriteFailure::Unfit(why),
            false => WriteFailure::Passing(why),
        })
    }
}

impl fmt::Display for ResultTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the table {} of {}", self.name, self.target.name)
    }
}

impl TableTransaction<'_> {
    fn dialect(&self) -> Dialect {
        self.connection.dialect
    }

    fn name(&self) -> String {
        self.dialect().quote(&self.table.name)
    }

    fn run(&mut self, sql: &str, parameters: &[SqlCell]) -> Result<Vec<Vec<SqlCell>>> {
        self.connection.fetch_all(sql, parameters)
    }

    fn columns_of(&mut self, table: &str) -> Result<Vec<ResultColumn>> {
        let rows = self.run(self.dialect().column_types(), &[SqlCell::Text(table.to_owned())])?;
        let text =
            |row: &[SqlCell], index: usize| row.get(index).map_or("", SqlCell::text).to_owned();
        let column = |row: &Vec<SqlCell>| ResultColumn {
            name: text(row, 0),
            kind: text(row, 1),
            exact_kind: text(row, 2),
        };
        Ok(rows.iter().map(column).collect())
    }

    /// Makes what is missing, and gives the number of the writer's last report. Its row in
    /// `eywa_outputs` stays locked, so a transaction that a killed writer has left cannot interfere.
    fn prepare(&mut self, writer: &str, is_present: bool) -> Result<Option<u64>> {
        if self.columns_of(MARKS)?.is_empty() {
            let columns = "results text, query text, writer text NOT NULL, number bigint NOT NULL";
            self.run(
                &format!("CREATE TABLE {MARKS} ({columns}, PRIMARY KEY (results, query))"),
                &[],
            )?;
        }
        let (dialect, name, key) = (self.dialect(), self.name(), self.key());
        let [first, second] = [1, 2].map(|number| dialect.placeholder(number));
        let lock = format!(
            "INSERT INTO {MARKS} VALUES ({first}, {second}, '', -1) ON CONFLICT (results, query)
            DO UPDATE SET number = {MARKS}.number RETURNING writer, number"
        );
        let mark = self.run(&lock, &key)?.pop().unwrap_or_default();
        let [query, time] = self.table.own;
        self.columns = self.columns_of(&self.table.name)?;
        if self.columns.is_empty() {
            let kind = dialect.type_for(&Value::DateTime(Time(0)));
            let [query, time] = [query, time].map(|own| dialect.quote(own));
            self.run(&format!("CREATE TABLE {name} ({query} text, {time} {kind})"), &[])?;
            self.run(&dialect.create_index(&self.table.name, &time), &[])?;
            self.columns = self.columns_of(&self.table.name)?;
        }
        if let [found, SqlCell::Int(number)] = &*mark
            && found.text() == writer
        {
            return Ok(u64::try_from(*number).ok());
        }
        if is_present {
            self.delete(&[], false)?;
        }
        Ok(None)
    }

    fn key(&self) -> [SqlCell; 2] {
        [&self.table.name, &self.table.query].map(|text| SqlCell::Text(text.clone()))
    }

    fn mark(&mut self, writer: &str, number: Option<u64>) -> Result<()> {
        let [a, b, c, d] = [1, 2, 3, 4].map(|number| self.dialect().placeholder(number));
        let update = format!(
            "UPDATE {MARKS} SET writer = {a}, number = {b} WHERE results = {c} AND query = {d}"
        );
        let values =
            [SqlCell::Text(writer.to_owned()), SqlCell::Int(number.map_or(-1, u64::cast_signed))];
        self.run(&update, &[values, self.key()].concat()).map(drop)
    }

    fn edit(&mut self, names: &[String], edit: &TableEdit) -> Result<()> {
        let named =
            |row: &[Value]| names.iter().map(String::as_str).zip(row.to_vec()).collect::<Vec<_>>();
        let time = |time: &Time| (self.table.own[1], Value::DateTime(*time));
        match edit {
            TableEdit::Insert(at, row) => self.insert(&[vec![time(at)], named(row)].concat()),
            TableEdit::Remove(row) => self.delete(&named(row), true),
            TableEdit::Clear(at) => self.delete(&[time(at)], false),
        }
    }

    /// The place of a cell's column. It is added when it first has a value, which gives its type.
    fn column(&mut self, name: &str, value: &Value) -> Result<Option<usize>> {
        let find =
            |all: &[ResultColumn]| all.iter().position(|own| own.name.eq_ignore_ascii_case(name));
        if find(&self.columns).is_none() && value.is_bound() {
            let (column, kind) = (self.dialect().quote(name), self.dialect().type_for(value));
            self.run(&format!("ALTER TABLE {} ADD COLUMN {column} {kind}", self.name()), &[])?;
            self.columns = self.columns_of(&self.table.name)?;
        }
        Ok(find(&self.columns))
    }

    /// The query's name and these cells, each with the place of its column.
    fn placed(&mut self, cells: &[(&str, Value)]) -> Result<Vec<(usize, Value)>> {
        let (query, mut placed) =
            ((self.table.own[0], Value::string(&self.table.query)), Vec::new());
        for (name, value) in std::iter::once(&query).chain(cells) {
            placed.extend(self.column(name, value)?.map(|place| (place, value.clone())));
        }
        Ok(placed)
    }

    fn insert(&mut self, cells: &[(&str, Value)]) -> Result<()> {
        let (cells, dialect) = (self.placed(cells)?, self.dialect());
        let names: Vec<_> =
            cells.iter().map(|(place, _)| dialect.quote(&self.columns[*place].name)).collect();
        if self.inserts.0 != names.join(", ") || self.inserts.2.len() >= PARAMETERS {
            self.insert_rows()?;
        }
        let (list, rows, parameters) = &mut self.inserts;
        let bind = |(place, value): &(usize, Value)| {
            dialect.bind(value, &self.columns[*place].kind, parameters)
        };
        rows.push(format!("({})", cells.iter().map(bind).collect::<Vec<_>>().join(", ")));
        *list = names.join(", ");
        Ok(())
    }

    fn insert_rows(&mut self) -> Result<()> {
        let (list, rows, parameters) = std::mem::take(&mut self.inserts);
        if rows.is_empty() {
            return Ok(());
        }
        let insert = format!("INSERT INTO {} ({list}) VALUES {}", self.name(), rows.join(", "));
        self.run(&insert, &parameters).map(drop)
    }

    /// Deletes the query's rows that have these cells, or only one of them.
    fn delete(&mut self, cells: &[(&str, Value)], only_one: bool) -> Result<()> {
        self.insert_rows()?;
        let (cells, dialect, name) = (self.placed(cells)?, self.dialect(), self.name());
        let mut parameters = Vec::new();
        let equality = |(place, value): &(usize, Value)| {
            let ResultColumn { name, exact_kind, .. } = &self.columns[*place];
            // A column that has rounded a value must be compared with one that is rounded alike.
            match (dialect.quote(name), value.is_bound()) {
                (name, true) => {
                    format!("{name} = {}", dialect.bind(value, exact_kind, &mut parameters))
                }
                (name, false) => format!("{name} IS NULL"),
            }
        };
        let mut condition = cells.iter().map(equality).collect::<Vec<_>>().join(" AND ");
        if only_one {
            let names: Vec<_> = self.columns.iter().map(|column| &*column.name).collect();
            let address =
                dialect.address(&names).join(", ").replace("::int8", "").replace("::text", "");
            condition =
                format!("({address}) = (SELECT {address} FROM {name} WHERE {condition} LIMIT 1)");
        }
        self.run(&format!("DELETE FROM {name} WHERE {condition}"), &parameters).map(drop)
    }
}

impl Dialect {
    /// Lists a table's columns with their types, or nothing if there is no such table.
    fn column_types(self) -> &'static str {
        match self {
            Self::Sqlite => "SELECT name, type, type FROM pragma_table_info(?)",
            Self::Postgres => {
                "SELECT attname::text, format_type(atttypid, -1), format_type(atttypid, atttypmod) \
                 FROM pg_attribute WHERE attrelid = to_regclass(quote_ident($1)) \
                 AND attnum > 0 AND NOT attisdropped"
            }
        }
    }

    /// A sum may be whole one time and not the next, so no column is made for whole numbers alone.
    fn type_for(self, value: &Value) -> &'static str {
        match (value, self) {
            (Value::Bool(_), _) => "boolean",
            (Value::Int(_) | Value::Decimal(_), _) => "numeric",
            (Value::Float(_) | Value::Double(_), _) => "double precision",
            (Value::DateTime(_), Self::Postgres) => "timestamptz",
            (Value::DateTime(_), Self::Sqlite) => "datetime",
            _ => "text",
        }
    }

    fn create_index(self, table: &str, column: &str) -> String {
        let index = match self {
            Self::Sqlite => format!("IF NOT EXISTS {}", self.quote(&format!("{table} by time"))),
            Self::Postgres => String::new(),
        };
        format!("CREATE INDEX {index} ON {} ({column})", self.quote(table))
    }

    /// Adds a value to the parameters, and gives the expression for it in a column of this type.
    fn bind(self, value: &Value, kind: &str, parameters: &mut Vec<SqlCell>) -> String {
        let text = match value.blank_label() {
            Some(label) => format!("_:{label}"),
            None => value.text().unwrap_or_default().into_owned(),
        };
        parameters.push(match (value, value.as_double(), self) {
            (Value::Null, ..) => return "NULL".to_owned(),
            (Value::Bool(truth), _, Self::Sqlite) => SqlCell::Int((*truth).into()),
            (Value::Int(int), _, Self::Sqlite) => SqlCell::Int(*int),
            (_, Some(real), Self::Sqlite) if !real.is_nan() => SqlCell::Real(real),
            // PostgreSQL has no way to store a NUL, and would refuse the whole report for it.
            (.., Self::Postgres) => SqlCell::Text(text.replace('\0', "\u{fffd}")),
            _ => SqlCell::Text(text),
        });
        match self {
            Self::Sqlite => self.placeholder(parameters.len()),
            Self::Postgres => format!("CAST({} AS {kind})", self.placeholder(parameters.len())),
        }
    }
}
