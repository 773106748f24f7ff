//! Checks each word, function and string by itself, where the cause of a mistake is plain to see.

use crate::iri::string_value;
use crate::lower::{XSD, unknown_function};
use crate::token::{Kind, Token};
use crate::{Text, excerpt};
use eywa_model::{Diagnostic, Registered, Result, all_registered, find_registered, nearest};

const KEYWORDS: &str = "SELECT CONSTRUCT ASK DISTINCT REDUCED AS WHERE GROUP BY HAVING ORDER ASC \
    DESC LIMIT OFFSET VALUES UNDEF OPTIONAL UNION MINUS GRAPH SERVICE SILENT FILTER BIND NOT IN \
    EXISTS SEPARATOR TRUE FALSE";

/// The calls that the grammar of `spargebra` has words for.
const CALLS: &str = "STR LANG LANGMATCHES DATATYPE BOUND IRI URI BNODE RAND ABS CEIL FLOOR \
    ROUND CONCAT SUBSTR STRLEN REPLACE UCASE LCASE ENCODE_FOR_URI CONTAINS STRSTARTS STRENDS \
    STRBEFORE STRAFTER YEAR MONTH DAY HOURS MINUTES SECONDS TIMEZONE TZ NOW UUID STRUUID MD5 SHA1 \
    SHA256 SHA384 SHA512 COALESCE IF STRLANG STRDT SAMETERM ISIRI ISURI ISBLANK ISLITERAL \
    ISNUMERIC REGEX ADJUST COUNT SUM MIN MAX AVG SAMPLE GROUP_CONCAT";

/// These are lifted out where they belong, so any that is left is out of place.
const LIFTED: &str =
    "PREFIX BASE REGISTER FROM NAMED WINDOW STREAM RSTREAM ISTREAM DSTREAM ON RANGE STEP";

const TIMESTAMP: &str = "put the time column in the mapping, as in \
    `_:o sosa:resultTime \"t.time\"^^s2sml:literalMap`, and match it. NOW() is the instant's time";

/// What the registry has under a word or an IRI.
pub fn registered(token: &Token) -> Option<Registered> {
    match token.kind {
        Kind::Word | Kind::Iri => find_registered(token.text.trim_matches(['<', '>'])),
        _ => None,
    }
}

pub fn is_aggregate(token: &Token) -> bool {
    matches!(registered(token), Some(Registered::Aggregate(_)))
}

/// Whether it is a keyword of the registry that SPARQL's grammar does not have.
pub fn is_added_keyword(token: &Token) -> bool {
    token.kind == Kind::Word
        && registered(token).is_some()
        && !CALLS.split(' ').any(|word| token.is(word))
}

pub fn check(text: Text, tokens: &[Token]) -> Result<()> {
    let entries = all_registered();
    let keywords = entries.iter().map(Registered::name).filter(|name| !name.contains(':'));
    let known: Vec<_> = KEYWORDS.split(' ').chain(CALLS.split(' ')).chain(keywords).collect();
    for (index, token) in tokens.iter().enumerate() {
        let following = &tokens[index + 1..];
        let called = following.first().is_some_and(|next| next.is("(") && next.in_expression);
        match token.kind {
            _ if !token.in_clauses
                && (called || token.kind == Kind::Word)
                && is_aggregate(token) =>
            {
                let name = registered(token);
                let name = name.as_ref().map_or("", Registered::name);
                Err(Diagnostic::new(format!("{name} cannot stand here"))
                    .help("an aggregate belongs in SELECT, HAVING or ORDER BY"))
            }
            Kind::Word if called && is_added_keyword(token) => check_call(&token.text, following),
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
fn check_call(name: &str, following: &[Token]) -> Result<()> {
    let arity = match find_registered(name) {
        Some(Registered::Function(function)) => function.arity(),
        Some(Registered::Aggregate(_)) => 1..=1,
        None if name.rsplit(['#', '/']).next() == Some("timestamp") => {
            return Err(Diagnostic::new("timestamp() is not supported").help(TIMESTAMP));
        }
        None => return Err(unknown_function(&format!("<{name}>"))),
    };
    let depth = following.first().map_or(0, |open| open.depth);
    let within = following.iter().skip(1).take_while(|token| token.depth > depth);
    let commas = within.clone().filter(|token| token.is(",") && token.depth == depth + 1).count();
    let given = commas + within.take(1).count();
    if arity.contains(&given) {
        return Ok(());
    }
    if name.starts_with(XSD) {
        return Err(Diagnostic::new("a cast takes one argument").help("write xsd:integer(?x)"));
    }
    let wanted = match (*arity.start(), *arity.end()) {
        (least, most) if least == most => least.to_string(),
        (least, usize::MAX) => format!("at least {least}"),
        (least, most) => format!("{least} to {most}"),
    };
    Err(Diagnostic::new(format!("{name} has the wrong number of arguments"))
        .help(format!("give it {wanted}, and not {given}")))
}
