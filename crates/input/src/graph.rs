//! A static graph of a node file: an RDF file, a mapped table, or a mapped database.

use crate::rdf::RdfFile;
use crate::recording::table_rows;
use crate::schema::{Schema, read_mapping, table_of};
use crate::spec::{self, GraphSpec, value};
use crate::table::{RecordDecoder, TableFile, TableFormat, Vectors, same_name};
use crate::text::{self, read_text};
use crate::{Derived, TomlFile, rml};
use eywa_model::{Columns, Duration, Iri, Labels, Mapping, Place, Result, Table, Time};
use eywa_syntax::LogicalSource;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::Spanned;

#[derive(Clone, Debug)]
pub struct Graph {
    pub iri: Iri,
    pub place: Place,
    pub labels: Labels,
    pub default: bool,
    pub refresh: Refresh,
    pub input: GraphInput,
}

/// When a graph is read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refresh {
    OnChange,
    Never,
    Every(Duration),
}

#[derive(Clone, Debug)]
pub enum GraphInput {
    /// Each file is one table.
    Files {
        files: Vec<GraphFile>,
        mapping: Mapping,
    },
    Database(DeclaredDatabase),
}

#[derive(Clone, Debug)]
pub struct GraphFile {
    pub table: Table,
    pub derived: Derived,
    path: PathBuf,
    content: GraphContent,
}

#[derive(Clone, Debug)]
enum GraphContent {
    Triples(RdfFile),
    Table(Arc<TableFormat>),
}

/// The mapping is still text, because its columns' types come from the database.
#[derive(Clone, Debug)]
pub struct DeclaredDatabase {
    /// An SQLite file's path is resolved.
    pub url: String,
    pub password_env: Option<String>,
    pub mapping_path: PathBuf,
    pub mapping_text: String,
    pub place: Place,
}

impl Graph {
    /// Checks all that can be checked without reading the rows.
    pub fn new(spec: GraphSpec, file: &TomlFile) -> Result<Self> {
        let keys = spec.common();
        let iri = keys.resolved_iri(file)?;
        let input = match (&spec.file, &spec.database) {
            (_, None) if let sources @ [_, ..] = &*rml::sources(&keys, file)? => {
                GraphFile::of_sources(&spec, sources, file)?
            }
            (Some(path), None) => GraphFile::only(&spec, file.existing(path)?, file)?,
            (None, Some(url)) => GraphInput::Database(DeclaredDatabase::new(&spec, url, file)?),
            (None, None) if let Some(mapping) = &spec.mapping => {
                let message = "this mapping is not RML in valid Turtle, so the graph needs a `file` or a `database`";
                let help = "give it one of the two; check the prefixes of RML, and convert YARRRML to RML first";
                return Err(file.error(mapping, message).help(help));
            }
            _ => {
                return Err(file
                    .error(&spec.iri, "a graph has either a `file` or a `database`")
                    .help("give it one of the two"));
            }
        };
        let refresh = match &spec.refresh {
            None => Refresh::OnChange,
            Some(word) if word.get_ref().as_str() == Some("never") => Refresh::Never,
            Some(length) => Refresh::Every(spec::positive_duration(length, file)?),
        };
        let (place, labels) = (file.place(spec.iri.span()), keys.label_texts(file)?);
        Ok(Self { iri, place, labels, default: value(&spec.default) == Some(true), refresh, input })
    }
}

impl GraphFile {
    fn only(spec: &GraphSpec, path: PathBuf, file: &TomlFile) -> Result<GraphInput> {
        let keys = spec.common();
        file.forbid(&spec.password_env, "password_env", "applies only to a `database`")?;
        let (Schema { table, derived, mapping }, content) = match RdfFile::new(&path, &keys, file)?
        {
            Some(rdf) => (Schema::triples(&keys, file)?, GraphContent::Triples(rdf)),
            None if spec.mapping.is_none() => {
                return Err(file
                    .error(&spec.iri, format!("{} is not named as an RDF file", path.display()))
                    .help("end its name in .ttl, .nt, .n3, .rdf, .trig, .nq or .jsonld; a table needs a `mapping`"));
            }
            None => {
                let format = Arc::new(TableFormat::new(&keys, &None, file)?);
                let schema = Schema::new(&keys, &format, file)?;
                TableFile::check(&path, &format)?;
                (schema, GraphContent::Table(format))
            }
        };
        Ok(GraphInput::Files { files: vec![Self { table, derived, path, content }], mapping })
    }

    /// The tables of an RML mapping. The key `file` takes the place of the files that it names.
    fn of_sources(
        spec: &GraphSpec,
        sources: &[LogicalSource],
        file: &TomlFile,
    ) -> Result<GraphInput> {
        let (keys, mut files, mut formats) = (spec.common(), Vec::new(), Vec::new());
        file.forbid(&spec.password_env, "password_env", "applies only to a `database`")?;
        let key = spec.mapping.as_ref().unwrap_or(&spec.iri);
        for source in sources {
            let path = match &spec.file {
                Some(path) => file.existing(path)?,
                None => rml::file_of(source, &file.existing(key)?)
                    .map_err(|error| file.blame(key, error))?,
            };
            let mut format = TableFormat::of_source(&keys, &None, file, Some(source))?;
            if sources.len() > 1 {
                // `columns` has the types for all the tables together.
                format.columns.retain(|field| {
                    source.references.iter().any(|own| same_name(&own.name, &field.name))
                });
            }
            let (format, (table, derived)) =
                (Arc::new(format.clone()), table_of(&source.name, &keys, &format, file)?);
            TableFile::check(&path, &format)?;
            formats.push(format.clone());
            files.push(Self { table, derived, path, content: GraphContent::Table(format) });
        }
        let tables: Vec<_> =
            files.iter().zip(&formats).map(|(own, format)| (&own.table, &**format)).collect();
        let mapping = read_mapping(&keys, &tables, true, file)?;
        Ok(GraphInput::Files { files, mapping })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Changes when the file does.
    pub fn fingerprint(&self) -> Result<u64> {
        text::fingerprint(&self.path, "")
    }

    /// All rows of the file as it is now.
    pub fn load(&self) -> Result<Columns> {
        let format = match &self.content {
            GraphContent::Triples(rdf) => return rdf.triples(),
            GraphContent::Table(format) => format,
        };
        let mut file = TableFile::open(&self.path, RecordDecoder::new(format))?;
        let mut vectors = Vectors::new(format, std::iter::repeat(true));
        while let rows @ 1.. = file.advance_many()? {
            vectors.read(&file, 0..rows)?;
        }
        let len = vectors.len();
        let rows = table_rows((0..).take(len).collect(), vectors.take(), self.table.columns.len());
        Ok(self.derived.deriver().apply(rows, &vec![Time::now(); len]))
    }
}

impl DeclaredDatabase {
    fn new(spec: &GraphSpec, url: &Spanned<String>, file: &TomlFile) -> Result<Self> {
        let why = "does not apply to a database, whose schema gives the columns";
        spec.common().forbid_table_keys(file, why)?;
        file.forbid(&spec.encoding, "encoding", why)?;
        let mapping = spec.mapping.as_ref().ok_or_else(|| {
            file.error(url, "a graph over a database needs a mapping")
                .help("add mapping = \"....ttl\"")
        })?;
        let mapping_path = file.existing(mapping)?;
        let resolved = url.get_ref().strip_prefix("sqlite:").map(|path| {
            format!("sqlite:{}", file.resolve(path.strip_prefix("//").unwrap_or(path)).display())
        });
        Ok(Self {
            url: resolved.unwrap_or_else(|| url.get_ref().clone()),
            password_env: value(&spec.password_env),
            mapping_text: read_text(&mapping_path)?,
            mapping_path,
            place: file.place(url.span()),
        })
    }
}
