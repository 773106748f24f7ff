//! The text that a user wrote, and places in it.

use eywa_model::{Diagnostic, Place};

#[derive(Clone, Copy)]
pub struct SourceText<'a> {
    pub content: &'a str,
    pub file: &'a str,
}

impl<'a> SourceText<'a> {
    /// Leaves out a byte order mark, which editors do not count as a column.
    pub fn new(content: &'a str, file: &'a str) -> Self {
        Self { content: content.strip_prefix('\u{feff}').unwrap_or(content), file }
    }

    pub fn place(self, offset: usize) -> Place {
        Place::of_offset(self.file, self.content, offset)
    }

    /// The places of ascending offsets, in one pass over the text.
    pub fn places(self, offsets: impl Iterator<Item = usize>) -> impl Iterator<Item = Place> {
        offsets.scan((0, 1, 1), move |(from, line, column), offset| {
            let step = Place::of_offset("", &self.content[*from..], offset - *from);
            *column = if step.line == 1 { *column + step.column - 1 } else { step.column };
            (*from, *line) = (offset, *line + step.line - 1);
            Some(Place::new(self.file, *line, *column))
        })
    }

    pub fn error(self, offset: usize, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self.place(offset))
    }
}

/// As much of a user's text as a message should quote.
pub fn excerpt(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    let shown = &line[..line.floor_char_boundary(100)];
    format!("{shown}{}", if shown.len() < text.len() { "…" } else { "" })
}
