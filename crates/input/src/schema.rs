//! The table, derived columns and mapping of a stream or a graph.

use crate::Derived;
use crate::spec::{Common, in_written_order};
use crate::table::Format;
use crate::text::read_text;
use crate::toml_file::TomlFile;
use eywa_model::{Column, Diagnostic, Mapping, Result, Table, Type, nearest};
use eywa_syntax::MappingError;

pub(crate) struct Schema {
    pub table: Table,
    pub derived: Derived,
    pub mapping: Mapping,
}

impl Schema {
    /// For an input that is RDF already.
    pub fn triples(keys: &Common<'_>, file: &TomlFile) -> Result<Self> {
        let why = "does not apply to a file that is RDF already";
        keys.forbid_table_keys(file, why)?;
        file.forbid(keys.mapping, "mapping", why)?;
        Ok(Self {
            table: Table::triples(),
            derived: Derived::default(),
            mapping: Mapping::identity(),
        })
    }

    pub fn new(keys: &Common<'_>, format: &Format, file: &TomlFile) -> Result<Self> {
        format.check_header(keys, file)?;
        let iri = keys.resolved_iri(file)?;
        let name = iri.rsplit(['/', '#', ':']).find(|part| !part.is_empty()).unwrap_or_default();
        let declared = format.columns.iter().map(|field| Column::new(&field.name, field.kind));
        let mut table = Table::new(name, declared);
        let derived = derive(keys, &mut table, file)?;
        let Some(relative) = keys.mapping else {
            return Ok(Self { table, derived, mapping: Mapping::default() });
        };
        let path = file.existing(relative)?;
        let (text, tables) = (read_text(&path)?, std::slice::from_ref(&table));
        match eywa_syntax::parse_mapping(&text, &path.to_string_lossy(), &iri, tables, false) {
            Ok(mapping) => Ok(Self { table, derived, mapping }),
            Err(MappingError::Invalid(error)) => Err(error),
            Err(MappingError::UnknownColumn { column, place, .. }) => {
                let span = keys.columns.as_ref().map_or(keys.iri.span(), |columns| columns.span());
                Err(Diagnostic::new(format!(
                    "the mapping uses the column `{column}` at {place}, which <{iri}> does not declare"
                ))
                .at(file.place(span))
                .help(how_to_declare(&column, &table, format)))
            }
        }
    }
}

fn derive(keys: &Common<'_>, table: &mut Table, file: &TomlFile) -> Result<Derived> {
    let mut derived = Derived::default();
    for (name, text) in in_written_order(keys.derived) {
        if table.column(name.get_ref()).is_some() {
            return Err(file
                .error(name, format!("there is a column `{}` already", name.get_ref()))
                .help("give the derived column a name of its own"));
        }
        let expr = eywa_syntax::parse_expression(text.get_ref(), table);
        derived.columns.push((table.columns.len(), expr.map_err(|error| file.blame(text, error))?));
        table.columns.push(Column::new(name.get_ref(), Type::Any));
    }
    Ok(derived)
}

fn how_to_declare(column: &str, table: &Table, format: &Format) -> String {
    let key = toml_key(column);
    if matches!(&format.time[..], [time] if time.name.eq_ignore_ascii_case(column)) {
        return format!("add {key} = \"dateTime\" to `columns`");
    }
    let add =
        format!("add {key} = \"string\" to `columns`, or \"integer\", \"double\" or another type");
    let declared = table.columns.iter().skip(1).map(|column| column.name.as_str());
    match nearest(column, declared, 1).first() {
        Some(near) => format!("{add}; the nearest declared column is `{near}`"),
        None => add,
    }
}

/// A name as a node file writes it before `=`.
pub(crate) fn toml_key(name: &str) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare && !name.is_empty() { name.into() } else { toml::Value::from(name).to_string() }
}
