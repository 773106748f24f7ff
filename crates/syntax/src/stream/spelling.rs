//! Remembers where a query spells its variables, functions and operators, so that what is found
//! wrong in its algebra can be shown in its text.

use crate::SourceText;
use crate::token::{Token, TokenKind};
use eywa_model::Place;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Spellings {
    file: String,
    /// In the order written: a variable with its `?`, or a word or a mark in upper case, and then
    /// its line and its column.
    tokens: Arc<[(Box<str>, u64, u64)]>,
}

impl Spellings {
    pub(crate) fn new(text: SourceText, tokens: &[Token]) -> Self {
        let is_kept = |token: &&Token| match token.kind {
            TokenKind::Variable | TokenKind::Word => true,
            TokenKind::Mark => token.in_expression,
            _ => false,
        };
        let kept = tokens.iter().filter(is_kept);
        let places = text.places(kept.clone().map(|token| token.start));
        let spell = |(token, place): (&Token, Place)| match token.kind {
            TokenKind::Variable => {
                (format!("?{}", &token.text[1..]).into(), place.line, place.column)
            }
            _ => (token.text.to_uppercase().into(), place.line, place.column),
        };
        Self { file: text.file.into(), tokens: kept.zip(places).map(spell).collect() }
    }

    /// Where the query spells `token`: of several places the one that is closest to a `neighbour`,
    /// or else the first. If it never does, just its file.
    pub fn place_of(&self, token: &str, neighbour: &str) -> Place {
        let indices = |wanted: &str| -> Vec<usize> {
            (0..self.tokens.len()).filter(|index| *self.tokens[*index].0 == *wanted).collect()
        };
        let neighbours = indices(neighbour);
        let distance = |index: &usize| {
            let next = neighbours.partition_point(|other| other < index);
            let around = neighbours.iter().skip(next.saturating_sub(1)).take(2);
            around.map(|other| other.abs_diff(*index)).min()
        };
        match indices(token).into_iter().min_by_key(distance) {
            Some(index) => Place::new(&self.file, self.tokens[index].1, self.tokens[index].2),
            None => Place::new(&self.file, 0, 0),
        }
    }
}
