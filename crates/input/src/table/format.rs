//! What a node file says about a table: its columns, and how its cells are spelt.

use super::header::Layout;
use super::unpack::{Locator, SYNTAXES};
use super::{ComputedTime, DecimalMark, JsonPath, Lists, Nulls, Syntax, TimeFormat, same_name};
use crate::schema::Schema;
use crate::spec::{Common, NullsSpec, OneOrMany, SpecKey, in_written_order, value};
use crate::toml_file::TomlFile;
use encoding_rs::Encoding;
use eywa_model::{Diagnostic, Result, Type, nearest};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use toml::Spanned;

#[derive(Clone, Debug, Default)]
pub(crate) struct TableFormat {
    pub columns: Vec<Field>,
    /// The cells that make up the time. There are none if rows have no time, or a computed one.
    pub time: Vec<Field>,
    pub computed_time: Option<ComputedTime>,
    pub syntax: Option<&'static Syntax>,
    /// Set for a live input whose messages are RDF. In endless text, each line is one.
    pub rdf: Option<Arc<crate::rdf::RdfMessages>>,
    pub rows: Option<JsonPath>,
    pub lists: Option<Lists>,
    pub separator: Option<u8>,
    pub header: Option<Vec<String>>,
    pub encoding: Option<&'static Encoding>,
    pub decimal: Option<DecimalMark>,
    pub times: TimeFormat,
    /// A file is read several times, and one warning is enough.
    pub has_told_of_footer: Arc<AtomicBool>,
}

/// A column, and where the input has it.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    /// A name in the header, or a path into a JSON object.
    pub path: String,
    /// [`Type::Any`] keeps the type that a value has in JSON.
    pub kind: Type,
    /// Which of the captures of the message's topic holds the cell, if its payload does not.
    pub level: Option<usize>,
    pub nulls: Nulls,
    /// Another field's path differs only in letter case, so neither may stand in for the other.
    pub is_exact: bool,
    /// With the type of its items, the cell is a JSON array of all values that the path matches.
    pub items: Option<Type>,
}

impl TableFormat {
    pub fn new(keys: &Common<'_>, time: &SpecKey<OneOrMany>, file: &TomlFile) -> Result<Self> {
        Self::of_source(keys, time, file, crate::rml::merged(keys, file)?.as_ref())
    }

    /// `source` is what an RML mapping says about the rows.
    pub fn of_source(
        keys: &Common<'_>,
        time: &SpecKey<OneOrMany>,
        file: &TomlFile,
        source: Option<&eywa_syntax::LogicalSource>,
    ) -> Result<Self> {
        let mut columns = Vec::new();
        for (name, kind) in in_written_order(keys.columns) {
            columns.push(Field::new(name.get_ref(), declared_type(kind, file)?));
        }
        let rows = |path: &Spanned<String>| {
            JsonPath::new(path.get_ref()).map_err(|error| file.blame(path, error))
        };
        let mut format = Self {
            columns,
            time: time.as_ref().map_or(Ok(Vec::new()), |names| time_fields(names, keys, file))?,
            syntax: keys
                .format
                .as_ref()
                .filter(|_| crate::rdf::RdfSyntax::of_key(keys).is_none())
                .map(|name| syntax(name, file))
                .transpose()?,
            rows: keys.rows.as_ref().map(rows).transpose()?,
            lists: value(keys.lists),
            separator: keys.separator.as_ref().map(|text| separator(text, file)).transpose()?,
            header: value(keys.header),
            encoding: encoding(keys.encoding, file)?,
            decimal: value(keys.decimal),
            times: TimeFormat::new(keys, file)?,
            ..Self::default()
        };
        if let Some((source, mapping)) = source.zip(keys.mapping.as_ref()) {
            format.follow_mapping(source, keys).map_err(|error| file.blame(mapping, error))?;
        }
        for (name, path) in in_written_order(keys.fields) {
            let fields = format.columns.iter_mut().chain(&mut format.time);
            let named = fields.filter(|field| same_name(&field.name, name.get_ref()));
            if named.map(|field| field.path.clone_from(path.get_ref())).count() == 0 {
                return Err(undeclared("`fields`", name.get_ref()).at(file.place(name.span())));
            }
        }
        if let Some(nulls) = keys.nulls {
            format.add_nulls(nulls.get_ref()).map_err(|error| file.blame(nulls, error))?;
        }
        format.check_keys(keys, file)?;
        let place = keys.fields.as_ref().map_or(keys.iri.span(), Spanned::span);
        format.prepare().map_err(|error| error.at(file.place(place)))?;
        Ok(format)
    }

    /// Checks the fields' paths, and notes those that differ only in letter case.
    pub fn prepare(&mut self) -> Result<()> {
        let paths: Vec<_> = self.fields().map(|field| field.path.clone()).collect();
        let is_nested = self.rows.is_some() || self.lists.is_some();
        for field in self.columns.iter_mut().chain(&mut self.time) {
            field.is_exact = paths.iter().any(|it| *it != field.path && same_name(it, &field.path));
            if is_nested {
                Locator::new(field)?;
            }
        }
        Ok(())
    }

    /// Takes the time from a derived column of the schema, if `time` names one.
    pub fn compute_time(
        &mut self,
        time: &SpecKey<OneOrMany>,
        schema: &Schema,
        file: &TomlFile,
    ) -> Result<()> {
        if let Some(names) = time
            && let ([name], []) = (names.get_ref().as_slice(), self.time.as_slice())
        {
            let computed = ComputedTime::new(name, schema);
            self.computed_time = Some(computed.map_err(|error| file.blame(names, error))?);
        }
        Ok(())
    }

    fn add_nulls(&mut self, nulls: &NullsSpec) -> Result<()> {
        for (name, texts) in nulls.by_column() {
            let is_meant = |field: &&mut Field| name == "*" || same_name(&field.name, name);
            let mut meant = self.columns.iter_mut().filter(is_meant).peekable();
            if name != "*" && meant.peek().is_none() {
                return Err(undeclared("`nulls`", name));
            }
            for field in meant {
                texts.iter().for_each(|text| field.nulls.add(text, self.decimal));
            }
        }
        Ok(())
    }

    /// Refuses the keys of one format beside those of another.
    fn check_keys(&self, keys: &Common<'_>, file: &TomlFile) -> Result<()> {
        let name = self.syntax.map(|syntax| syntax.name);
        if name.is_some_and(|name| name != "json") || self.header.is_some() {
            file.forbid(keys.rows, "rows", "applies only to JSON")?;
            file.forbid(keys.lists, "lists", "applies only to JSON")?;
        }
        if name.is_some_and(|name| name != "csv") {
            file.forbid(keys.header, "header", "applies only to CSV")?;
            file.forbid(keys.separator, "separator", "applies only to CSV")?;
        }
        if name == Some("senml") {
            file.forbid(keys.time_format, "time_format", "does not apply to SenML")?;
        }
        Ok(())
    }

    /// Checks that the `header` key, if there is one, names every field.
    pub fn check_header(&self, keys: &Common<'_>, file: &TomlFile) -> Result<()> {
        let Some(names) = keys.header else { return Ok(()) };
        let layout = Layout::csv(self, names.get_ref(), b',');
        layout.map(drop).map_err(|error| file.blame(names, error))
    }

    /// For a trial, after which the file will be read again.
    pub fn keep_quiet(&self) {
        self.has_told_of_footer.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    pub fn has_time(&self) -> bool {
        !self.time.is_empty() || self.computed_time.is_some()
    }

    /// Whether a column is the row's time itself.
    pub fn is_time(&self, column: &Field) -> bool {
        matches!(&self.time[..], [time] if time.path == column.path)
            && column.kind == Type::DateTime
            && column.level.is_none()
    }

    /// What an error calls the time.
    pub fn time_field(&self) -> Field {
        let joined = |part: fn(&Field) -> &str| {
            let parts =
                self.time.iter().map(part).chain(self.computed_time.as_ref().map(|it| &*it.name));
            parts.collect::<Vec<_>>().join("` and `")
        };
        Field { path: joined(|it| &it.path), ..Field::new(&joined(|it| &it.name), Type::DateTime) }
    }

    /// Whether JSON has to be unpacked, since its objects are not simply its rows.
    pub(super) fn has_documents(&self) -> bool {
        let is_special = |field: &Field| {
            field.kind == Type::Any || !matches!(field.locator(), Locator::Name { .. })
        };
        self.rows.is_some() || self.lists.is_some() || self.fields().any(is_special)
    }

    /// The columns, and then the time.
    pub fn fields(&self) -> impl Iterator<Item = &Field> + Clone {
        self.columns.iter().chain(&self.time)
    }
}

/// The error for a key that names a column which `columns` lacks.
pub(crate) fn undeclared(user: &str, column: &str) -> Diagnostic {
    Diagnostic::new(format!("{user} names the column `{column}`, which is not declared"))
        .help(format!("add {} = \"string\" to `columns`", crate::schema::toml_key(column)))
}

pub fn declared_type(name: &Spanned<String>, file: &TomlFile) -> Result<Type> {
    let text = name.get_ref().trim();
    let bare = text.strip_prefix("xsd:").unwrap_or(text);
    Type::DECLARABLE.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(bare)).ok_or_else(
        || {
            let names = Type::DECLARABLE.map(Type::name);
            let near = match bare.to_lowercase().as_str() {
                "float" | "number" | "real" => "double",
                "int" | "long" => "integer",
                "bool" => "boolean",
                "text" | "str" => "string",
                "time" | "timestamp" => "dateTime",
                _ => nearest(bare, names, 1).pop().unwrap_or_default(),
            };
            file.error(name, format!("unknown type `{text}`"))
                .help(format!("did you mean `{near}`? The types are {}", names.join(", ")))
        },
    )
}

/// None for a derived column, whose expression is not known yet.
fn time_fields(
    names: &Spanned<OneOrMany>,
    keys: &Common<'_>,
    file: &TomlFile,
) -> Result<Vec<Field>> {
    let derived = in_written_order(keys.derived);
    let is_derived = |name: &String| derived.iter().any(|(it, _)| same_name(it.get_ref(), name));
    match names.get_ref().as_slice() {
        [name] if is_derived(name) => Ok(Vec::new()),
        all if all.is_empty() || all.iter().any(is_derived) => Err(file
            .error(names, "`time` is one or more of the input's columns, or one derived column")
            .help("write it as time = [\"date\", \"clock\"], or compute it all in one column")),
        all => Ok(all.iter().map(|name| Field::new(name, Type::DateTime)).collect()),
    }
}

fn syntax(name: &Spanned<String>, file: &TomlFile) -> Result<&'static Syntax> {
    Syntax::named(&name.get_ref().to_lowercase().replace(['_', ' '], "-")).ok_or_else(|| {
        let names: Vec<_> = SYNTAXES.iter().map(|syntax| syntax.name).collect();
        file.error(name, format!("unknown format `{}`", name.get_ref())).help(format!(
            "the formats are {}, and for RDF turtle, n-triples, trig, n-quads and json-ld",
            names.join(", ")
        ))
    })
}

fn separator(text: &Spanned<String>, file: &TomlFile) -> Result<u8> {
    match text.get_ref().as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        b"whitespace" => Ok(super::csv::ALIGNED),
        &[byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(byte),
        _ => Err(file
            .error(text, "a separator is one ASCII character, and not a quote or a line break")
            .help("write one such as \";\" or \"\\t\", or \"whitespace\" for aligned columns")),
    }
}

/// `None` for UTF-8, which needs no decoding.
pub(crate) fn encoding(
    label: &SpecKey<String>,
    file: &TomlFile,
) -> Result<Option<&'static Encoding>> {
    let Some(label) = label else { return Ok(None) };
    let spellings = [label.get_ref().clone(), label.get_ref().replace('-', "")];
    let known =
        spellings.iter().find_map(|name| Encoding::for_label_no_replacement(name.as_bytes()));
    let encoding = known.ok_or_else(|| {
        file.error(label, format!("unknown encoding `{}`", label.get_ref()))
            .help("write one such as \"windows-1252\", \"latin1\", \"utf-16le\" or \"shift_jis\"")
    })?;
    Ok(Some(encoding).filter(|encoding| *encoding != encoding_rs::UTF_8))
}

impl Field {
    /// One that the input has under its own name.
    pub fn new(name: &str, kind: Type) -> Self {
        let (path, nulls) = (name.into(), Nulls::default());
        Self { name: name.into(), path, kind, level: None, nulls, is_exact: false, items: None }
    }

    /// A path that is no JSONPath is a name, however it begins.
    pub(super) fn locator(&self) -> Locator {
        let name = |_| Locator::Name { path: self.path.clone(), is_exact: self.is_exact };
        Locator::new(self).unwrap_or_else(name)
    }

    pub fn is_number(&self) -> bool {
        matches!(self.kind, Type::Integer | Type::Decimal | Type::Double)
    }
}
