//! What must hold for both databases, on a table whose cells invite them to compare otherwise.

use eywa_model::*;
use eywa_sql::Database;

pub const MEMORY: usize = 1 << 20;
/// For `sensor (id, propId, lanes, height, seen)`, whose `propId` ignores letter case.
pub const ROWS: &str = "INSERT INTO sensor VALUES
    (1, 'p1', 7, 1.5, '2024-01-01 10:00:00'), (2, 'P1', 2, -0.0, '2024-01-01 12:00:00+02:00'),
    (3, 'p1 ', NULL, 2, NULL), (4, NULL, -3, NULL, '2024-06-01 00:00:00.25'),
    (5, '', 9007199254740993, 1e300, NULL), (6, '007', 0, 7, NULL), (7, 'it''s; --', 3, 0.1, NULL);
    CREATE VIEW twins AS SELECT lanes FROM sensor UNION ALL SELECT lanes FROM sensor;";

pub fn wanted(table: &str, columns: &[&str]) -> Vec<(String, Vec<String>)> {
    vec![(table.into(), columns.iter().map(|name| name.to_string()).collect())]
}

pub fn sensors() -> Vec<(String, Vec<String>)> {
    wanted("Sensor", &["id", "PROPID", "lanes", "height", "seen", "uuid"])
}

pub fn scan(database: &Database, filter: &[Expr], columns: &[usize]) -> Vec<Vec<Value>> {
    let select = Select { filter: filter.to_vec(), ..Select::of_columns(columns.to_vec()) };
    sorted(&database.snapshot().unwrap().scan(0, &select, MEMORY).unwrap())
}

fn sorted(rows: &Rows) -> Vec<Vec<Value>> {
    let mut rows = Vec::from_iter(rows.iter().map(<[Value]>::to_vec));
    rows.sort();
    rows
}

pub fn prop_is(text: &str) -> Expr {
    Expr::Column(2).same_term(Expr::Const(Value::string(text)))
}

fn ids(ids: &[i64]) -> Vec<Vec<Value>> {
    ids.iter().map(|id| vec![Value::Int(*id)]).collect()
}

pub fn answers_are_sparqls(database: &Database) {
    let kinds = Vec::from_iter(database.tables()[0].columns.iter().map(|column| column.kind));
    use Type::{DateTime, Double, Integer, String};
    assert_eq!(kinds, [Integer, Integer, String, Integer, Double, DateTime]);
    let compare = |how, a, b| Expr::call(Function::Compare(how), [a, Expr::Const(b)]);
    let half = [Expr::Column(3), Expr::Const(Value::Int(2))];
    let half = Expr::call(Function::Arithmetic(Arithmetic::Divide), half);
    let ten = Value::DateTime(Time(1_704_103_200_000_000));
    let cases = [
        (prop_is("p1"), ids(&[1])),
        (prop_is(""), ids(&[5])),
        (prop_is("it's; --"), ids(&[7])),
        (prop_is("p1").negated(), ids(&[2, 3, 5, 6, 7])),
        (Expr::Column(2).bound().negated(), ids(&[4])),
        (compare(Comparison::Equal, Expr::Column(2), Value::Int(7)), ids(&[])),
        (compare(Comparison::Less, Expr::Column(2), Value::string("a")), ids(&[2, 5, 6])),
        (compare(Comparison::Greater, half, Value::Int(3)), ids(&[1, 5])),
        (compare(Comparison::Equal, Expr::Column(5), ten), ids(&[1, 2])),
    ];
    for (filter, expected) in cases {
        assert_eq!(scan(database, std::slice::from_ref(&filter), &[1]), expected, "{filter:?}");
    }
    assert_eq!(scan(database, &[], &[]).len(), 7);
    assert!(database.snapshot().unwrap().scan(0, &Select::of_columns([2]), 50).is_err());
}

/// Any filter gives what it gives on the whole table in memory, positions included.
pub fn the_where_clause_changes_no_answer(database: &Database) {
    let (mut snapshot, mut rng) = (database.snapshot().unwrap(), fastrand::Rng::with_seed(4));
    let all = snapshot.scan(0, &Select::of_columns(0..6), MEMORY).unwrap();
    let others = [
        Value::Double(f64::NAN),
        Value::Double(9_007_199_254_740_992.0),
        Value::Double(2.5),
        Value::Float(0.1),
        Value::parse("0.1", Type::Decimal).unwrap(),
        Value::string("nul\0"),
        Value::iri("urn:p1"),
        Value::DateTime(Time(-70_000_000_000_000_000)),
    ];
    let values = [all.cells(), &others].concat();
    for _ in 0..1500 {
        let column = rng.usize(..6);
        let value = |rng: &mut fastrand::Rng| match rng.bool() {
            true => all.row(rng.usize(..all.len()))[column].clone(),
            false => values[rng.usize(..values.len())].clone(),
        };
        let keys = KeySet::from_iter((0..rng.usize(..4)).map(|_| vec![value(&mut rng)]));
        let (cell, constant) = (Expr::Column(column), Expr::Const(value(&mut rng)));
        use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
        let how = rng.choice([Equal, Less, LessOrEqual, Greater, GreaterOrEqual]).unwrap();
        let test = match rng.u8(..4) {
            0 => cell.same_term(constant),
            1 => Expr::call(Function::InSet(keys.into()), [cell]),
            _ => Expr::call(Function::Compare(how), [cell, constant]),
        };
        let filter = vec![test, Expr::Column(rng.usize(..6)).bound()];
        let select = Select { filter, ..Select::of_columns([0, 1]) };
        let found = snapshot.scan(0, &select, MEMORY).unwrap();
        assert_eq!(sorted(&found), sorted(&select.apply(&all)), "{select:?}");
    }
}

pub fn equal_rows_of_a_view_have_positions_of_their_own(twins: &Database) {
    let mut all = scan(twins, &[], &[0, 1]);
    all.dedup();
    assert_eq!(all.len(), 14);
    all.retain(|row| row[1] == Value::Int(7));
    assert_eq!(scan(twins, &[Expr::Column(1).same_term(Expr::Const(Value::Int(7)))], &[0, 1]), all);
    assert_eq!(twins.keys(), [[1]]);
}
