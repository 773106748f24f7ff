//! Reads tokens one after another, and says what it missed.

use crate::iri::string_value;
use crate::token::{Token, TokenKind};
use crate::{SourceText, excerpt};
use eywa_model::{Diagnostic, Result};

pub struct TokenCursor<'a, 't> {
    pub text: SourceText<'a>,
    pub rest: &'t [Token<'a>],
}

impl<'a, 't> TokenCursor<'a, 't> {
    pub fn next(&mut self) -> Option<&'t Token<'a>> {
        self.rest.split_off_first()
    }

    pub fn next_if(&mut self, test: impl FnOnce(&Token) -> bool) -> Option<&'t Token<'a>> {
        self.rest.first().filter(|token| test(token))?;
        self.next()
    }

    pub fn sees(&self, words: &[&str]) -> bool {
        self.rest.first().is_some_and(|token| token.is_any(words))
    }

    /// Takes the next token if it is one of these keywords or marks.
    pub fn eat(&mut self, words: &[&str]) -> bool {
        self.next_if(|token| token.is_any(words)).is_some()
    }

    pub fn expect(&mut self, word: &str, help: &str) -> Result<()> {
        if self.eat(&[word]) { Ok(()) } else { Err(self.expected(&format!("`{word}`"), help)) }
    }

    pub fn iri(&mut self, what: &str, help: &str) -> Result<&'t Token<'a>> {
        self.next_if(|token| token.is_iri()).ok_or_else(|| self.expected(what, help))
    }

    /// A string's content, or a name such as `sensor-id` or `2nd`, which may be several tokens.
    pub fn name(&mut self, what: &str, help: &str) -> Result<String> {
        if let Some(string) = self.next_if(|token| token.kind == TokenKind::String) {
            return string_value(&string.text).map_err(|e| e.at(self.text.place(string.start)));
        }
        let is_part = |token: &Token| matches!(token.kind, TokenKind::Word | TokenKind::Number);
        let first = self.next_if(is_part).ok_or_else(|| self.expected(what, help))?;
        let mut end = first.end;
        while let Some(more) = self
            .next_if(|token| token.start == end && (is_part(token) || token.is_any(&["-", "."])))
        {
            end = more.end;
        }
        Ok(self.text.content[first.start..end].into())
    }

    /// Where the next token begins.
    pub fn offset(&self) -> usize {
        self.rest.first().map_or(self.text.content.trim_end().len(), |token| token.start)
    }

    /// An error at the next token.
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.text.error(self.offset(), message)
    }

    pub fn expected(&self, what: &str, help: &str) -> Diagnostic {
        let found = self.rest.first().map(|token| format!("`{}`", excerpt(&token.text)));
        let found = found.unwrap_or_else(|| "the end of the query".into());
        self.error(format!("expected {what}, found {found}")).help(help)
    }
}
