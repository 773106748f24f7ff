//! Errors and warnings that name the thing, the place and the way out.

use serde::{Deserialize, Serialize};
use std::fmt;

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// An error or a warning. It can cross the network, so that a client shows what a source found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub message: String,
    pub place: Option<Place>,
    pub help: Option<String>,
}

/// A place in a file. Lines and columns count from 1, and 0 stands for "not known".
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: u64,
    pub column: u64,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: None, help: None }
    }

    #[must_use]
    pub fn at(mut self, place: Place) -> Self {
        self.place = Some(place);
        self
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl Place {
    pub fn new(file: impl fmt::Display, line: u64, column: u64) -> Self {
        Self { file: file.to_string(), line, column }
    }

    /// The place of the byte at `offset` in `text`. Columns count characters.
    pub fn of_offset(file: impl fmt::Display, text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = before.matches('\n').count() + 1;
        Self::new(file, line as u64, before[line_start..].chars().count() as u64 + 1)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        [self.line, self.column].iter().take_while(|n| **n > 0).try_for_each(|n| write!(f, ":{n}"))
    }
}

/// Leaves out the leading `error: ` or `warning: `, which is for the caller to choose.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(place) = &self.place {
            write!(f, "\n  --> {place}")?;
        }
        if let Some(help) = &self.help {
            write!(f, "\n  help: {help}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}

/// Up to `count` of the `known` names, those that look most like `name` first.
pub fn nearest<'a>(
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
    count: usize,
) -> Vec<&'a str> {
    // Edit distance is quadratic, and names come from users.
    let comparable = |text: &str| text.chars().take(256).collect::<String>().to_lowercase();
    let name = comparable(name);
    let distance = |known| strsim::osa_distance(&name, &comparable(known));
    let mut ranked: Vec<_> = known.into_iter().map(|known| (distance(known), known)).collect();
    ranked.sort_unstable();
    ranked.dedup();
    ranked.into_iter().take(count).map(|(_, known)| known).collect()
}
