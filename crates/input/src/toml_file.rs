//! TOML files, with errors that point into them.

use crate::text::read_text;
use crate::variables::expand_all;
use eywa_model::{Diagnostic, Place, Result, nearest};
use serde::de::DeserializeOwned;
use std::ops::Range;
use std::path::{Path, PathBuf};
use toml::Spanned;

/// A file that has been parsed, kept to turn spans into places and to resolve paths.
#[derive(Clone, Debug)]
pub struct TomlFile {
    path: PathBuf,
    text: String,
}

/// Reads a file. With `#[serde(deny_unknown_fields)]`, a misspelt key suggests the nearest one.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<(T, TomlFile)> {
    parse_toml(&read_text(path)?, path)
}

/// Parses `text` as if it were in the file at `path`. In its strings, `${NAME}` reads the
/// environment.
pub fn parse_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<(T, TomlFile)> {
    parse(text, path, true)
}

/// Reads a file whose `${NAME}` another process is to look up, so that no secret is passed on.
pub fn read_toml_verbatim<T: DeserializeOwned>(path: &Path) -> Result<T> {
    Ok(parse(&read_text(path)?, path, false)?.0)
}

fn parse<T: DeserializeOwned>(text: &str, path: &Path, expands: bool) -> Result<(T, TomlFile)> {
    let file = TomlFile { path: path.to_owned(), text: text.to_owned() };
    let located = |error: toml::de::Error| {
        let whole = || Place::new(path.display(), 0, 0);
        let place = error.span().map_or_else(whole, |span| file.place(span));
        let mut error = explain(error.message());
        let line = text.lines().nth(place.line.saturating_sub(1) as usize).unwrap_or_default();
        if line.contains(['\u{a0}', '“', '”', '‘', '’']) {
            error
                .help
                .get_or_insert("retype this line's spaces and quotes: some are not ASCII".into());
        }
        error.at(place)
    };
    let mut table = toml::de::DeTable::parse(text).map_err(located)?;
    for (_, value) in table.get_mut().iter_mut().filter(|_| expands) {
        expand_all(value).map_err(|(span, error)| error.at(file.place(span)))?;
    }
    let value = T::deserialize(toml::de::Deserializer::from(table)).map_err(located)?;
    Ok((value, file))
}

impl TomlFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn place(&self, span: Range<usize>) -> Place {
        Place::of_offset(self.path.display(), &self.text, span.start)
    }

    /// A path that is written in the file, and so is relative to it.
    pub fn resolve(&self, relative: &str) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(relative)
    }

    pub fn error<T>(&self, at: &Spanned<T>, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self.place(at.span()))
    }

    /// Gives an error that has no place of its own the place of a value.
    pub fn blame<T>(&self, at: &Spanned<T>, mut error: Diagnostic) -> Diagnostic {
        error.place.get_or_insert_with(|| self.place(at.span()));
        error
    }

    /// Refuses a key that is present but has no meaning here.
    pub fn forbid<T>(&self, value: &Option<Spanned<T>>, key: &str, why: &str) -> Result<()> {
        value.as_ref().map_or(Ok(()), |value| {
            Err(self.error(value, format!("`{key}` {why}")).help(format!("remove `{key}`")))
        })
    }

    /// The path of a file that must be there already.
    pub fn existing(&self, relative: &Spanned<String>) -> Result<PathBuf> {
        let path = self.resolve(relative.get_ref());
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => Ok(path),
            Ok(_) => Err(self
                .error(relative, format!("{} is not a regular file", path.display()))
                .help("name one file; a stream reads a pipe with `stdin = true`")),
            Err(error) => Err(self.blame(relative, crate::text::unreadable(&path, &error))),
        }
    }
}

/// Puts serde's and TOML's messages in the words of someone who writes the file.
fn explain(message: &str) -> Diagnostic {
    let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let starts = |start| message.starts_with(start);
    match names.as_slice() {
        [name, known @ ..] if starts("unknown field") || starts("unknown variant") => {
            let what = if starts("unknown field") { "key" } else { "value" };
            let error = Diagnostic::new(format!("unknown {what} `{name}`"));
            match nearest(name, known.iter().copied(), 1).first() {
                Some(near) => error.help(format!(
                    "did you mean `{near}`? The {what}s here are {}",
                    known.join(", ")
                )),
                None => error,
            }
        }
        [name] if starts("missing field") => {
            Diagnostic::new(format!("the key `{name}` is missing"))
                .help(format!("add `{name} = ...` to this entry"))
        }
        _ if starts("invalid type: map, expected a sequence") => {
            Diagnostic::new("expected a list here")
                .help("an entry of a list has double brackets, as in [[stream]]")
        }
        _ if starts("invalid type") || starts("invalid value") => {
            let words = [
                ("expected u64", "expected a whole number from 0 up"),
                ("expected u8", "expected a small whole number"),
                ("expected f64", "expected a number"),
                ("sequence", "list"),
                ("map", "table"),
            ];
            let (found, wanted) = message.split_at(message.rfind("expected").unwrap_or_default());
            let wanted =
                words.iter().fold(wanted.to_owned(), |text, (from, to)| text.replace(from, to));
            Diagnostic::new(format!("{found}{wanted}"))
                .help("text goes in quotes, and numbers, true and false do not")
        }
        _ if starts("carriage return") => {
            Diagnostic::new(message).help("save the file with LF or CRLF line ends")
        }
        _ if message.contains("escape") || message.contains("unicode value") => {
            Diagnostic::new(message).help("put text with backslashes in single quotes: 'C:\\data'")
        }
        _ => Diagnostic::new(message.trim_end()),
    }
}
