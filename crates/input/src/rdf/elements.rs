//! The elements of an RDF stream: each named graph, at its `prov:generatedAtTime`.
//!
//! A graph's triples and its time may lie anywhere in the file. So one sort brings the parts of
//! each element together, and a second puts the elements in time order, both in bounded memory.

use super::RdfFile;
use crate::recording::{Sorted, SortedReader, Sorter};
use eywa_model::{Diagnostic, Place, Result, Time, Value, Vector};
use foldhash::HashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

const GENERATED_AT: &str = "http://www.w3.org/ns/prov#generatedAtTime";
const MAX_ELEMENT: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
enum Part {
    Triple([Value; 3]),
    Time(Value),
}

#[derive(Default)]
struct Element {
    name: Value,
    /// Where its first triple is among the file's statements.
    first: u64,
    triples: Vec<[Value; 3]>,
    bytes: usize,
    times: Vec<Value>,
}

impl RdfFile {
    /// Adds each element to `by_time`, encoded for [`Elements`].
    pub fn sort_elements(&self, by_time: &mut Sorter) -> Result<()> {
        let mut parts = self.parts_by_name()?.reader();
        // Elements whose names have the same hash.
        let (mut hash, mut open) = (0, Vec::<Element>::new());
        while parts.advance()? {
            let ((key, number), bytes) = parts.current();
            if std::mem::replace(&mut hash, key) != key {
                open.drain(..).try_for_each(|element| self.finish(element, by_time))?;
            }
            let (name, part): (Value, Part) = decode(bytes)?;
            let index = open.iter().position(|element| element.name == name).unwrap_or(open.len());
            if index == open.len() {
                open.push(Element { name, ..Element::default() });
            }
            let element = &mut open[index];
            element.add(part, number, bytes.len());
            if element.bytes > MAX_ELEMENT {
                let fault = format!("is larger than {} MiB", MAX_ELEMENT >> 20);
                return Err(self.bad_element(element, &fault).help("split it into several graphs"));
            }
        }
        open.into_iter().try_for_each(|element| self.finish(element, by_time))
    }

    fn parts_by_name(&self) -> Result<Sorted> {
        let (mut by_name, hasher) = (Sorter::new(None), foldhash::quality::FixedState::default());
        let (mut outside, mut inside) = (0_u64, 0_u64);
        for (number, statement) in (0..).zip(self.statements()?) {
            let (name, part) = match statement? {
                (triple, Some(graph)) => {
                    inside += 1;
                    (graph, Part::Triple(triple))
                }
                ([graph, Value::Iri(predicate), time], None) if &*predicate == GENERATED_AT => {
                    (graph, Part::Time(time))
                }
                _ => {
                    outside += 1;
                    continue;
                }
            };
            by_name
                .push((hasher.hash_one(&name).cast_signed(), number), &encode(&(&name, part))?)?;
        }
        let path = self.path.display();
        if outside > 0 && inside == 0 {
            return Err(Diagnostic::new(format!("{path} has no named graphs to be elements"))
                .help("put each element in a named graph, or make this a [[graph]]"));
        } else if outside > 0 {
            tracing::warn!("{outside} triples of {path} are in no named graph, so in no element");
        }
        by_name.finish()
    }

    fn finish(&self, mut element: Element, by_time: &mut Sorter) -> Result<()> {
        if element.triples.is_empty() {
            return Ok(());
        }
        let time = self.time_of(&element)?;
        let mut seen = HashSet::default();
        element.triples.retain(|triple| seen.insert(triple.clone()));
        by_time.push((time.0, element.first), &encode(&element.triples)?)
    }

    fn time_of(&self, element: &Element) -> Result<Time> {
        let example = "add `<graph> prov:generatedAtTime \"2024-03-01T10:00:00Z\"^^xsd:dateTime .` \
                       to the default graph, once for each graph";
        let bad = |fault: &str| self.bad_element(element, fault).help(example);
        let mut times = element.times.iter().map(|value| {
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

    fn bad_element(&self, element: &Element, fault: &str) -> Diagnostic {
        Diagnostic::new(format!("the element {} {fault}", element.name)).at(Place::new(
            self.path.display(),
            0,
            0,
        ))
    }
}

impl Element {
    fn add(&mut self, part: Part, number: u64, bytes: usize) {
        self.bytes += bytes;
        match part {
            Part::Time(time) => self.times.push(time),
            Part::Triple(triple) => {
                if self.triples.is_empty() {
                    self.first = number;
                }
                self.triples.push(triple);
            }
        }
    }
}

pub(crate) struct Elements {
    reader: SortedReader,
    time: Time,
    vectors: [Vector; 3],
}
impl Elements {
    pub fn new(sorted: &Sorted) -> Self {
        Self { reader: sorted.reader(), time: Time::START, vectors: Default::default() }
    }
    pub fn advance(&mut self) -> Result<bool> {
        let more = self.reader.advance()?;
        self.time = Time(self.reader.current().0.0);
        Ok(more)
    }
    pub fn time(&self) -> &Time {
        &self.time
    }
    pub fn read(&mut self) -> Result<()> {
        for triple in decode::<Vec<[Value; 3]>>(self.reader.current().1)? {
            self.vectors.iter_mut().zip(triple).for_each(|(vector, term)| vector.push(term));
        }
        Ok(())
    }
    pub fn rows(&self) -> usize {
        self.vectors[0].len()
    }
    pub fn take(&mut self) -> Vec<Vector> {
        std::mem::take(&mut self.vectors).into()
    }
    pub fn bytes(&self) -> usize {
        self.reader.current().1.len()
    }
    pub fn extent(&self) -> (u64, u64) {
        self.reader.extent()
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value)
        .map_err(|error| Diagnostic::new(format!("cannot sort an element: {error}")))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|error| Diagnostic::new(format!("a sorted copy is damaged: {error}")))
}
