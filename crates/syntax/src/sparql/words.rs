//! Checks each word, function and string by itself, where the cause of a mistake is plain to see.

use super::calls;
use crate::duration::parse_duration;
use crate::hints::{DURATION, hint};
use crate::iri::string_value;
use crate::rows::RowFunction;
use crate::token::{Token, TokenKind};
use crate::{SourceText, excerpt};
use eywa_model::{Diagnostic, Registered, Result, all_registered, find_registered, nearest};

const KEYWORDS: &str = "SELECT CONSTRUCT ASK DISTINCT REDUCED AS WHERE GROUP BY HAVING ORDER ASC \
    DESC LIMIT OFFSET VALUES UNDEF OPTIONAL UNION MINUS GRAPH SERVICE SILENT FILTER BIND NOT IN \
    EXISTS LATERAL SEPARATOR TRUE FALSE";

/// The calls that the grammar of `spargebra` has words for.
const CALLS: &str = "STR LANG LANGMATCHES DATATYPE BOUND IRI URI BNODE RAND ABS CEIL FLOOR \
    ROUND CONCAT SUBSTR STRLEN REPLACE UCASE LCASE ENCODE_FOR_URI CONTAINS STRSTARTS STRENDS \
    STRBEFORE STRAFTER YEAR MONTH DAY HOURS MINUTES SECONDS TIMEZONE TZ NOW UUID STRUUID MD5 SHA1 \
    SHA256 SHA384 SHA512 COALESCE IF STRLANG STRDT SAMETERM ISIRI ISURI ISBLANK ISLITERAL \
    ISNUMERIC REGEX ADJUST COUNT SUM MIN MAX AVG SAMPLE GROUP_CONCAT";

/// These are lifted out where they belong, so any that is left is out of place.
const LIFTED: &str =
    "PREFIX BASE REGISTER FROM NAMED WINDOW STREAM RSTREAM ISTREAM DSTREAM ON RANGE STEP";

/// What the registry has under a word or an IRI.
pub fn registered(token: &Token) -> Option<Registered> {
    match token.kind {
        TokenKind::Word | TokenKind::Iri => find_registered(token.text.trim_matches(['<', '>'])),
        _ => None,
    }
}

pub fn is_aggregate(token: &Token) -> bool {
    matches!(registered(token), Some(Registered::Aggregate(_)))
}

/// Whether it is a keyword of the registry that SPARQL's grammar does not have.
pub fn is_added_keyword(token: &Token) -> bool {
    token.kind == TokenKind::Word
        && registered(token).is_some()
        && !CALLS.split(' ').any(|word| token.is(word))
}

pub fn check(text: SourceText, tokens: &[Token]) -> Result<()> {
    let entries = all_registered();
    let keywords = entries.iter().map(Registered::name).filter(|name| !name.contains(':'));
    let known: Vec<_> = KEYWORDS.split(' ').chain(CALLS.split(' ')).chain(keywords).collect();
    // For each open bracket, whether a PER may stand in it.
    let mut takes_per = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        takes_per.resize(token.depth + usize::from(token.is("(")), false);
        if let (true, Some(own)) = (token.is("("), takes_per.last_mut()) {
            *own = tokens[..index].last().and_then(calls::row_function).is_some();
        }
        let following = &tokens[index + 1..];
        let called = following.first().is_some_and(|next| next.is("(") && next.in_expression);
        match token.kind {
            _ if !token.in_clauses
                && (called || token.kind == TokenKind::Word)
                && is_aggregate(token) =>
            {
                let name = registered(token);
                let name = name.as_ref().map_or("", Registered::name);
                Err(Diagnostic::new(format!("{name} cannot stand here"))
                    .help("an aggregate belongs in SELECT, HAVING or ORDER BY"))
            }
            TokenKind::Word
                if called && (is_added_keyword(token) || token.is_any(&["ROUND", "ADJUST"])) =>
            {
                calls::check(text, token, following)
            }
            TokenKind::Word if called && calls::row_function(token).is_some() => {
                calls::check(text, token, following)
            }
            TokenKind::Word if token.is("PER") && takes_per.last() == Some(&true) => Ok(()),
            TokenKind::Word if token.text == "a" || token.is_any(&known) => Ok(()),
            TokenKind::Word if token.in_expression && is_unit(token, tokens[..index].last()) => {
                Err(Diagnostic::new(format!(
                    "a number here takes no unit such as `{}`",
                    excerpt(&token.text)
                ))
                .help(DURATION))
            }
            TokenKind::Word => Err(unknown_word(token, called, &known)),
            TokenKind::Iri if called => calls::check(text, token, following),
            TokenKind::String if token.text.contains('\\') => string_value(&token.text).map(drop),
            TokenKind::Mark if token.is("<") && !token.in_expression => {
                Err(Diagnostic::new("this `<` does not begin an IRI")
                    .help("an IRI ends with `>` and holds no spaces; a comparison needs FILTER(…)"))
            }
            _ => Ok(()),
        }
        .map_err(|error| {
            if error.place.is_some() { error } else { error.at(text.place(token.start)) }
        })?;
    }
    Ok(())
}

/// Whether a word makes a duration of the number before it.
fn is_unit(word: &Token, before: Option<&Token>) -> bool {
    let number = before.filter(|token| token.kind == TokenKind::Number);
    number.is_some_and(|number| parse_duration(&format!("{}{}", number.text, word.text)).is_ok())
}

fn unknown_word(token: &Token, called: bool, known: &[&str]) -> Diagnostic {
    let word = excerpt(&token.text);
    if let Some(help) = hint(&token.text) {
        let what = if called { "function" } else { "word" };
        return Diagnostic::new(format!("unknown {what} `{word}`")).help(help);
    }
    if let Some(function) = calls::row_function(token) {
        return Diagnostic::new(format!("`{word}` is a function"))
            .help(format!("write {}; a variable is ?{word}", function.example()));
    }
    if token.is("PER") {
        return Diagnostic::new("`PER` cannot stand here").help(
            "it belongs in PREVIOUS, INCREASE, LATCH or a window; an aggregate is parted by GROUP BY",
        );
    }
    if LIFTED.split(' ').any(|lifted| token.is(lifted)) {
        return Diagnostic::new(format!("`{word}` cannot stand here")).help(
            "the order is PREFIX, REGISTER, SELECT, FROM NAMED WINDOW :w ON <stream> [RANGE 10s], \
             then WHERE { WINDOW :w { … } }",
        );
    }
    let candidates = known.iter().copied().chain(RowFunction::WRITTEN.map(RowFunction::name));
    let is_callable = |known: &&str| {
        !KEYWORDS.split(' ').any(|keyword| keyword == *known)
            || ["FILTER", "BIND", "HAVING", "ASC", "DESC"].contains(known)
    };
    if called {
        let near = nearest(&word, candidates.filter(is_callable), 1).concat();
        return Diagnostic::new(format!("unknown function `{word}`"))
            .help(format!("the nearest is {near}"));
    }
    let candidates = candidates.chain(LIFTED.split(' '));
    let near =
        nearest(&word, candidates.filter(|w| !["SERVICE", "SILENT"].contains(w)), 1).concat();
    Diagnostic::new(format!("unknown word `{word}`")).help(format!(
        "the nearest keyword is {near}; a variable is ?{word}, and a string \"{word}\""
    ))
}
