//! Each operation on columns is held against the same operation on plain lists of values.

use super::*;
use crate::{ExactSum, Time};
use fastrand::Rng;

fn value(rng: &mut Rng, kind: u8) -> Value {
    let small = rng.i64(-3..4);
    match kind {
        0 => Value::Null,
        1 => Value::Bool(rng.bool()),
        2 => Value::Int([small, i64::MIN, i64::MAX - small.abs()][rng.usize(..3)]),
        3 => Value::Decimal(
            (i128::from(small) * 10i128.pow(rng.u32(..30)) + i128::from(rng.bool())).to_be_bytes(),
        ),
        4 => Value::Double(
            [small as f64 / 2.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY][rng.usize(..5)],
        ),
        5 => Value::DateTime(Time(small)),
        6 => Value::Node { origin: u64::from(rng.u8(..9) == 0), position: small },
        7 => {
            let mut sum = ExactSum::default();
            sum.add(&Value::Int(small), 1);
            Value::Sum(sum.into())
        }
        8 => Value::iri(&format!(
            "http://example.org/{}",
            "ab".repeat(rng.usize(..9).pow(1 + 2 * u32::from(rng.u8(..40) == 0)))
        )),
        _ => Value::string(&String::from_iter(
            (0..rng.usize(..12)).map(|_| ['\0', 'a', 'é'][rng.usize(..3)]),
        )),
    }
}

/// Mostly of one type, and sometimes coded or a list of texts.
fn column(rng: &mut Rng, kind: u8, len: usize, interner: &mut Interner) -> (Vec<Value>, Vector) {
    let other = [kind, kind, 0, rng.u8(..10)][rng.usize(..4)];
    let cell = |rng: &mut Rng| {
        let kind = if rng.u8(..4) == 0 { other } else { kind };
        value(rng, kind)
    };
    let values: Vec<_> = (0..len).map(|_| cell(rng)).collect();
    let codes = values.iter().map(|value| interner.code(value.clone())).collect();
    let coded = Cells::Coded(interner.dictionary().clone(), codes).into();
    let mut texts = TextBuilder::default();
    values.iter().for_each(|value| match CellView::of(value) {
        CellView::Text(kind, text) => texts.push(kind, text),
        CellView::Other(_) => texts.push_value(value.clone()),
    });
    let vector = match rng.u8(..4) {
        0 => coded,
        1 | 2 if kind >= 8 => texts.finish(),
        _ => values.iter().cloned().collect(),
    };
    (values, vector)
}

fn table(rng: &mut Rng, kinds: [u8; 2], interner: &mut Interner) -> (Vec<Vec<Value>>, Columns) {
    let len = rng.usize(..40);
    let [(a, first), (b, second)] = kinds.map(|kind| column(rng, kind, len, interner));
    (
        a.into_iter().zip(b).map(|(a, b)| vec![a, b]).collect(),
        Columns::from_vectors(len, [first, second]),
    )
}

fn for_each_seed(test: impl Fn(&mut Rng, &mut dyn FnMut(&mut Rng) -> (Vec<Vec<Value>>, Columns))) {
    for seed in 0..1500 {
        let (mut rng, mut interner) = (Rng::with_seed(seed), Interner::default());
        let kinds = [rng.u8(..10), rng.u8(..10)];
        test(&mut rng, &mut |rng| table(rng, kinds, &mut interner));
    }
}

#[test]
fn copying_rows_keeps_their_values_whatever_the_forms_of_the_vectors() {
    for_each_seed(|rng, table| {
        let ((mut rows, mut columns), (more, other)) = (table(rng), table(rng));
        rows.extend(more);
        columns.append(&other);
        let (more, other) = table(rng);
        let slots: Vec<_> =
            (0..more.len() as u32).map(|row| row + (rows.len() / 2) as u32).collect();
        columns.put(&slots, &other, 0..other.len() as u32);
        for (slot, row) in slots.iter().zip(more) {
            rows.resize(rows.len().max(*slot as usize + 1), Vec::new());
            rows[*slot as usize] = row;
        }
        assert_eq!(Vec::from_iter(columns.iter()), rows);
        let picked: Vec<_> = (0..9)
            .map(|_| rng.choice(0..rows.len() as u32).filter(|_| rng.u8(..5) > 0).unwrap_or(NO_ROW))
            .collect();
        let expected = picked
            .iter()
            .map(|row| rows.get(*row as usize).cloned().unwrap_or(vec![Value::Null; 2]));
        assert_eq!(
            Vec::from_iter(columns.take(&picked).slice(2..9).iter()),
            Vec::from_iter(expected.skip(2))
        );
    });
}

#[test]
fn a_list_of_texts_whose_cells_are_replaced_again_and_again_stays_right() {
    let text = |number: u32| format!("reading number {number}");
    let (mut store, mut lent) = (Columns::new(1), Vec::new());
    for round in 0..2000 {
        let mut texts = TextBuilder::default();
        (0..4).for_each(|row| texts.push(TextKind::Str, &text(4 * round + row)));
        let slots = [0, 1, 2, 3].map(|row| (4 * round + row) % 40);
        store.put(&slots, &Columns::from_vectors(4, [texts.finish()]), 0..4);
        lent.extend((round % 500 == 499).then(|| (round, store.take(&Vec::from_iter(0..40)))));
    }
    assert!(matches!(store.vectors()[0].cells(), Cells::Text(_)));
    for (round, rows) in lent {
        let expected = (4 * round - 36..4 * round + 4).map(|number| [Value::string(&text(number))]);
        assert_eq!(Vec::from_iter(rows.iter()), Vec::from_iter(expected));
    }
}

#[test]
fn a_row_set_gives_equal_rows_one_number_until_they_are_removed() {
    for_each_seed(|rng, table| {
        let (mut set, mut known) = (RowSet::new(2), std::collections::BTreeMap::new());
        for _ in 0..4 {
            let (rows, columns) = table(rng);
            let expected = rows.iter().map(|row| known.get(row).copied().unwrap_or(NO_ROW));
            assert_eq!(set.find(&columns), Vec::from_iter(expected));
            for (row, number) in rows.into_iter().zip(set.intern(&columns)) {
                assert_eq!(set.rows().row(number as usize), row);
                assert_eq!(*known.entry(row).or_insert(number), number);
            }
            known.extract_if(.., |_, _| rng.bool()).for_each(|(_, number)| set.remove(number));
            assert_eq!((set.len(), set.numbers().len()), (known.len(), known.len()));
        }
    });
}

/// Long chains, a value with two codes and rows of another form each make a set give up its codes.
#[test]
fn a_set_of_coded_rows_keeps_its_numbers_whatever_comes_later() {
    let mut stayed_coded = 0;
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let (dictionary, width, others) = (Dictionary::new(), rng.usize(1..3), 1 << rng.u32(..9));
        let name = |number: u32| Value::string(&format!("sensor {number}"));
        (0..8).for_each(|number| _ = dictionary.push(name(number)));
        let (mut set, mut known) = (RowSet::new(width), std::collections::BTreeMap::new());
        for round in 0..8 {
            dictionary.push(name(if rng.u8(..20) == 0 { 0 } else { 8 + round }));
            let len = rng.usize(1..300);
            let codes = (0..len).map(|_| rng.u32(..dictionary.codes() as u32)).collect();
            let mut names = Vector::from(Cells::Coded(dictionary.clone(), codes));
            if rng.u8(..20) == 0 {
                names = names.iter().map(|name| name.into_owned()).collect();
            }
            let numbers = (0..len).map(|_| Value::Int(rng.i64(0..others))).collect();
            let columns = Columns::from_vectors(len, [names, numbers].into_iter().take(width));
            let expected = columns.iter().map(|row| known.get(&row).copied().unwrap_or(NO_ROW));
            assert_eq!(set.find(&columns), Vec::from_iter(expected));
            let (is_new, numbers) = (set.rows().is_empty(), set.intern(&columns));
            for (row, number) in columns.iter().zip(numbers) {
                assert_eq!(set.rows().row(number as usize), row);
                assert!(!is_new || number as usize <= known.len());
                assert_eq!(*known.entry(row).or_insert(number), number);
            }
            for (_, number) in known.extract_if(.., |_, _| rng.bool()) {
                set.remove(number);
                set.remove(number);
            }
            assert_eq!(set.len(), known.len());
            if rng.u8(..6) == 0 {
                set.clear();
                known.clear();
            }
        }
        stayed_coded += usize::from(set.is_coded_by(&dictionary));
    }
    assert!((100..500).contains(&stayed_coded), "{stayed_coded}");
}

#[test]
fn the_first_rows_of_a_sort_are_those_of_term_order() {
    for_each_seed(|rng, table| {
        let (mut rows, columns) = table(rng);
        let (descending, wanted) = (rng.bool(), rng.usize(..=rows.len()));
        let by = |column: usize| SortBy {
            vector: &columns.vectors()[column],
            descending: descending && column == 0,
        };
        let mut numbers = Vec::from_iter(0..rows.len() as u32);
        sort_rows(&[by(0), by(1)], &mut numbers, wanted);
        rows.sort_by(|a, b| {
            if descending { b[0].cmp(&a[0]) } else { a[0].cmp(&b[0]) }.then(a[1].cmp(&b[1]))
        });
        assert_eq!(Vec::from_iter(columns.take(&numbers[..wanted]).iter()), rows[..wanted]);
    });
}

#[test]
fn rows_that_only_share_a_hash_are_no_repeats() {
    // So many numbers have about 29 pairs of equal hashes.
    let numbers = Vector::from(Cells::Int(Vec::from_iter(0..500_000)));
    let mut rows = Columns::from_vectors(numbers.len(), [numbers]);
    assert!(!rows.has_repeats());
    rows.push([Value::Int(77)]);
    assert!(rows.has_repeats());
}
