//! What an RML mapping adds to a node file: the columns, the path of the rows, and a graph's files.

use crate::spec::Common;
use crate::table::{Field, JsonPath, Lists, TableFormat, same_name};
use crate::text::read_text;
use crate::toml_file::TomlFile;
use eywa_model::{Diagnostic, Result, Type};
use eywa_syntax::{LogicalSource, Rml, RowOrigin};
use std::path::{Path, PathBuf};

/// The logical sources of an entry's mapping. S2SML has none.
pub(crate) fn sources(keys: &Common<'_>, file: &TomlFile) -> Result<Vec<LogicalSource>> {
    let Some(mapping) = keys.mapping else { return Ok(Vec::new()) };
    let path = file.existing(mapping)?;
    let (text, name) = (read_text(&path)?, path.to_string_lossy());
    Ok(Rml::read(&text, &name)?.map_or(Vec::new(), |rml| rml.sources))
}

/// The sources of a stream's mapping as one, since the node file says where its rows come from.
pub(crate) fn merged(keys: &Common<'_>, file: &TomlFile) -> Result<Option<LogicalSource>> {
    let mut sources = sources(keys, file)?.into_iter();
    let Some(mut first) = sources.next() else { return Ok(None) };
    for other in sources {
        if other.iterator != first.iterator {
            let message = "a stream has one kind of row, but its mapping has different iterators";
            let error = file.error(keys.mapping.as_ref().unwrap_or(keys.iri), message);
            return Err(error.help("give each iterator a stream and a mapping of its own"));
        }
        first.references.extend(other.references);
    }
    Ok(Some(first))
}

/// The file that a source names.
pub(crate) fn file_of(source: &LogicalSource, mapping: &Path) -> Result<PathBuf> {
    match &source.origin {
        RowOrigin::File { path, is_beside_mapping: true } => {
            Ok(mapping.with_file_name("").join(path))
        }
        RowOrigin::File { path, .. } => Ok(path.into()),
        RowOrigin::Table(name) => {
            Err(Diagnostic::new(format!("the mapping reads the table `{name}`"))
                .help("add database = \"sqlite:...\" or \"postgres://...\""))
        }
        RowOrigin::Other(what) => {
            Err(Diagnostic::new(format!("the mapping reads {what}, which Eywa does not open"))
                .help("say where the rows are with `file` or `database`"))
        }
    }
}

impl TableFormat {
    /// Adds the columns and the path of the rows that the node file leaves to the mapping.
    pub(crate) fn follow_mapping(
        &mut self,
        source: &LogicalSource,
        keys: &Common<'_>,
    ) -> Result<()> {
        let is_declared = keys.columns.is_some();
        let derived = keys.derived.iter().flat_map(|all| all.get_ref().keys());
        let has_lists = source.references.iter().any(|reference| reference.is_list);
        // Declared columns of plain objects are read as without a mapping, which is the quickest.
        let is_flat =
            |iterator: &str| is_declared && !has_lists && matches!(iterator, "$" | "$[*]");
        let iterator = source.iterator.as_deref().filter(|iterator| !is_flat(iterator));
        if let Some(iterator) = iterator {
            self.rows = self.rows.take().map_or_else(|| JsonPath::new(iterator), Ok).map(Some)?;
            self.lists = self.lists.or(Some(Lists::Product));
        }
        let kind =
            if source.iterator.is_some() && source.keeps_types { Type::Any } else { Type::String };
        let derived: Vec<_> = derived.map(|name| name.get_ref()).collect();
        for reference in source
            .references
            .iter()
            .filter(|own| !derived.iter().any(|name| same_name(name, &own.name)))
        {
            let is_it = |field: &Field| {
                field.name == reference.name
                    || (is_declared && same_name(&field.name, &reference.name))
            };
            if !self.columns.iter().any(is_it) && (!is_declared || reference.is_list) {
                self.columns.push(Field::new(&reference.name, kind));
            }
            if let Some(field) = self.columns.iter_mut().find(|field| is_it(field))
                && let Some(path) = reference.path.as_ref().filter(|_| iterator.is_some())
            {
                field.path = path.replacen('$', "@", 1);
                if reference.is_list {
                    (field.kind, field.items) = (Type::Any, Some(kind));
                }
            }
        }
        Ok(())
    }
}
