//! Makes a dictionary of very many terms, such as a graph has, that is then only read.
//!
//! Its first terms are values, as in any dictionary. The short strings and IRIs after those are kept
//! in a [`TextList`] of each kind, where they take a third of the memory.

use super::{CellView, Dictionary, Interner, TextKind, TextList, hash_of};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// So many terms stay values, which are quicker to copy into results.
const VALUES: usize = 1 << 14;

/// Until the dictionary is finished, the lowest bits of a code say which of its three parts has the term.
const PART_BITS: u32 = 2;

pub struct PackingInterner {
    values: Interner,
    texts: [(TextList, HashTable<u32>); 2],
}

impl Default for PackingInterner {
    fn default() -> Self {
        let texts =
            [TextKind::Str, TextKind::Iri].map(|kind| (TextList::new(kind), HashTable::new()));
        Self { values: Interner::default(), texts }
    }
}

impl PackingInterner {
    /// A number for a term, which [`finish`](Self::finish) turns into its code.
    pub fn number(&mut self, term: CellView<'_>) -> u32 {
        if let Some(code) = self.values.find(&term) {
            return code << PART_BITS;
        }
        match term {
            CellView::Text(kind, text)
                if text.len() <= TextList::LONGEST
                    && self.values.dictionary().codes() >= VALUES =>
            {
                let (list, table) = &mut self.texts[kind as usize];
                let hash = |row: &u32| hash_of(CellView::Text(kind, list.get(*row as usize)));
                let row = match table.entry(
                    hash_of(&term),
                    |row| list.get(*row as usize) == text,
                    hash,
                ) {
                    Entry::Occupied(entry) => *entry.get(),
                    Entry::Vacant(entry) => *entry.insert(list.push(text) as u32).get(),
                };
                row << PART_BITS | (1 + kind as u32)
            }
            term => self.values.code(term.into_value()) << PART_BITS,
        }
    }

    /// Gives the dictionary, and replaces the `numbers` of its terms with their codes.
    pub fn finish<'a>(self, numbers: impl Iterator<Item = &'a mut u32>) -> Dictionary {
        let texts = self.texts.map(|(list, _)| list);
        let values = self.values.dictionary().codes();
        let firsts = [0, values, values + texts[0].iter().len()].map(|first| first as u32);
        for number in numbers {
            *number = firsts[(*number % (1 << PART_BITS)) as usize] + (*number >> PART_BITS);
        }
        self.values.dictionary().clone().followed_by(texts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cells, Columns, RowSet, Value, Vector};

    #[test]
    fn each_term_has_one_code_however_it_is_kept() {
        let term = |number: usize| match (number % 4, format!("urn:{}", number / 4)) {
            (0, text) => Value::iri(&text),
            (1, text) => Value::string(&text),
            (2, _) => Value::Int(number as i64),
            (_, text) => Value::string(&text.repeat(if number.is_multiple_of(5) { 50 } else { 2 })),
        };
        let terms = Vec::from_iter((0..2 * VALUES).chain(0..2 * VALUES).map(term));
        let mut interner = PackingInterner::default();
        let mut codes =
            Vec::from_iter(terms.iter().map(|term| interner.number(CellView::of(term))));
        let dictionary = interner.finish(codes.iter_mut());
        assert_eq!(
            (dictionary.codes(), &codes[..2 * VALUES]),
            (2 * VALUES + 1, &codes[2 * VALUES..])
        );
        let [coded, plain] = [Cells::Coded(dictionary, codes), Cells::Any(terms)]
            .map(|cells| Columns::from_vectors(4 * VALUES, [Vector::from(cells)]));
        assert_eq!((&coded, coded.hashes()), (&plain, plain.hashes()));
        let mut set = RowSet::new(1);
        assert_eq!(set.intern(&coded), set.find(&plain));
    }
}
