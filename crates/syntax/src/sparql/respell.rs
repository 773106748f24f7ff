//! Other spellings for the valid SPARQL that `spargebra` refuses or misreads.

use super::calls::{CallTokens, row_function};
use super::words::{is_added_keyword, is_aggregate};
use crate::token::{Token, TokenKind};
use eywa_model::KEYWORD_NAMESPACE;
use std::collections::{BTreeSet, HashSet};

pub fn respell<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let tokens = group_in_a_subquery(shield_variables(&join_literals(tokens)));
    wrap_added_aggregates(keywords_as_iris(&tokens))
}

/// The parser takes a function or an aggregate that is not SPARQL's only under an IRI. The variables
/// after a PER become further arguments.
fn keywords_as_iris<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let (mut spelt, mut per_depth) = (Vec::with_capacity(tokens.len()), None);
    for (index, token) in tokens.iter().enumerate() {
        let following = &tokens[index + 1..];
        let is_called = following.first().is_some_and(|next| next.is("(") && next.in_expression);
        let has_places = || token.is("ROUND") && CallTokens::of(following).each.len() > 1;
        let keyword = match row_function(token).filter(|_| is_called) {
            Some(function) => Some(function.name()),
            None => {
                (is_added_keyword(token) || (is_called && has_places())).then_some(&*token.text)
            }
        };
        per_depth = per_depth.filter(|depth| token.depth >= *depth);
        if token.is("PER") {
            per_depth = Some(token.depth);
            continue;
        }
        if per_depth == Some(token.depth) && !token.is_any(&["(", ")"]) {
            spelt.push(token.with(TokenKind::Mark, ","));
        }
        spelt.push(keyword.map_or_else(
            || token.clone(),
            |keyword| {
                token.with(
                    TokenKind::Iri,
                    format!("<{KEYWORD_NAMESPACE}{}>", keyword.to_ascii_uppercase()),
                )
            },
        ));
    }
    spelt
}

/// The parser fails on `<aggregate>(DISTINCT x)`. So each call of an aggregate under an IRI becomes
/// `SAMPLE(DISTINCT <aggregate>(x))`, with or without the DISTINCT, which `tidy` turns back.
fn wrap_added_aggregates(tokens: Vec<Token<'_>>) -> Vec<Token<'_>> {
    let (mut wrapped, mut open_depths) = (Vec::with_capacity(tokens.len()), Vec::new());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        if token.kind == TokenKind::Iri
            && let Some(open) =
                tokens.next_if(|next| next.is("(") && next.in_expression && is_aggregate(&token))
        {
            open_depths.push(open.depth);
            wrapped.extend([token.with(TokenKind::Word, "SAMPLE"), open.clone()]);
            wrapped.extend(tokens.next_if(|next| next.is("DISTINCT")));
            wrapped.extend([token, open]);
            continue;
        }
        if token.is(")") && open_depths.pop_if(|depth| *depth == token.depth).is_some() {
            wrapped.push(token.clone());
        }
        wrapped.push(token);
    }
    wrapped
}

/// The parser takes `true` in lower case only, and `:p +1` for a path with a `+`.
fn join_literals<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let mut joined = Vec::<Token>::new();
    for token in tokens {
        let signs = |sign: &mut Token| sign.is("-") || (sign.is("+") && sign.end == token.start);
        if token.is_any(&["true", "false"]) {
            joined.push(token.with(TokenKind::Word, token.text.to_lowercase()));
        } else if token.kind == TokenKind::Number
            && !token.in_expression
            && let Some(sign) = joined.pop_if(signs)
        {
            let minus = if sign.is("-") { "-" } else { "" };
            joined.push(sign.with(TokenKind::Number, format!("{minus}{}", token.text)));
        } else {
            joined.push(token.clone());
        }
    }
    joined
}

/// What is known of one query or subquery while its clauses are read.
#[derive(Default)]
struct QueryLevel<'t> {
    depth: usize,
    /// The names that its SELECT has given so far, until that clause ends.
    aliases: Option<HashSet<&'t str>>,
    in_group_by: bool,
}

/// The parser drops the name in `GROUP BY (?x AS ?y)`, and takes `?s` to be ungrouped in
/// `SELECT (SUM(?x) AS ?s) (?s * 2 AS ?d)`. It does neither to `COALESCE(?x)`, which equals `?x`.
fn shield_variables<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let (mut shielded, mut levels) = (Vec::new(), vec![QueryLevel::default()]);
    for (index, token) in tokens.iter().enumerate() {
        levels.pop_if(|level| token.depth < level.depth);
        if token.is("SELECT") {
            levels.push(QueryLevel {
                depth: token.depth,
                aliases: Some(HashSet::new()),
                ..<_>::default()
            });
        }
        let mut shield = false;
        if let Some(level) = levels.last_mut() {
            if token.depth == level.depth && token.is_any(&["{", "GROUP", "HAVING", "ORDER"]) {
                (level.aliases, level.in_group_by) = (None, token.is("GROUP"));
            } else if token.kind == TokenKind::Variable && token.in_expression && token.in_clauses {
                shield = needs_shield(level, &tokens[..index], token, &tokens[index + 1..]);
            }
        }
        if shield {
            let mark = |text| token.with(TokenKind::Mark, text);
            shielded.extend([
                token.with(TokenKind::Word, "COALESCE"),
                mark("("),
                Token { depth: token.depth + 1, ..token.clone() },
                mark(")"),
            ]);
        } else {
            shielded.push(token.clone());
        }
    }
    shielded
}

fn needs_shield<'t>(
    level: &mut QueryLevel<'t>,
    before: &[Token],
    variable: &'t Token,
    after: &[Token],
) -> bool {
    let name = &variable.text[1..];
    match (before, &mut level.aliases) {
        ([.., function, _], _) if function.is("BOUND") => false,
        ([.., word], Some(aliases)) if word.is("AS") => {
            aliases.insert(name);
            false
        }
        (_, Some(aliases)) => aliases.contains(name),
        (_, None) => {
            let next = after.iter().find(|token| !token.is(")"));
            level.in_group_by && next.is_some_and(|token| token.is("AS"))
        }
    }
}

/// The parser allows grouping only in a SELECT, so that of ASK or CONSTRUCT goes into one.
fn group_in_a_subquery(mut tokens: Vec<Token<'_>>) -> Vec<Token<'_>> {
    let outer = |token: &Token, words: &[&str]| token.depth == 0 && token.is_any(words);
    let mut braces = (0..tokens.len()).filter(|&index| outer(&tokens[index], &["{"]));
    let pattern = match tokens.first() {
        Some(form) if form.is("ASK") => braces.next(),
        Some(form) if form.is("CONSTRUCT") => braces.nth(1),
        _ => None,
    };
    let Some(pattern) = pattern else { return tokens };
    let end = tokens[pattern..].iter().position(|token| outer(token, &["}"])).unwrap_or(0);
    let modifiers = &tokens[pattern + end..];
    if !modifiers.iter().any(|token| outer(token, &["GROUP"]) || is_aggregate(token)) {
        return tokens;
    }
    let group_by = modifiers.iter().skip_while(|token| !outer(token, &["GROUP"]));
    let ends = ["HAVING", "ORDER", "LIMIT", "OFFSET", "VALUES"];
    let group_by: Vec<_> = group_by.take_while(|token| !outer(token, &ends)).collect();
    let keys = group_by.iter().enumerate().filter(|(index, token)| {
        let alone = || group_by.get(index + 1).is_some_and(|next| next.is(")"));
        token.kind == TokenKind::Variable
            && match &group_by[..*index] {
                [.., word] if token.depth == 1 && word.is("AS") => true,
                [.., before, open] if token.depth == 1 && open.is("(") => {
                    alone() && (before.is_any(&["BY", ")"]) || before.kind == TokenKind::Variable)
                }
                _ => token.depth == 0,
            }
    });
    let keys: BTreeSet<_> = keys.map(|(_, key)| format!("?{} ", &key.text[1..])).collect();
    let keys = if keys.is_empty() { "(0 AS ?_group)".into() } else { String::from_iter(keys) };
    let opening = tokens[pattern].with(TokenKind::Mark, format!("{{ SELECT {keys}"));
    tokens.insert(pattern, opening);
    tokens.extend(tokens.last().map(|last| last.with(TokenKind::Mark, "}")));
    tokens
}
