//! Refuses the queries on which the parser's time or memory would grow faster than their length.

use super::calls::row_function;
use super::words::{is_added_keyword, is_aggregate, registered};
use crate::token::{Token, TokenKind};
use crate::{SourceText, limits};
use eywa_model::Result;
use std::collections::HashSet;

/// What a token costs the parser besides its bytes.
const TOKEN_BYTES: usize = 16;

pub fn check(text: SourceText, tokens: &[Token]) -> Result<()> {
    count_parts(text, tokens)?;
    weigh_repeats(text, tokens)?;
    weigh_backtracking(text, tokens)
}

fn count_parts(text: SourceText, tokens: &[Token]) -> Result<()> {
    let (mut variables, mut aggregates, mut steps) = (HashSet::new(), 0, 0);
    for token in tokens {
        if token.kind == TokenKind::Variable {
            variables.insert(&token.text[1..]);
            limits::VARIABLES.check(variables.len(), text, token.start)?;
        } else if is_aggregate(token) {
            aggregates += 1;
            limits::AGGREGATES.check(aggregates, text, token.start)?;
        } else if token.is_any(&["/", "|"]) && !token.in_expression {
            steps += 1;
            limits::PATH_STEPS.check(steps, text, token.start)?;
        }
    }
    Ok(())
}

/// Takes each `;` or `,` to repeat all of its statement so far, which is more than it does.
fn weigh_repeats(text: SourceText, tokens: &[Token]) -> Result<()> {
    let (mut statement, mut repeated, mut separators) = (0, 0, 0);
    for token in tokens.iter().filter(|token| !token.in_expression) {
        statement += token.text.len();
        if token.is_any(&[";", ","]) {
            (repeated, separators) = (repeated + statement, separators + 1);
            limits::PATTERNS.check(separators, text, token.start)?;
            limits::REPEATED.check(repeated, text, token.start)?;
        } else if token.is_any(&[".", "{", "}"]) {
            statement = 0;
        }
    }
    Ok(())
}

/// The parser has two rules for some forms, and reads all that they hold once for each.
fn weigh_backtracking(text: SourceText, tokens: &[Token]) -> Result<()> {
    let (mut effort, mut readings, mut factor) = (0_usize, vec![1_usize], 1);
    for token in tokens {
        let here = readings.last().copied().unwrap_or(1).saturating_mul(factor);
        effort = effort.saturating_add(here.saturating_mul(token.text.len() + TOKEN_BYTES));
        limits::EFFORT.check(effort, text, token.start)?;
        if token.is_any(&["(", "{", "["]) {
            readings.push(here);
            factor = 1;
        } else if token.is_any(&[")", "}", "]"]) {
            readings.pop();
            factor = 1;
        } else if token.is_any(&["!", "REGEX", "REPLACE", "SUBSTR", "GROUP_CONCAT"]) {
            factor = factor.saturating_mul(2);
        } else if !token.in_expression
            && (token.kind == TokenKind::Iri
                || is_added_keyword(token)
                || token.is("ROUND")
                || row_function(token).is_some())
        {
            // A call of an IRI right after FILTER or GROUP BY is also tried as an aggregate.
            factor =
                if registered(token).is_some() || row_function(token).is_some() { 2 } else { 1 };
        } else if !matches!(token.kind, TokenKind::Word | TokenKind::Iri) {
            factor = 1;
        }
    }
    Ok(())
}
