//! The usual tokens of Turtle. None spans lines, so the text is held as whole lines.

use crate::rdf::terms;
use crate::table::{MAX_RECORD, Recent};
use crate::text::Text;
use eywa_model::{Type, Value, XSD};
use foldhash::HashMap;
use oxiri::Iri;
use std::io::Read;

const BLOCK: u64 = 64 << 10;

/// What each byte can be a part of.
const NAME: u8 = 1;
const HOST: u8 = 2;
const PATH: u8 = 4;
/// It is no part of a usual name, but it could be of another.
const DOUBTFUL: u8 = 8;
const CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' => NAME | HOST | PATH,
            b':' => PATH | DOUBTFUL,
            b'/' | b'~' | b'?' | b'=' | b'&' | b'+' | b',' | b'@' => PATH,
            b'%' | b'\\' | 0x80.. => DOUBTFUL,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

/// Each method gives `None` where the text is not what it reads, or is unusual.
pub(super) struct Tokens {
    source: Text,
    /// Whole lines of UTF-8, the last with a line feed too, and the start of the next line.
    text: Vec<u8>,
    next_line: Vec<u8>,
    at: usize,
    has_ended: bool,
    /// N-Quads has one statement on each line, and no base or prefixes.
    is_by_line: bool,
    is_in_line: bool,
    base: Option<Iri<String>>,
    /// Each namespace, and whether it makes a valid IRI of any usual name.
    prefixes: HashMap<Vec<u8>, (String, bool)>,
    datatype: Vec<u8>,
    recent: Recent,
}

#[inline(always)]
fn span(text: &[u8], class: u8) -> usize {
    text.iter().take_while(|byte| CLASSES[usize::from(**byte)] & class != 0).count()
}

impl Tokens {
    pub fn new(source: Text, is_by_line: bool) -> Self {
        Self {
            source,
            text: Vec::new(),
            next_line: Vec::new(),
            at: 0,
            has_ended: false,
            is_by_line,
            is_in_line: false,
            base: Iri::parse(eywa_syntax::BASE.to_owned()).ok().filter(|_| !is_by_line),
            prefixes: HashMap::default(),
            datatype: Vec::new(),
            recent: Recent::default(),
        }
    }

    /// Whether all the text has been read.
    pub fn has_ended(&self) -> bool {
        self.has_ended && self.at == self.text.len()
    }

    /// Moves to the next token, and gives its first byte.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.get(self.at) {
                Some(b' ' | b'\t') => self.at += 1,
                Some(b'\n' | b'\r' | b'#') if self.is_in_line => return None,
                Some(b'\n' | b'\r') => self.at += 1,
                Some(b'#') => self.at += memchr::memchr2(b'\n', b'\r', self.rest())?,
                Some(&byte) => {
                    self.is_in_line = self.is_by_line;
                    return Some(byte);
                }
                None => self.read_lines()?,
            }
        }
    }

    /// After a failure the text stays at a byte that no token starts with.
    #[cold]
    fn read_lines(&mut self) -> Option<()> {
        (!self.has_ended).then_some(())?;
        self.text.clear();
        self.text.append(&mut self.next_line);
        self.at = 0;
        let count = self.source.by_ref().take(BLOCK).read_to_end(&mut self.text);
        self.has_ended = matches!(count, Ok(0));
        if self.has_ended {
            self.text.push(b'\n');
        }
        let whole = memchr::memrchr(b'\n', &self.text).map_or(0, |end| end + 1);
        self.next_line.extend(self.text.drain(whole..));
        if count.is_err()
            || self.next_line.len() > MAX_RECORD
            || simdutf8::basic::from_utf8(&self.text).is_err()
        {
            self.text = b"\0\n".into();
        }
        Some(())
    }

    #[inline(always)]
    fn rest(&self) -> &[u8] {
        &self.text[self.at..]
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Option<()> {
        // A point before a digit starts a number.
        let is_there = self.peek()? == byte && !(byte == b'.' && self.rest()[1].is_ascii_digit());
        is_there.then(|| self.at += 1)
    }

    /// Checks that the line has no more tokens.
    pub fn end_line(&mut self) -> Option<()> {
        self.peek().is_none().then(|| self.is_in_line = false)
    }

    /// Whether the next token is this word.
    #[inline]
    pub fn is_at(&mut self, word: &str) -> bool {
        self.peek() == word.bytes().next()
            && matches!(
                self.rest().strip_prefix(word.as_bytes()),
                Some([b' ' | b'\t' | b'\n' | b'\r' | b',' | b';', ..])
            )
    }

    /// Takes the word, if it is next.
    #[inline]
    pub fn keyword(&mut self, word: &str) -> bool {
        self.is_at(word).then(|| self.at += word.len()).is_some()
    }

    /// Takes a declaration of a prefix or the base, and tells whether there was one.
    pub fn directive(&mut self) -> Option<bool> {
        let has_stop = self.peek()? == b'@';
        if self.keyword(if has_stop { "@prefix" } else { "PREFIX" }) {
            self.peek()?;
            let name = self.prefix()?;
            let name = self.text[name].to_vec();
            let namespace = self.declared_iri()?;
            let is_safe = !namespace.path().is_empty();
            self.prefixes.insert(name, (namespace.into_inner(), is_safe));
        } else if self.keyword(if has_stop { "@base" } else { "BASE" }) {
            self.base = Some(self.declared_iri()?);
        } else {
            return Some(false);
        }
        if has_stop { self.expect(b'.').map(|()| true) } else { Some(true) }
    }

    fn declared_iri(&mut self) -> Option<Iri<String>> {
        let mut iri = Vec::new();
        (self.peek()? == b'<').then(|| self.iri(&mut iri))??;
        Iri::parse(String::from_utf8(iri).ok()?).ok()
    }

    /// Takes a prefix and its colon.
    #[inline]
    fn prefix(&mut self) -> Option<std::ops::Range<usize>> {
        let name = self.at..self.at + span(self.rest(), NAME);
        let is_valid = match &self.text[name.start..=name.end] {
            [b':'] => true,
            [.., b'.', _] => false,
            name => name[0].is_ascii_alphabetic() && name.ends_with(b":"),
        };
        self.at = name.end + 1;
        is_valid.then_some(name.start..self.at)
    }

    /// Takes what follows the colon of a prefixed name or a blank node.
    #[inline]
    fn local_name(&mut self) -> Option<std::ops::Range<usize>> {
        let (start, rest) = (self.at, self.rest());
        let len = span(rest, NAME);
        let stops = rest[..len].iter().rev().take_while(|byte| **byte == b'.').count();
        let is_usual = CLASSES[usize::from(rest[len])] & DOUBTFUL == 0
            && !matches!(rest[..len - stops], [b'-' | b'.', ..]);
        self.at += len - stops;
        is_usual.then_some(start..self.at)
    }

    /// The label of the blank node that is next.
    pub fn label(&mut self) -> Option<String> {
        self.rest().starts_with(b"_:").then(|| self.at += 2)?;
        let label = self.local_name().filter(|label| !label.is_empty())?;
        String::from_utf8(self.text[label].to_vec()).ok()
    }

    /// Takes an IRI or a prefixed name, and appends its text.
    pub fn iri(&mut self, out: &mut Vec<u8>) -> Option<()> {
        if self.peek()? != b'<' {
            let (prefix, local, start) = (self.prefix()?, self.local_name()?, out.len());
            let (namespace, is_safe) = self.prefixes.get(&self.text[prefix])?;
            out.extend_from_slice(namespace.as_bytes());
            out.extend_from_slice(&self.text[local]);
            return (*is_safe || Iri::parse(str::from_utf8(&out[start..]).ok()?).is_ok())
                .then_some(());
        }
        let written = &self.text[self.at + 1..];
        let written = &written[..memchr::memchr(b'>', written)?];
        self.at += written.len() + 2;
        if is_plain_iri(written) {
            out.extend_from_slice(written);
            return Some(());
        }
        let written = str::from_utf8(written).ok()?;
        match &self.base {
            Some(base) => out.extend_from_slice(base.resolve(written).ok()?.as_bytes()),
            None => out.extend_from_slice(Iri::parse(written).ok()?.as_bytes()),
        }
        Some(())
    }

    /// Takes the literal that is next, as a term.
    pub fn literal(&mut self, term: &mut Vec<u8>) -> Option<()> {
        let value = match self.peek()? {
            b'"' => {
                term.push(terms::STRING);
                self.string(term)?;
                match self.rest() {
                    [b'@', ..] => {
                        Value::tagged(str::from_utf8(&term[1..]).ok()?, &self.language()?)
                    }
                    [b'^', b'^', b'<' | b':' | b'a'..=b'z' | b'A'..=b'Z', ..] => {
                        self.typed(&term[1..])?
                    }
                    _ => return Some(()),
                }
            }
            b't' | b'f' => Value::Bool(self.keyword("true") || !self.keyword("false")),
            _ => self.number()?,
        };
        terms::encode(&value, term);
        Some(())
    }

    fn string(&mut self, out: &mut Vec<u8>) -> Option<()> {
        (!self.rest().starts_with(b"\"\"\"")).then(|| self.at += 1)?;
        loop {
            let rest = self.rest();
            let len = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | b'\n' | b'\r'))?;
            out.extend_from_slice(&rest[..len]);
            match rest[len..] {
                [b'"', ..] => {
                    self.at += len + 1;
                    return Some(());
                }
                [b'\\', byte @ (b'"' | b'\\' | b'\''), ..] => out.push(byte),
                [b'\\', b'n', ..] => out.push(b'\n'),
                [b'\\', b'r', ..] => out.push(b'\r'),
                [b'\\', b't', ..] => out.push(b'\t'),
                _ => return None,
            }
            self.at += len + 2;
        }
    }

    /// A language of two or three letters, with or without a region of two.
    fn language(&mut self) -> Option<String> {
        let tag = &self.rest()[1..];
        let len =
            tag.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').count();
        let tag = str::from_utf8(&tag[..len]).ok()?.to_ascii_lowercase();
        let (language, region) = tag.split_once('-').unwrap_or((&tag, "zz"));
        let are_letters =
            language.bytes().chain(region.bytes()).all(|byte| byte.is_ascii_lowercase());
        self.at += 1 + len;
        (are_letters && (2..=3).contains(&language.len()) && region.len() == 2).then_some(tag)
    }

    fn typed(&mut self, lexical: &[u8]) -> Option<Value> {
        let mut datatype = std::mem::take(&mut self.datatype);
        datatype.clear();
        self.at += 2;
        self.iri(&mut datatype)?;
        self.datatype = datatype;
        if self.datatype.strip_prefix(XSD.as_bytes()) == Some(b"dateTime")
            && let Some(time) = self.recent.utc(lexical)
        {
            return Some(Value::DateTime(time));
        }
        let datatype = str::from_utf8(&self.datatype)
            .ok()
            .filter(|iri| !iri.ends_with("LangString") && !iri.ends_with("langString"))?;
        Some(Value::typed(str::from_utf8(lexical).ok()?, datatype))
    }

    fn number(&mut self) -> Option<Value> {
        let rest = self.rest();
        let digits = |start: usize| {
            let count = rest[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then_some(start + count)
        };
        let signed = |start: usize| digits(start + usize::from(matches!(rest[start], b'+' | b'-')));
        let (mut end, mut kind) = (signed(0)?, Type::Integer);
        if rest[end] == b'.'
            && let Some(after) = digits(end + 1)
        {
            (end, kind) = (after, Type::Decimal);
        }
        if matches!(rest[end], b'e' | b'E') {
            (end, kind) = (signed(end + 1)?, Type::Double);
        }
        (!matches!(rest[end..], [b'.', b'e' | b'E', ..])).then_some(())?;
        let value = Value::parse(str::from_utf8(&rest[..end]).ok()?, kind);
        self.at += end;
        value
    }
}

/// Whether an IRI is valid and absolute, and resolving it would change nothing, at a glance.
#[inline]
fn is_plain_iri(iri: &[u8]) -> bool {
    let scheme = iri.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
    let Some(rest) = iri[scheme..].strip_prefix(b"://").filter(|_| scheme > 0) else {
        return false;
    };
    let path = &rest[span(rest, HOST)..];
    let (path, fragment) = path.split_at(span(path, PATH));
    matches!(path, [] | [b'/', ..])
        && !path.windows(2).any(|two| two == b"/.")
        && (fragment.is_empty()
            || (fragment[0] == b'#' && span(&fragment[1..], PATH) == fragment.len() - 1))
}
