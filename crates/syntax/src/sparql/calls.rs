//! Checks the arguments of the calls that SPARQL's grammar does not know.

use super::words::registered;
use crate::iri::string_value;
use crate::lower::unknown_function;
use crate::rows::RowFunction;
use crate::token::{Token, TokenKind};
use crate::{SourceText, excerpt};
use eywa_model::{AggregateFunction, Diagnostic, PRIVATE_NAMESPACE, Registered, Result, XSD, Zone};

/// The tokens of a call, between its parentheses.
pub struct CallTokens<'t, 'a> {
    /// Those of each argument.
    pub each: Vec<&'t [Token<'a>]>,
    /// PER, and what follows it.
    per: &'t [Token<'a>],
}

impl<'t, 'a> CallTokens<'t, 'a> {
    /// `following` begins with the call's parenthesis.
    pub fn of(following: &'t [Token<'a>]) -> Self {
        let depth = following.first().map_or(0, |open| open.depth + 1);
        let within = following.get(1..).unwrap_or_default();
        let within = &within[..within.iter().take_while(|token| token.depth >= depth).count()];
        let per = within.iter().position(|token| token.depth == depth && token.is("PER"));
        let (listed, per) = within.split_at(per.unwrap_or(within.len()));
        let each = listed.split(|token| token.depth == depth && token.is(","));
        Self { each: each.filter(|_| !listed.is_empty()).collect(), per }
    }
}

/// The function of a row's place that a word or an IRI calls. C-SPARQL has `timestamp` under both.
pub fn row_function(token: &Token) -> Option<RowFunction> {
    match token.kind {
        TokenKind::Word => RowFunction::named(&token.text),
        TokenKind::Iri if registered(token).is_none() => (token.text.rsplit(['#', '/']).next()
            == Some("timestamp>"))
        .then_some(RowFunction::Time),
        _ => None,
    }
}

/// `following` begins with the call's parenthesis. An error without a place is one of the `name`.
pub fn check(text: SourceText, name: &Token, following: &[Token]) -> Result<()> {
    let arguments = CallTokens::of(following);
    if let Some(function) = row_function(name) {
        return check_row_function(text, function, &arguments);
    }
    let entry = registered(name).filter(|_| !name.text[1..].starts_with(PRIVATE_NAMESPACE));
    let entry = entry.ok_or_else(|| unknown_function(&name.text))?;
    let arity = match &entry {
        Registered::Function(function) => function.arity(),
        Registered::Aggregate(function) => function.written_arity()..=function.written_arity(),
    };
    match (&entry, arguments.each.as_slice()) {
        (Registered::Aggregate(AggregateFunction::Percentile(_)), [_, share]) => {
            return check_share(text, share);
        }
        (Registered::Aggregate(AggregateFunction::Percentile(_)), _) => {
            return Err(Diagnostic::new("PERCENTILE takes a value and a share").help(SHARE));
        }
        (_, [_, [zone]]) if name.is("ADJUST") && zone.kind == TokenKind::String => {
            return check_zone(text, zone);
        }
        (_, given) if arity.contains(&given.len()) => return Ok(()),
        _ => {}
    }
    if entry.name().starts_with(XSD) {
        return Err(Diagnostic::new("a cast takes one argument").help("write xsd:integer(?x)"));
    }
    let wanted = match (*arity.start(), *arity.end()) {
        (least, most) if least == most => least.to_string(),
        (least, usize::MAX) => format!("at least {least}"),
        (least, most) => format!("{least} to {most}"),
    };
    Err(Diagnostic::new(format!("{} has the wrong number of arguments", entry.name()))
        .help(format!("give it {wanted}, and not {}", arguments.each.len())))
}

const SHARE: &str = "write PERCENTILE(?x, 0.95) for the 95th";

fn check_share(text: SourceText, share: &[Token]) -> Result<()> {
    let is_share = |number: &Token| number.text.parse().is_ok_and(|p: f64| p <= 1.0);
    match share {
        [number] if number.kind == TokenKind::Number && is_share(number) => Ok(()),
        [] => Ok(()),
        [first, ..] => {
            Err(text.error(first.start, "a percentile's share is a number from 0 to 1").help(SHARE))
        }
    }
}

fn check_zone(text: SourceText, zone: &Token) -> Result<()> {
    let name = string_value(&zone.text)?;
    if Zone::named(&name).is_some() {
        return Ok(());
    }
    Err(text.error(zone.start, format!("unknown time zone \"{}\"", excerpt(&name))).help(
        "write a name of the IANA database, such as \"Europe/Berlin\", or an offset such as \
         \"PT1H\"^^xsd:dayTimeDuration",
    ))
}

fn check_row_function(
    text: SourceText,
    function: RowFunction,
    arguments: &CallTokens,
) -> Result<()> {
    let (name, help) = (function.name(), format!("write {}", function.example()));
    if arguments.each.len() != function.arity() {
        return Err(Diagnostic::new(format!("{name} has the wrong number of arguments")).help(help));
    }
    let wrong = match (function, arguments.each[0], arguments.per) {
        (RowFunction::Time, [only], []) if only.kind == TokenKind::Variable => None,
        (RowFunction::Time, ..) => {
            return Err(Diagnostic::new("TIME takes one variable").help(help));
        }
        (_, _, [per]) => Some(per),
        (_, _, per) => per.iter().skip(1).find(|token| token.kind != TokenKind::Variable),
    };
    wrong.map_or(Ok(()), |token| {
        Err(text.error(token.start, "PER takes variables, with spaces between them").help(help))
    })
}
