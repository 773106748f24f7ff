//! Cuts a query into tokens, so that nothing in a string, a comment, an IRI or a name is ever
//! taken for a keyword. Brackets are paired and counted here, before anything recurses on them.

use crate::hints::hint;
use crate::{SourceText, excerpt, limits};
use eywa_model::Result;
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_till, take_while, take_while1};
use nom::character::complete::{anychar, char, digit0, digit1, none_of, one_of, satisfy};
use nom::combinator::{not, opt, recognize, value};
use nom::multi::{many0_count, many1_count};
use nom::{IResult, Parser};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Word,
    Variable,
    /// In angle brackets.
    Iri,
    Prefixed,
    Blank,
    String,
    Language,
    /// With no sign.
    Number,
    Mark,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: Cow<'a, str>,
    /// The bytes of the user's text that it stands for.
    pub start: usize,
    pub end: usize,
    /// The parentheses of an expression count as within it.
    pub in_expression: bool,
    /// Among a query's or a subquery's own clauses, and not in a pattern.
    pub in_clauses: bool,
    /// How many brackets lie around it. A bracket does not lie around itself.
    pub depth: usize,
}

impl<'a> Token<'a> {
    /// Whether it is this keyword, in any letter case, or this mark.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::Mark)
            && self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_iri(&self) -> bool {
        matches!(self.kind, TokenKind::Iri | TokenKind::Prefixed)
    }

    /// Another token in its place.
    pub fn with(&self, kind: TokenKind, text: impl Into<Cow<'a, str>>) -> Self {
        Self { kind, text: text.into(), ..*self }
    }

    fn ends_operand(&self) -> bool {
        !matches!(self.kind, TokenKind::Word | TokenKind::Mark)
            || self.is_any(&[")", "}", "true", "false"])
    }
}

/// An open bracket, and what holds within it.
#[derive(Clone, Copy)]
struct Bracket {
    closer: &'static str,
    start: usize,
    in_expression: bool,
    in_clauses: bool,
}

/// The tokens of a query, or with `in_expression` of an expression alone.
pub fn tokenize(text: SourceText<'_>, in_expression: bool) -> Result<Vec<Token<'_>>> {
    limits::LENGTH.check(text.content.len(), text, 0)?;
    let mut open = Bracket { closer: "", start: 0, in_expression, in_clauses: !in_expression };
    let (mut tokens, mut outer) = (Vec::<Token>::new(), Vec::new());
    let mut rest = skip_space(text.content);
    while !rest.is_empty() {
        let start = text.content.len() - rest.len();
        let (after, (spelling, kind)) =
            next_token(rest).map_err(|_| unreadable(text, start, rest))?;
        let expects_operator = open.in_expression && tokens.last().is_some_and(Token::ends_operand);
        if kind == TokenKind::Iri && expects_operator {
            return Err(iri_for_operator(text, start, spelling));
        }
        let Bracket { in_expression, in_clauses, .. } = open;
        let (end, depth) = (start + spelling.len(), outer.len());
        let mut token =
            Token { kind, text: spelling.into(), start, end, in_expression, in_clauses, depth };
        if let Some(inner) = opened(&token, &tokens) {
            token.in_expression |= inner.in_expression;
            outer.push(std::mem::replace(&mut open, inner));
            limits::NESTING.check(outer.len(), text, start)?;
        } else if token.is_any(&[")", "]", "}"]) {
            let Some(around) = outer.pop().filter(|_| token.is(open.closer)) else {
                return Err(mismatch(text, &token, open));
            };
            (open, token.depth) = (around, outer.len());
        } else if token.is_any(&["SELECT", "VALUES"]) && (depth == 0 || open.closer == "}") {
            open.in_clauses = token.is("SELECT");
        }
        tokens.push(token);
        limits::TOKENS.check(tokens.len(), text, start)?;
        rest = skip_space(after);
    }
    if outer.is_empty() {
        return Ok(tokens);
    }
    Err(text
        .error(open.start, "this bracket is never closed")
        .help(format!("add the `{}` that ends it", open.closer)))
}

/// The bracket that `token` opens, if it is one.
fn opened(token: &Token, before: &[Token]) -> Option<Bracket> {
    let closer = [("(", ")"), ("[", "]"), ("{", "}")].into_iter().find(|pair| token.is(pair.0))?.1;
    let called = match before {
        [.., filter, name] if name.is_iri() => filter.is("FILTER"),
        [.., word] => {
            word.kind == TokenKind::Word && !word.is_any(&["a", "VALUES", "true", "false"])
        }
        [] => false,
    };
    let in_expression = closer == ")" && (token.in_expression || token.in_clauses || called);
    let in_clauses = in_expression && token.in_clauses;
    Some(Bracket { closer, start: token.start, in_expression, in_clauses })
}

fn mismatch(text: SourceText, token: &Token, open: Bracket) -> eywa_model::Diagnostic {
    let error = text.error(token.start, format!("unexpected `{}`", token.text));
    if open.closer.is_empty() {
        return error.help("no bracket is open here");
    }
    let place = text.place(open.start);
    let (line, column, closer) = (place.line, place.column, open.closer);
    error.help(format!("the bracket at line {line}, column {column} needs its `{closer}` first"))
}

/// SPARQL always takes the longest token, so `?a<?b&&?c>1` holds an IRI and no comparison.
fn iri_for_operator(text: SourceText, start: usize, iri: &str) -> eywa_model::Diagnostic {
    let help = match iri {
        "<>" => "\"not equal\" is written `!=`",
        _ => "to compare, put a space after the `<`; between arguments, put a comma",
    };
    text.error(start, format!("SPARQL reads `{}` as an IRI, which cannot stand here", excerpt(iri)))
        .help(help)
}

fn unreadable(text: SourceText, start: usize, rest: &str) -> eywa_model::Diagnostic {
    match rest.chars().next().unwrap_or_default() {
        '"' | '\'' => text
            .error(start, format!("the string {} is never closed", excerpt(rest)))
            .help("end it with the same quote; a string of several lines takes three"),
        other => text.error(start, format!("unexpected character {other:?}")).help(
            hint(other.encode_utf8(&mut [0; 4]))
                .unwrap_or("outside strings and IRIs, SPARQL has no use for it here"),
        ),
    }
}

fn skip_space(input: &str) -> &str {
    let comment = recognize((char('#'), take_till(|c| c == '\n' || c == '\r')));
    let skipped: IResult<_, _> =
        many0_count(alt((take_while1(char::is_whitespace), comment))).parse(input);
    skipped.map_or(input, |(rest, _)| rest)
}

fn next_token(input: &str) -> IResult<&str, (&str, TokenKind)> {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let in_iri = |c: char| c > ' ' && !"<>\"{}|^`".contains(c);
    let pairs = alt((tag("^^"), tag("||"), tag("&&"), tag("!="), tag("<="), tag(">=")));
    let subtags = many0_count((char('-'), take_while1(alphanumeric)));
    nom::combinator::consumed(alt((
        value(TokenKind::Variable, (one_of("?$"), take_while1(in_variable))),
        value(TokenKind::Iri, (char('<'), take_while(in_iri), char('>'))),
        value(TokenKind::String, string),
        value(TokenKind::Number, number),
        value(TokenKind::Blank, (tag("_:"), dotted(name_character))),
        value(TokenKind::Prefixed, prefixed),
        value(TokenKind::Word, take_while1(in_variable)),
        value(TokenKind::Language, (char('@'), take_while1(alphanumeric), subtags)),
        value(TokenKind::Mark, pairs),
        value(TokenKind::Mark, one_of("{}()[].,;*+-/|^!=<>?")),
    )))
    .parse(input)
}

fn string(input: &str) -> IResult<&str, ()> {
    let escape = || value((), (char('\\'), anychar));
    let long = |quotes: &'static str| {
        let plain = value((), (not(tag(quotes)), none_of("\\")));
        value((), (tag(quotes), many0_count(alt((escape(), plain))), tag(quotes)))
    };
    let short = |quote, stops: &'static str| {
        let content = many0_count(alt((escape(), value((), is_not(stops)))));
        value((), (char(quote), content, char(quote)))
    };
    match input.get(..3) {
        Some("\"\"\"") => long("\"\"\"").parse(input),
        Some("'''") => long("'''").parse(input),
        _ => alt((short('"', "\"\\\n\r"), short('\'', "'\\\n\r"))).parse(input),
    }
}

fn number(input: &str) -> IResult<&str, ()> {
    let exponent = || (one_of("eE"), opt(one_of("+-")), digit1);
    alt((
        value((), (digit0, char('.'), digit1, opt(exponent()))),
        value((), (digit1, opt(char('.')), exponent())),
        value((), digit1),
    ))
    .parse(input)
}

fn prefixed(input: &str) -> IResult<&str, ()> {
    let hex = || satisfy(|c| c.is_ascii_hexdigit());
    let local = |input| {
        alt((
            name_character,
            value((), char(':')),
            value((), (char('%'), hex(), hex())),
            value((), (char('\\'), one_of("_~.-!$&'()*+,;=/?#@%"))),
        ))
        .parse(input)
    };
    // Each word of `a-a-a-…` could begin a prefix, so the search for its colon must be short.
    let near = &input[..input.floor_char_boundary(256)];
    let (after, _) = (opt((not(char('-')), dotted(name_character))), char(':')).parse(near)?;
    value((), opt((not(char('-')), dotted(local)))).parse(&input[near.len() - after.len()..])
}

/// Characters with dots among them, but not at either end.
fn dotted<'a>(
    character: impl Fn(&'a str) -> IResult<&'a str, ()> + Copy,
) -> impl Parser<&'a str, Output = (), Error = nom::error::Error<&'a str>> {
    let after_dots = (many1_count(char('.')), many1_count(character));
    value((), (many1_count(character), many0_count(after_dots)))
}

fn name_character(input: &str) -> IResult<&str, ()> {
    value((), satisfy(|c| in_variable(c) || c == '-')).parse(input)
}

/// The characters of SPARQL's `VARNAME`.
fn in_variable(c: char) -> bool {
    c.is_ascii_alphanumeric()
        || matches!(u32::from(c), 0x5F | 0xB7 | 0xC0..=0xD6 | 0xD8..=0xF6 | 0xF8..=0x37D
            | 0x37F..=0x1FFF | 0x200C..=0x200D | 0x203F..=0x2040 | 0x2070..=0x218F
            | 0x2C00..=0x2FEF | 0x3001..=0xD7FF | 0xF900..=0xFDCF | 0xFDF0..=0xFFFD
            | 0x10000..=0xEFFFF)
}
