//! From the tokens of plain SPARQL to its algebra, by way of `spargebra`.
//!
//! The tokens are checked and measured, spelt so that the parser reads them as SPARQL 1.1 says,
//! and parsed. Then the algebra is tidied.

mod calls;
mod culprit;
mod effort;
mod failure;
mod respell;
mod solution;
mod tidy;
mod words;

use crate::token::{Token, TokenKind};
use crate::{BASE, SourceText};
use eywa_model::{Diagnostic, Place, Result};
use spargebra::algebra::{Expression, GraphPattern};
use spargebra::{Query, SparqlParser};

/// The parser recurses over brackets and chains, which only the limit on tokens bounds. Pages that
/// it does not touch cost nothing.
const STACK_BYTES: usize = 64 << 20;

/// Every IRI among the `tokens` must be absolute. `base` is for the function `IRI()`.
pub fn parse(text: SourceText, tokens: &[Token], base: &str) -> Result<Query> {
    words::check(text, tokens)?;
    effort::check(text, tokens)?;
    let in_file = |error: Diagnostic| error.at(Place::new(text.file, 0, 0));
    let parser = SparqlParser::new().with_base_iri(base);
    let parser = parser.map_err(|error| in_file(Diagnostic::new(error.to_string())))?;
    let respelt = respell::respell(tokens);
    let parse = || match parser.clone().parse_query(&write(&respelt, " ").0) {
        Ok(query) => tidy::tidy(query, tokens).map_err(in_file),
        Err(_) => Err(failure::explain(text, &respelt, &parser)),
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, parse);
        let thread =
            thread.map_err(|e| Diagnostic::new(format!("cannot start the parser: {e}")))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// As [`parse`], for an expression alone.
pub fn parse_expression(text: SourceText, tokens: Vec<Token>) -> Result<Expression> {
    let not_one =
        || Diagnostic::new("this is not an expression").help("write one such as ?total - ?taken");
    let (first, last) = tokens.first().zip(tokens.last()).ok_or_else(not_one)?;
    let before = [("ASK", 0), ("{", 0), ("FILTER", 1), ("(", 1)].map(|(text, depth)| Token {
        depth,
        in_expression: text == "(",
        ..first.with(if text.len() == 1 { TokenKind::Mark } else { TokenKind::Word }, text)
    });
    let after = [(")", 1), ("}", 0)].map(|(text, depth)| Token {
        depth,
        start: last.end,
        ..last.with(TokenKind::Mark, text)
    });
    let within = tokens.into_iter().map(|token| Token { depth: token.depth + 2, ..token });
    let tokens: Vec<_> = before.into_iter().chain(within).chain(after).collect();
    match parse(text, &tokens, BASE)? {
        Query::Ask { pattern: GraphPattern::Project { inner, .. }, .. } => match *inner {
            GraphPattern::Filter { expr, .. } => Ok(expr),
            _ => Err(not_one()),
        },
        _ => Err(not_one()),
    }
}

/// What `WINDOW ?w` is handed to the parser as. Its pattern must be followed by one more `}`.
///
/// SERVICE alone would not bring `?w` into scope. SILENT marks the GRAPH for [`tidy`] to remove.
pub fn variable_window<'a>(keyword: &Token<'a>, variable: &Token<'a>) -> [Token<'a>; 6] {
    let word = |text| keyword.with(TokenKind::Word, text);
    let brace = keyword.with(TokenKind::Mark, "{");
    [word("GRAPH"), variable.clone(), brace, word("SERVICE"), word("SILENT"), variable.clone()]
}

/// The tokens as text, each followed by `gap`, and the offset at which each begins.
fn write(tokens: &[Token], gap: &str) -> (String, Vec<usize>) {
    let (mut text, mut starts) = (String::new(), Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        starts.push(text.len());
        text.push_str(&token.text);
        // The parser allows no space between these and their arguments.
        let glued = token.is_any(&["CONCAT", "COALESCE", "BNODE"])
            && tokens.get(index + 1).is_some_and(|next| next.is("("));
        text.push_str(if glued { "" } else { gap });
    }
    (text, starts)
}
