//! Checks each word, function and string by itself, where the cause of a mistake is plain to see.

use crate::iri::string_value;
use crate::lower::{is_cast, unknown_function};
use crate::token::{Kind, Token};
use crate::{Text, excerpt};
use eywa_model::{Diagnostic, Result, nearest};

pub const AGGREGATES: &[&str] = &["COUNT", "SUM", "MIN", "MAX", "AVG", "SAMPLE", "GROUP_CONCAT"];

const KEYWORDS: &str = "SELECT CONSTRUCT ASK DISTINCT REDUCED AS WHERE GROUP BY HAVING ORDER ASC \
    DESC LIMIT OFFSET VALUES UNDEF OPTIONAL UNION MINUS GRAPH SERVICE SILENT FILTER BIND NOT IN \
    EXISTS SEPARATOR TRUE FALSE";

const FUNCTIONS: &str = "STR LANG LANGMATCHES DATATYPE BOUND IRI URI BNODE RAND ABS CEIL FLOOR \
    ROUND CONCAT SUBSTR STRLEN REPLACE UCASE LCASE ENCODE_FOR_URI CONTAINS STRSTARTS STRENDS \
    STRBEFORE STRAFTER YEAR MONTH DAY HOURS MINUTES SECONDS TIMEZONE TZ NOW UUID STRUUID MD5 SHA1 \
    SHA256 SHA384 SHA512 COALESCE IF STRLANG STRDT SAMETERM ISIRI ISURI ISBLANK ISLITERAL \
    ISNUMERIC REGEX ADJUST";

/// These are lifted out where they belong, so any that is left is out of place.
const LIFTED: &str =
    "PREFIX BASE REGISTER FROM NAMED WINDOW STREAM RSTREAM ISTREAM DSTREAM ON RANGE STEP";

const TIMESTAMP: &str = "put the time column in the mapping, as in \
    `_:o sosa:resultTime \"t.time\"^^s2sml:literalMap`, and match it. NOW() is the instant's time";

pub fn check(text: Text, tokens: &[Token]) -> Result<()> {
    let known: Vec<_> =
        KEYWORDS.split(' ').chain(FUNCTIONS.split(' ')).chain(AGGREGATES.iter().copied()).collect();
    for (index, token) in tokens.iter().enumerate() {
        let following = &tokens[index + 1..];
        let called = following.first().is_some_and(|next| next.is("(") && next.in_expression);
        match token.kind {
            Kind::Word if token.is_any(AGGREGATES) && !token.in_clauses => {
                Err(Diagnostic::new(format!("{} cannot stand here", token.text.to_uppercase()))
                    .help("an aggregate belongs in SELECT, HAVING or ORDER BY"))
            }
            Kind::Word if token.text == "a" || token.is_any(&known) => Ok(()),
            Kind::Word => Err(unknown_word(token, called, &known)),
            Kind::Iri if called => check_call(token.text.trim_matches(['<', '>']), following),
            Kind::String if token.text.contains('\\') => string_value(&token.text).map(drop),
            Kind::Mark if token.is("<") && !token.in_expression => {
                Err(Diagnostic::new("this `<` does not begin an IRI")
                    .help("an IRI ends with `>` and holds no spaces; a comparison needs FILTER(…)"))
            }
            _ => Ok(()),
        }
        .map_err(|error| error.at(text.place(token.start)))?;
    }
    Ok(())
}

fn unknown_word(token: &Token, called: bool, known: &[&str]) -> Diagnostic {
    let word = excerpt(&token.text);
    if token.is("timestamp") && called {
        return Diagnostic::new("timestamp() is not supported").help(TIMESTAMP);
    }
    if token.is("LATERAL") {
        return Diagnostic::new("LATERAL is not supported").help("join with a subquery instead");
    }
    if LIFTED.split(' ').any(|lifted| token.is(lifted)) {
        return Diagnostic::new(format!("`{word}` cannot stand here")).help(
            "the order is PREFIX, REGISTER, SELECT, FROM NAMED WINDOW :w ON <stream> [RANGE 10s], \
             then WHERE { WINDOW :w { … } }",
        );
    }
    let candidates = known.iter().copied().chain(LIFTED.split(' '));
    let near =
        nearest(&word, candidates.filter(|w| !["SERVICE", "SILENT"].contains(w)), 1).concat();
    if called {
        return Diagnostic::new(format!("unknown function `{word}`"))
            .help(format!("the nearest is {near}"));
    }
    Diagnostic::new(format!("unknown word `{word}`")).help(format!(
        "the nearest keyword is {near}; a variable is ?{word}, and a string \"{word}\""
    ))
}

/// `following` begins with the call's parenthesis.
fn check_call(iri: &str, following: &[Token]) -> Result<()> {
    if iri.rsplit(['#', '/']).next() == Some("timestamp") {
        return Err(Diagnostic::new("timestamp() is not supported").help(TIMESTAMP));
    }
    if !is_cast(iri) {
        return Err(unknown_function(&format!("<{iri}>")));
    }
    let depth = following.first().map_or(0, |open| open.depth);
    let mut within = following.iter().skip(1).take_while(|token| token.depth > depth).peekable();
    if within.peek().is_none() || within.any(|token| token.is(",") && token.depth == depth + 1) {
        return Err(Diagnostic::new("a cast takes one argument").help("write xsd:integer(?x)"));
    }
    Ok(())
}
