//! The triples of a file, as dictionary-coded columns.

use super::{RdfFile, Sink, terms};
use eywa_model::{Cells, Columns, Interner, PackingInterner, Result, Vector};

/// Subjects and objects share a dictionary, so that joining them compares codes.
#[derive(Default)]
struct Triples {
    nodes: PackingInterner,
    predicates: Interner,
    codes: [Vec<u32>; 3],
}

impl Sink for Triples {
    fn add(&mut self, [subject, predicate, object]: [&[u8]; 3], _: Option<&[u8]>) -> Result<()> {
        self.codes[0].push(self.nodes.number(terms::view(subject)?));
        let predicate = terms::view(predicate)?;
        let known = self.predicates.find(&predicate);
        self.codes[1].push(known.unwrap_or_else(|| self.predicates.code(predicate.into_value())));
        self.codes[2].push(self.nodes.number(terms::view(object)?));
        Ok(())
    }
}

impl RdfFile {
    /// The triples of all the file's graphs, each once, in the order of the file. Their terms tell
    /// them apart, so they have no positions.
    pub fn triples(&self) -> Result<Columns> {
        let Triples { nodes, predicates, mut codes } = self.read(Triples::default)?;
        let [subjects, _, objects] = &mut codes;
        let nodes = nodes.finish(subjects.iter_mut().chain(objects));
        let [subject, predicate, object] = without_repeats(codes);
        let len = subject.len();
        let cells = [
            Cells::Null(len),
            Cells::Coded(nodes.clone(), subject),
            Cells::Coded(predicates.dictionary().clone(), predicate),
            Cells::Coded(nodes, object),
        ];
        Ok(Columns::from_vectors(len, cells.map(Vector::from)))
    }
}

/// Keeps the first of equal triples. Sorting their numbers takes less memory than a hash set would.
fn without_repeats(mut codes: [Vec<u32>; 3]) -> [Vec<u32>; 3] {
    let triple = |row: u32| codes.each_ref().map(|column| column[row as usize]);
    let mut order: Vec<u32> = (0..).take(codes[0].len()).collect();
    order.sort_unstable_by_key(|row| (triple(*row), *row));
    let mut is_first = vec![false; order.len()];
    for equal in order.chunk_by(|a, b| triple(*a) == triple(*b)) {
        is_first[equal[0] as usize] = true;
    }
    for column in &mut codes {
        let mut is_first = is_first.iter();
        column.retain(|_| is_first.next() == Some(&true));
        column.shrink_to_fit();
    }
    codes
}
