//! The table, derived columns and mapping of a stream or a graph.

use crate::Derived;
use crate::spec::{Common, in_written_order};
use crate::table::TableFormat;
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
        let why = "does not apply to an input that is RDF already";
        keys.forbid_table_keys(file, why)?;
        file.forbid(keys.mapping, "mapping", why)?;
        Ok(Self {
            table: Table::triples(),
            derived: Derived::default(),
            mapping: Mapping::identity(),
        })
    }

    pub fn new(keys: &Common<'_>, format: &TableFormat, file: &TomlFile) -> Result<Self> {
        let iri = keys.resolved_iri(file)?;
        let name = iri.rsplit(['/', '#', ':']).find(|part| !part.is_empty()).unwrap_or_default();
        let (table, derived) = table_of(name, keys, format, file)?;
        let mapping = read_mapping(keys, &[(&table, format)], false, file)?;
        Ok(Self { table, derived, mapping })
    }
}

/// The table of a format's columns, with the derived ones after them.
pub(crate) fn table_of(
    name: &str,
    keys: &Common<'_>,
    format: &TableFormat,
    file: &TomlFile,
) -> Result<(Table, Derived)> {
    file.forbid(keys.contexts, "contexts", "applies only to JSON-LD")?;
    format.check_header(keys, file)?;
    let declared = format.columns.iter().map(|field| Column::new(&field.name, field.kind));
    let mut table = Table::new(name, declared);
    derive(keys, &mut table, file).map(|derived| (table, derived))
}

/// Unless `by_name`, the mapping's tables all stand for the first.
pub(crate) fn read_mapping(
    keys: &Common<'_>,
    tables: &[(&Table, &TableFormat)],
    by_name: bool,
    file: &TomlFile,
) -> Result<Mapping> {
    let Some(relative) = keys.mapping else { return Ok(Mapping::default()) };
    let (iri, path) = (keys.resolved_iri(file)?, file.existing(relative)?);
    let (text, name) = (read_text(&path)?, path.to_string_lossy());
    let bare: Vec<_> = tables.iter().map(|(table, _)| Table::clone(table)).collect();
    for warning in eywa_syntax::mapping_warnings(&text, &name, &bare) {
        tracing::warn!("{warning}");
    }
    eywa_syntax::parse_mapping(&text, &name, &iri, &bare, by_name).map_err(|error| match error {
        MappingError::Invalid(error) => error,
        MappingError::UnknownColumn { column, place, .. } => {
            let span = keys.columns.as_ref().map_or(keys.iri.span(), |columns| columns.span());
            let help = tables.first().map(|(table, format)| how_to_declare(&column, table, format));
            Diagnostic::new(format!(
                "the mapping uses the column `{column}` at {place}, which <{iri}> does not declare"
            ))
            .at(file.place(span))
            .help(help.unwrap_or_default())
        }
    })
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

fn how_to_declare(column: &str, table: &Table, format: &TableFormat) -> String {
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
