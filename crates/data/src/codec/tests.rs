//! Rows that stand alone. The tests of the wire cover each type of column, and hostile bytes.

use crate::{Cells, Changes, Columns, Interner, Time, TimedRows, Value, Vector};
use serde::{Serialize, de::DeserializeOwned};

/// Returns the length of the encoding.
fn round_trip<T: Serialize + DeserializeOwned + PartialEq>(value: &T) -> usize {
    let bytes = postcard::to_stdvec(value).unwrap();
    assert!(postcard::from_bytes::<T>(&bytes).unwrap() == *value);
    bytes.len()
}

#[test]
fn no_rows_keep_their_width_and_no_columns_their_number() {
    round_trip(&Columns::new(3));
    round_trip(&Changes::from(Columns::from_vectors::<Vector>(200_000, [])));
}

#[test]
fn a_single_row_takes_little_more_than_its_cells() {
    let mut rows = TimedRows::new(3);
    rows.push(Time(1), Time(2), [Value::string("lab"), Value::Int(5), Value::Null]);
    assert!(round_trip(&rows) <= 20);
}

#[test]
fn a_coded_column_brings_only_the_values_that_its_rows_have() {
    let mut interner = Interner::default();
    let codes: Vec<_> = (0..5000).map(|n| interner.code(Value::string(&format!("s{n}")))).collect();
    for (len, most) in [(2, 40), (100_000, 101_000)] {
        let codes = (0..len).map(|row| codes[4998 + row % 2]).collect();
        let vector = Vector::from(Cells::Coded(interner.dictionary().clone(), codes));
        assert!(round_trip(&Columns::from_vectors(len, [vector])) < most);
    }
}
