//! Mappings: ties the cells that one names to the columns of tables. S2SML is read here and in
//! `read`, and RML and R2RML in `rml`.

mod file;
mod read;
mod rml;

pub use rml::{LogicalSource, Reference, Rml, RowOrigin};

use eywa_model::{Diagnostic, Expr, Function, MappedTriple, Mapping, Place, Result, Table};
use eywa_model::{Template, Type, Value, nearest, origin};
use read::{ColumnReference, Document, TemplatePart};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MappingError {
    Invalid(Diagnostic),
    /// The names are as the mapping spells them. The caller knows how to declare a column.
    UnknownColumn {
        table: String,
        column: String,
        place: Place,
    },
}

impl From<Diagnostic> for MappingError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Invalid(diagnostic)
    }
}

/// Reads the mapping of the stream or graph `owner_iri`. Without `check_table_names`, every cell
/// belongs to the first of the `tables`.
pub fn parse_mapping(
    text: &str,
    file: &str,
    owner_iri: &str,
    tables: &[Table],
    check_table_names: bool,
) -> Result<Mapping, MappingError> {
    if let Some(rml) = Rml::read(text, file)? {
        let table = |source: &LogicalSource| {
            if check_table_names { table_named(&source.name, tables) } else { Ok(0) }
        };
        let table_of = rml.sources.iter().map(table).collect::<Result<Vec<_>>>()?;
        return rml.bind(owner_iri, tables, &table_of, !check_table_names);
    }
    let document = Document::read(text, file)?;
    let binder = Binder { document: &document, owner_iri, tables, check_table_names };
    let (mut triples, mut seen) = (Vec::new(), HashSet::new());
    for (parts, table) in document.triples.iter().zip(binder.tables_of_triples()?) {
        let [subject, predicate, object] = parts.each_ref().map(|part| binder.term(part, table));
        let triple = MappedTriple::new(table, [subject?, predicate?, object?]);
        if seen.insert(triple.clone()) {
            triples.push(triple);
        }
    }
    Ok(Mapping { triples, prefixes: document.prefixes, ..Mapping::default() })
}

/// Each table that a mapping names, with its columns, sorted and spelt as there. A `uuid` is
/// among them, though the table need not have it.
pub fn mapping_tables(text: &str, file: &str) -> Result<Vec<(String, Vec<String>)>> {
    if let Some(rml) = Rml::read(text, file)? {
        let table = |source: LogicalSource| match source.origin {
            RowOrigin::Table(name) => {
                Ok((name, source.references.into_iter().map(|own| own.name).collect()))
            }
            _ => Err(Diagnostic::new(format!(
                "the mapping reads `{}`, which is no table of the database",
                source.name
            ))
            .at(Place::new(file, 0, 0))
            .help("name a table with rr:tableName, or leave out `database`")),
        };
        return rml.sources.into_iter().map(table).collect();
    }
    let document = Document::read(text, file)?;
    let mut tables = BTreeMap::<_, BTreeSet<_>>::new();
    for cell in document.triples.iter().flatten().flat_map(TemplatePart::cells) {
        tables.entry(cell.table.clone()).or_default().insert(cell.column.clone());
    }
    Ok(tables.into_iter().map(|(table, columns)| (table, Vec::from_iter(columns))).collect())
}

/// A warning for each plain literal of an S2SML mapping that seems meant to be a cell of `tables`.
pub fn mapping_warnings(text: &str, file: &str, tables: &[Table]) -> Vec<Diagnostic> {
    let (Ok(None), Ok(document)) = (Rml::read(text, file), Document::read(text, file)) else {
        return Vec::new();
    };
    let parts = || document.triples.iter().flatten();
    let named: HashSet<_> =
        parts().flat_map(TemplatePart::cells).map(|cell| &*cell.table).collect();
    let is_name = |name: &str| {
        name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    let cell_in = |text| {
        str::split_once(text, '.').filter(|(table, column)| is_name(table) && is_name(column))
    };
    let is_known = |(table, column)| {
        named.contains(table)
            || tables.iter().any(|own| own.name == table || own.column(column).is_some())
    };
    let warnings = parts().filter_map(|part| {
        let TemplatePart::Constant(Value::Str(text)) = part else { return None };
        let mut holes = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let cell = holes
            .find(|hole| cell_in(hole).is_some())
            .or(cell_in(text).is_some_and(is_known).then_some(text))?;
        let warning = Diagnostic::new(format!(
            "the literal \"{}\" is the same text for every row",
            crate::excerpt(text)
        ));
        Some(
            warning
                .at(document.place_of(cell))
                .help(format!("for the cell's value, write \"{cell}\"^^s2sml:literalMap")),
        )
    });
    warnings.take(10).collect()
}

fn table_named(name: &str, tables: &[Table]) -> Result<usize> {
    let (names, lower) = (|| tables.iter().map(|table| table.name.as_str()), name.to_lowercase());
    let exact = names().position(|own| own == name);
    exact.or_else(|| names().position(|own| own.to_lowercase() == lower)).ok_or_else(|| {
        let error = Diagnostic::new(format!("there is no table `{name}`"));
        match nearest(name, names(), 1).first() {
            Some(name) => error.help(format!("the nearest is `{name}`")),
            None => error,
        }
    })
}

struct Binder<'a> {
    document: &'a Document<'a>,
    owner_iri: &'a str,
    tables: &'a [Table],
    check_table_names: bool,
}

fn blank_labels(triple: &[TemplatePart; 3]) -> impl Iterator<Item = &str> {
    triple.iter().filter_map(|part| match part {
        TemplatePart::Blank(label) => Some(label.as_str()),
        _ => None,
    })
}

impl Binder<'_> {
    fn table_of_cell(&self, cell: &ColumnReference) -> Result<usize> {
        if !self.check_table_names {
            return Ok(0);
        }
        table_named(&cell.table, self.tables)
            .map_err(|error| error.at(self.document.place_of_cell(cell)))
    }

    /// Triples that blank nodes tie together stand for one row, so they share a table.
    fn tables_of_triples(&self) -> Result<Vec<usize>> {
        let triples = &self.document.triples;
        let mut uses = HashMap::<_, Vec<_>>::new();
        for (index, triple) in triples.iter().enumerate() {
            blank_labels(triple).for_each(|label| uses.entry(label).or_default().push(index));
        }
        let mut tables = vec![None; triples.len()];
        for first in 0..triples.len() {
            if tables[first].is_some() {
                continue;
            }
            let (mut tied, mut pending) = (BTreeSet::new(), vec![first]);
            while let Some(index) = pending.pop() {
                tied.insert(index);
                let labels = blank_labels(&triples[index]);
                pending.extend(labels.filter_map(|label| uses.remove(label)).flatten());
            }
            let table = self.one_table(&Vec::from_iter(tied.iter().map(|&at| &triples[at])))?;
            tied.into_iter().for_each(|index| tables[index] = Some(table));
        }
        Ok(tables.into_iter().flatten().collect())
    }

    fn one_table(&self, tied: &[&[TemplatePart; 3]]) -> Result<usize> {
        let mut cells = tied.iter().copied().flatten().flat_map(TemplatePart::cells);
        let Some(first) = cells.next() else {
            return match tied.iter().find_map(|triple| blank_labels(triple).next()) {
                Some(label) if self.tables.len() != 1 => {
                    Err(Diagnostic::new(format!("the blank node _:{label} belongs to no table"))
                        .at(self.document.place_of(&format!("_:{label}")))
                        .help("it is a new node for each row, so give it a triple with a cell"))
                }
                _ => Ok(0),
            };
        };
        let table = self.table_of_cell(first)?;
        for cell in cells {
            if self.table_of_cell(cell)? != table {
                let (a, b) = (&first.table, &cell.table);
                let message = format!("a triple or a blank node uses two tables, `{a}` and `{b}`");
                return Err(Diagnostic::new(message)
                    .at(self.document.place_of_cell(cell))
                    .help("each stands for one row; link tables by giving both the same IRI"));
            }
        }
        Ok(table)
    }

    fn term(&self, part: &TemplatePart, table: usize) -> Result<Expr, MappingError> {
        let table = self.tables.get(table);
        let name = table.map_or("", |table| &table.name);
        let cell =
            |cell: &ColumnReference| match table.and_then(|t| Some((t, t.column(&cell.column)?))) {
                Some((table, index)) => Ok((Expr::Column(index), table.columns[index].kind)),
                None if table.is_some() && cell.column.eq_ignore_ascii_case("uuid") => {
                    Ok((Expr::row_id(origin(&[self.owner_iri, name])), Type::String))
                }
                None => Err(MappingError::UnknownColumn {
                    table: cell.table.clone(),
                    column: cell.column.clone(),
                    place: self.document.place_of_cell(cell),
                }),
            };
        Ok(match part {
            TemplatePart::Constant(value) => Expr::Const(value.clone()),
            TemplatePart::Cell(named) => cell(named)?.0,
            TemplatePart::Blank(label) => Expr::row_node(origin(&[self.owner_iri, name, label])),
            TemplatePart::Template(prefix, holes) => {
                let filled = holes.iter().map(|(named, after)| {
                    cell(named).map(|(argument, kind)| (argument, (kind, after.clone())))
                });
                let (arguments, holes) = filled.collect::<Result<(Vec<_>, Vec<_>), _>>()?;
                let template = Template { prefix: prefix.clone(), holes };
                Expr::Call(Function::Template(template.into()), arguments)
            }
        })
    }
}
