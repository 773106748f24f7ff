//! Says where and why the parser failed, in the user's text and in few words.

use super::words::is_aggregate;
use super::{culprit, write};
use crate::hints::hint;
use crate::token::{Token, TokenKind};
use crate::{SourceText, excerpt};
use eywa_model::Diagnostic;
use spargebra::SparqlParser;

/// The parser tries a keyword by reading as many characters as it has, and reports the furthest
/// that it got. With a gap longer than any keyword, that is still before the next token.
const WIDE_GAP: &str = "                ";

/// A rule beyond the grammar: a part of the parser's message, then the message and help to show.
type ParserRule = (&'static str, &'static str, &'static str);

const UNGROUPED: &str = "a variable that is unbound";
const REBOUND: &str = "BIND is overriding";

/// The parser checks these at the end of a group or of the query.
const GROUP_RULES: &[ParserRule] = &[
    (
        UNGROUPED,
        "the SELECT that ends here uses a variable that is neither grouped nor aggregated",
        "add it to GROUP BY, or put it in an aggregate such as SAMPLE",
    ),
    (
        "The SELECT overrides",
        "the SELECT that ends here gives with AS a name that its pattern already uses",
        "choose a new name",
    ),
    ("Duplicated variable", "the SELECT that ends here has a variable twice", "remove one"),
    (
        "SELECT * is not authorized",
        "SELECT * cannot be grouped",
        "list the grouped variables and the aggregates",
    ),
    (
        "right side of LATERAL",
        "a LATERAL in the group that ends here gives with AS a name that the group has already used",
        "choose a new name",
    ),
    (
        REBOUND,
        "a BIND in the group that ends here gives a name that the group has already used",
        "choose a new name, or compare with FILTER",
    ),
];

/// It checks these at the end of a token.
const TOKEN_RULES: &[ParserRule] = &[
    ("Repeated variables", "this VALUES has a variable twice", "remove one"),
    (
        "same number of values",
        "a row of this VALUES does not have one value for each variable",
        "write UNDEF for no value",
    ),
    ("query limit", "this is not a number of solutions", "LIMIT takes a whole number"),
    ("query offset", "this is not a number of solutions", "OFFSET takes a whole number"),
    ("language tag parsing", "this is not a language tag", "write one such as @en or @da-DK"),
    ("Unexpected aggregate", "an aggregate cannot stand here", "put it in a SELECT"),
];

pub fn explain(text: SourceText, tokens: &[Token], parser: &SparqlParser) -> Diagnostic {
    let complaint = |sparql: &str| match parser.clone().parse_query(sparql) {
        Ok(_) => String::new(),
        Err(error) => error.to_string(),
    };
    let (spread, starts) = write(tokens, WIDE_GAP);
    let offset = offset_of(&complaint(&spread), &spread).unwrap_or(0);
    let passed = starts.partition_point(|start| *start <= offset).saturating_sub(1);
    let index = if offset == spread.len() { tokens.len() } else { passed };
    let (before, after) = tokens.split_at(index);
    let start = after.first().map_or(text.content.trim_end().len(), |token| token.start);

    // A broken rule is only reported where nothing was tried beyond it, so the text is cut there.
    let ends_group = after.first().is_none_or(|token| token.is("}"));
    let cuts = [(ends_group.then_some(before), GROUP_RULES), (tokens.get(..=index), TOKEN_RULES)];
    for (cut, rules) in cuts {
        let Some(cut) = cut else { continue };
        let about = |tokens: &[Token]| complaint(write(tokens, " ").0.trim_end());
        let complaint = about(cut);
        if let Some((sign, message, help)) = rules.iter().find(|rule| complaint.contains(rule.0)) {
            let suspects = match *sign {
                UNGROUPED => culprit::selected(cut),
                REBOUND => culprit::bound(cut),
                _ => Vec::new(),
            };
            let culprit = culprit::find(cut, &suspects, |mended| about(mended).contains(sign));
            let name = culprit.map(|variable| format!(": {}", excerpt(&variable.text)));
            return text.error(start, format!("{message}{}", name.unwrap_or_default())).help(*help);
        }
    }
    let spelt = |token: &Token| excerpt(&text.content[token.start..token.end]);
    let found = after.first().map(spelt).filter(|found| !found.is_empty());
    let message = match (found, before.last().filter(|last| last.end <= start)) {
        (Some(found), Some(last)) => format!("unexpected `{found}` after `{}`", spelt(last)),
        (Some(found), None) => format!("unexpected `{found}`"),
        (None, _) => "the text ends too soon".into(),
    };
    text.error(start, message).help(advice(after.first()))
}

/// The offset of the `line:column` in the parser's message, which has no other way to tell it.
fn offset_of(complaint: &str, sparql: &str) -> Option<usize> {
    let mut numbers = complaint.strip_prefix("error at ")?.split(':').map(str::parse::<usize>);
    let (line, column) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    let line: usize = sparql.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
    let within = sparql[line..].char_indices().nth(column.checked_sub(1)?);
    Some(within.map_or(sparql.len(), |(offset, _)| line + offset))
}

fn advice(found: Option<&Token>) -> &'static str {
    let operator = found.filter(|token| token.kind == TokenKind::Mark && token.in_expression);
    if let Some(help) = operator.and_then(|token| hint(&token.text)) {
        return help;
    }
    match found {
        Some(token) if token.kind == TokenKind::Blank => {
            "a blank node is a subject or an object, and its label holds within one group; write \
             a variable to join it with another group"
        }
        Some(token) if (token.in_clauses && token.in_expression) || is_aggregate(token) => {
            "check the operators and each function's arguments; SELECT takes (expression AS ?name)"
        }
        Some(token) if token.in_expression => {
            "check the operators, and the number of each function's arguments"
        }
        Some(token) if token.depth > 0 || token.is("}") => {
            "a pattern is a subject, a predicate and an object; `.` comes between two, and `;` \
             repeats the subject"
        }
        _ => "the order is SELECT ?a ?b, FROM, WHERE { … }, GROUP BY, HAVING, ORDER BY, LIMIT",
    }
}
