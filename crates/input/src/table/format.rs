//! What a node file says about a table: its columns, and how its cells are spelt.

use super::header::Layout;
use super::{DecimalMark, TimeFormat, same_name};
use crate::spec::{Common, Key, in_written_order, value};
use crate::toml_file::TomlFile;
use encoding_rs::Encoding;
use eywa_model::{Diagnostic, Result, Type, nearest};
use toml::Spanned;

#[derive(Clone, Debug, Default)]
pub(crate) struct Format {
    pub columns: Vec<Field>,
    pub time: Option<Field>,
    pub separator: Option<u8>,
    pub header: Option<Vec<String>>,
    pub encoding: Option<&'static Encoding>,
    pub decimal: Option<DecimalMark>,
    pub nulls: Vec<String>,
    pub times: TimeFormat,
}

/// A column, and where the input has it.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    /// A name in the header, or a path into a JSON object.
    pub path: String,
    pub kind: Type,
    /// The level of the message's topic that holds the cell, if its payload does not.
    pub level: Option<usize>,
}

impl Format {
    pub fn new(keys: &Common<'_>, time: &Key<String>, file: &TomlFile) -> Result<Self> {
        let field = |name: &Spanned<String>, kind| {
            let name = name.get_ref().clone();
            Field { path: name.clone(), name, kind, level: None }
        };
        let mut columns = Vec::new();
        for (name, kind) in in_written_order(keys.columns) {
            columns.push(field(name, declared_type(kind, file)?));
        }
        let mut format = Self {
            columns,
            time: time.as_ref().map(|name| field(name, Type::DateTime)),
            separator: keys.separator.as_ref().map(|text| separator(text, file)).transpose()?,
            header: value(keys.header),
            encoding: encoding(keys.encoding, file)?,
            decimal: value(keys.decimal),
            nulls: value(keys.nulls).unwrap_or_default(),
            times: TimeFormat::new(keys, file)?,
        };
        for (name, path) in in_written_order(keys.fields) {
            let fields = format.columns.iter_mut().chain(&mut format.time);
            let named = fields.filter(|field| same_name(&field.name, name.get_ref()));
            if named.map(|field| field.path.clone_from(path.get_ref())).count() == 0 {
                return Err(undeclared("`fields`", name.get_ref()).at(file.place(name.span())));
            }
        }
        Ok(format)
    }

    /// Checks that the `header` key, if there is one, names every field.
    pub fn check_header(&self, keys: &Common<'_>, file: &TomlFile) -> Result<()> {
        let Some(names) = keys.header else { return Ok(()) };
        let layout = Layout::csv(self, names.get_ref(), b',');
        layout.map(drop).map_err(|error| file.blame(names, error))
    }

    /// Whether a trimmed cell has no value.
    #[inline(always)]
    pub fn is_null(&self, text: &[u8]) -> bool {
        text.is_empty() || self.nulls.iter().any(|null| null.as_bytes() == text)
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

fn separator(text: &Spanned<String>, file: &TomlFile) -> Result<u8> {
    match text.get_ref().as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(byte),
        _ => Err(file
            .error(text, "a separator is one ASCII character, and not a quote or a line break")
            .help("write one such as \";\" or \"\\t\"")),
    }
}

/// `None` for UTF-8, which needs no decoding.
pub(crate) fn encoding(label: &Key<String>, file: &TomlFile) -> Result<Option<&'static Encoding>> {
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
    pub fn is_number(&self) -> bool {
        matches!(self.kind, Type::Integer | Type::Decimal | Type::Double)
    }
}
