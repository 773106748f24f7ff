//! The elements of an RDF stream: each named graph, at its `prov:generatedAtTime`.
//!
//! A graph's triples and its time may lie anywhere in the file. So one sort brings the parts of
//! each element together, and a second puts the elements in time order, both in bounded memory.

use super::terms::{self, damaged};
use super::{RdfFile, Sink};
use crate::recording::{Sorted, Sorter};
use eywa_model::{Diagnostic, Place, Result, Time};
use foldhash::HashSet;
use std::hash::{BuildHasher, Hasher};

const GENERATED_AT: &[u8] = b"http://www.w3.org/ns/prov#generatedAtTime";
const MAX_ELEMENT: usize = 16 << 20;
/// A part of an element ends once it has this many bytes.
const PART_BYTES: usize = 4 << 10;

/// Sorts the parts of elements by the hashes of their names. A part is what some statements in a
/// row say of one element: its name, and then triples, or times that each follow an empty term.
struct Parts {
    by_name: Sorter,
    part: Vec<u8>,
    /// The number of the first statement in `part`, and of the next.
    first: u64,
    next: u64,
    /// How many triples are in named graphs, and how many are in none and are no times.
    inside: u64,
    outside: u64,
}

/// All but `first` are encoded terms.
#[derive(Default)]
struct EncodedElement {
    name: Vec<u8>,
    /// Where the part with its first triple is among the file's statements.
    first: u64,
    triples: Vec<u8>,
    times: Vec<u8>,
}

impl Sink for Parts {
    #[inline]
    fn add(&mut self, triple: [&[u8]; 3], graph: Option<&[u8]>) -> Result<()> {
        let (name, said): (_, &[&[u8]]) = match (graph, triple) {
            (Some(graph), _) => (graph, &triple),
            (None, [graph, predicate, time]) if predicate.get(1..) == Some(GENERATED_AT) => {
                (graph, &[&[], time])
            }
            _ => {
                self.outside += 1;
                return Ok(());
            }
        };
        if terms::read(&mut &self.part[..]) != Some(name) || self.part.len() >= PART_BYTES {
            self.end_part()?;
            terms::write(name, &mut self.part);
        }
        said.iter().for_each(|term| terms::write(term, &mut self.part));
        self.inside += u64::from(graph.is_some());
        self.next += 1;
        Ok(())
    }
}

impl Parts {
    fn new() -> Self {
        let by_name = Sorter::new(None);
        Self { by_name, part: Vec::new(), first: 0, next: 0, inside: 0, outside: 0 }
    }

    fn end_part(&mut self) -> Result<()> {
        if let Some([_kind, name @ ..]) = terms::read(&mut &self.part[..]) {
            let mut hasher = foldhash::quality::FixedState::default().build_hasher();
            hasher.write(name);
            self.by_name.push((hasher.finish().cast_signed(), self.first), &self.part)?;
        }
        self.part.clear();
        self.first = self.next;
        Ok(())
    }
}

impl RdfFile {
    /// The elements by time, each as the terms of its triples.
    pub fn sort_elements(&self) -> Result<Sorted> {
        let (mut parts, mut by_time) = (self.parts_by_name()?.reader(), Sorter::new(None));
        // The first `open` elements are those whose names have the same hash. The others are spare.
        let (mut hash, mut open, mut elements) = (0, 0, Vec::<EncodedElement>::new());
        while parts.advance()? {
            let ((key, number), mut part) = parts.current();
            if std::mem::replace(&mut hash, key) != key {
                let done = &mut elements[..std::mem::take(&mut open)];
                done.iter_mut().try_for_each(|element| self.finish(element, &mut by_time))?;
            }
            let name = terms::read(&mut part).ok_or_else(damaged)?;
            let index =
                elements[..open].iter().position(|known| known.name == name).unwrap_or(open);
            if index == open {
                open += 1;
                elements.resize_with(elements.len().max(open), EncodedElement::default);
                name.clone_into(&mut elements[index].name);
            }
            let element = &mut elements[index];
            element.add(part, number).ok_or_else(damaged)?;
            if element.triples.len() + element.times.len() > MAX_ELEMENT {
                let fault = format!("is larger than {} MiB", MAX_ELEMENT >> 20);
                return Err(self.bad_element(element, &fault).help("split it into several graphs"));
            }
        }
        elements[..open].iter_mut().try_for_each(|element| self.finish(element, &mut by_time))?;
        drop(parts);
        by_time.finish()
    }

    fn parts_by_name(&self) -> Result<Sorted> {
        let mut parts = self.read(Parts::new)?;
        parts.end_part()?;
        let (Parts { inside, outside, by_name, .. }, path) = (parts, self.path.display());
        if outside > 0 && inside == 0 {
            return Err(Diagnostic::new(format!("{path} has no named graphs to be elements"))
                .help("put each element in a named graph, or make this a [[graph]]"));
        } else if outside > 0 {
            tracing::warn!("{outside} triples of {path} are in no named graph, so in no element");
        }
        by_name.finish()
    }

    /// Passes an element on, and empties it.
    fn finish(&self, element: &mut EncodedElement, by_time: &mut Sorter) -> Result<()> {
        if !element.triples.is_empty() {
            let time = self.time_of(element)?;
            element.drop_repeats();
            by_time.push((time.0, element.first), &element.triples)?;
        }
        element.triples.clear();
        element.times.clear();
        Ok(())
    }

    fn time_of(&self, element: &EncodedElement) -> Result<Time> {
        let example = "add `<graph> prov:generatedAtTime \"2024-03-01T10:00:00Z\"^^xsd:dateTime .` \
                       to the default graph, once for each graph";
        let bad = |fault: &str| self.bad_element(element, fault).help(example);
        let mut rest = &element.times[..];
        let mut times = std::iter::from_fn(|| terms::read(&mut rest)).map(|term| {
            let value = terms::decode(term)?;
            value
                .as_time()
                .ok_or_else(|| bad(&format!("has the time {value}, not an xsd:dateTime")))
        });
        let time = times.next().ok_or_else(|| bad("has no time"))??;
        for other in times {
            if other? != time {
                return Err(bad("has more than one time"));
            }
        }
        Ok(time)
    }

    fn bad_element(&self, element: &EncodedElement, fault: &str) -> Diagnostic {
        let name = terms::decode(&element.name).unwrap_or_default();
        let place = Place::new(self.path.display(), 0, 0);
        Diagnostic::new(format!("the element {name} {fault}")).at(place)
    }
}

impl EncodedElement {
    fn add(&mut self, mut part: &[u8], number: u64) -> Option<()> {
        if self.triples.is_empty() {
            self.first = number;
        }
        while let Some((&first, mut time)) = part.split_first() {
            if first == 0 {
                terms::write(terms::read(&mut time)?, &mut self.times);
                part = time;
            } else {
                self.triples.extend_from_slice(read_triple(&mut part)?);
            }
        }
        Some(())
    }

    /// Keeps the first of equal triples.
    fn drop_repeats(&mut self) {
        /// So few triples are compared sooner than they are hashed.
        const FEW: usize = 8;
        let triples = || {
            let mut rest = &self.triples[..];
            std::iter::from_fn(move || read_triple(&mut rest))
        };
        let is_new =
            |(index, triple)| index < FEW && triples().take(index).all(|old| old != triple);
        if !triples().enumerate().all(is_new) {
            let mut seen = HashSet::default();
            self.triples =
                triples().filter(|triple| seen.insert(*triple)).collect::<Vec<_>>().concat();
        }
    }
}

/// Takes the bytes of the next three terms off a record.
#[inline]
fn read_triple<'a>(record: &mut &'a [u8]) -> Option<&'a [u8]> {
    let whole = *record;
    (0..3).try_for_each(|_| terms::read(record).map(drop))?;
    Some(&whole[..whole.len() - record.len()])
}
