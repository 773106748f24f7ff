//! The hash join is held against nested loops, on windows that are large and small, with rows that
//! go in order and out of it, and with few values and many.

use super::{HashJoin, JoinSpec};
use crate::operator::{Operator, Slice};
use crate::updates::{Instant, Updates};
use eywa_model::{
    Arithmetic, Comparison, Duration, Expr, Function, JoinKind, Registered, Time, Value,
    find_registered,
};
use fastrand::Rng;
use std::collections::{BTreeMap, VecDeque};

const SECOND: i64 = 1_000_000;

type Counted = BTreeMap<Vec<Value>, i64>;

/// A count window over random rows of a key and a time.
struct RandomWindow {
    rows: VecDeque<(i64, i64)>,
    size: usize,
    keys: i64,
    /// How many different times there are, or 0 if they rise.
    times: i64,
    /// How often in a thousand a row goes that is not the oldest.
    disorder: u32,
    most_at_once: usize,
}

impl RandomWindow {
    fn draw(random: &mut Rng, keys: i64) -> Self {
        Self {
            rows: VecDeque::new(),
            size: [1, 3, 90][random.usize(..3)],
            keys,
            times: [0, 3, 300][random.usize(..3)],
            disorder: [0, 0, 5, 300][random.usize(..4)],
            most_at_once: [1, 2, 12][random.usize(..3)],
        }
    }

    fn change(&mut self, random: &mut Rng, at: Instant, out: &mut Updates) {
        for _ in 0..random.usize(..=self.most_at_once) {
            if self.rows.len() == self.size {
                let is_late = random.u32(..1000) < self.disorder;
                let row = self.rows.remove(if is_late { random.usize(..self.size) } else { 0 });
                out.push(cells(row.unwrap()), -1, at);
            }
            let time = if self.times == 0 { at.time.0 } else { random.i64(0..self.times) };
            let row = (random.i64(0..self.keys), time);
            self.rows.push_back(row);
            out.push(cells(row), 1, at);
        }
    }
}

fn cells((key, second): (i64, i64)) -> [Value; 2] {
    [Value::Int(key), Value::DateTime(Time(second * SECOND))]
}

/// `TOTAL_SECONDS(right - left) >= limit`.
fn seconds_apart(limit: Value) -> Vec<Expr> {
    let Some(Registered::Function(seconds)) = find_registered("TOTAL_SECONDS") else { panic!() };
    let apart = Expr::call(Function::Arithmetic(Arithmetic::Subtract), [3, 1].map(Expr::Column));
    let sides = [Expr::call(Function::Named(seconds), [apart]), Expr::Const(limit)];
    vec![Expr::call(Function::Compare(Comparison::GreaterOrEqual), sides)]
}

/// A filter on the two times, and the same in Rust.
fn draw_filter(random: &mut Rng) -> (Vec<Expr>, fn(i64, i64) -> bool) {
    let [left, right] = [1, 3].map(Expr::Column);
    let compare = |how, a, b| vec![Expr::call(Function::Compare(how), [a, b])];
    let less = |a, b| Expr::call(Function::Arithmetic(Arithmetic::Subtract), [a, b]);
    let two = Expr::Const(Duration(2 * SECOND).into());
    match random.u8(..6) {
        0 => (Vec::new(), |_, _| true),
        1 => (compare(Comparison::Greater, left, right), |a, b| a > b),
        2 => (compare(Comparison::GreaterOrEqual, right, left), |a, b| b >= a),
        3 => (compare(Comparison::Less, less(right, left), two), |a, b| b - a < 2),
        4 => (seconds_apart(Value::Double(2.0)), |a, b| b - a >= 2),
        _ => (compare(Comparison::GreaterOrEqual, two, less(left, right)), |a, b| 2 >= a - b),
    }
}

fn by_nested_loops(
    spec: &JoinSpec,
    [left, right]: &[RandomWindow; 2],
    passes: fn(i64, i64) -> bool,
) -> Counted {
    let mut all = Counted::new();
    for own in &left.rows {
        let mut give = |rest: &[Value]| *all.entry([&cells(*own), rest].concat()).or_default() += 1;
        let matches = right.rows.iter().filter(|other| own.0 == other.0 && passes(own.1, other.1));
        match (spec.kind, matches.clone().count()) {
            (JoinKind::Mark, count) => give(&[Value::Bool(count > 0)]),
            (JoinKind::Left, 0) => give(&[Value::Null, Value::Null]),
            _ if spec.hides_right => matches.for_each(|_| give(&[Value::Null, Value::Null])),
            _ => matches.for_each(|other| give(&cells(*other))),
        }
    }
    all
}

/// Runs the join through some instants, and says how often it has yielded.
fn run(join: &mut HashJoin, inputs: &[Updates; 2], until: Instant, sum: &mut Counted) -> usize {
    let (mut from, mut steps) = (Instant::START, 0);
    while from < until {
        let mut slice = Slice { until, ..Slice::of_one(from, usize::MAX) };
        let [left, right] = inputs.each_ref().map(|input| input.between(from, until));
        let Ok(out) = join.step(&[&left, &right], &mut slice) else { panic!("it overflows") };
        assert!(out.at.is_sorted() && out.at.iter().all(|at| (from..slice.until).contains(at)));
        for (row, count) in out.changes().iter() {
            let own = sum.entry(row).or_default();
            *own += count;
            assert!(*own >= 0, "a row goes before it has come");
        }
        (from, steps) = (slice.until, steps + 1);
    }
    sum.retain(|_, count| *count != 0);
    steps - 1
}

#[test]
fn a_hash_join_holds_what_nested_loops_give_however_its_rows_come_and_go() {
    let mut yields = 0;
    for seed in 0..250 {
        let random = &mut Rng::with_seed(seed);
        let kinds = [JoinKind::Inner, JoinKind::Inner, JoinKind::Left, JoinKind::Mark];
        let (kind, keys) = (kinds[random.usize(..4)], [1, 12][random.usize(..2)]);
        let (filter, passes) = draw_filter(random);
        let key = Vec::from_iter((keys > 1).then_some(Expr::Column(0)));
        let hides_right = kind == JoinKind::Inner && random.bool();
        let spec = JoinSpec { kind, widths: [2, 2], keys: [key.clone(), key], filter, hides_right };
        let mut sides = [(); 2].map(|()| RandomWindow::draw(random, keys));
        let (mut join, mut sum, mut now) = (HashJoin::new(&spec), Counted::new(), 0);
        for _ in 0..4 {
            let mut inputs = [(); 2].map(|()| Updates::new(2));
            for _ in 0..random.usize(1..40) {
                now += 1;
                for (side, input) in sides.iter_mut().zip(&mut inputs) {
                    side.change(random, Instant::first(Time(now)), input);
                }
            }
            yields += run(&mut join, &inputs, Instant::first(Time(now + 1)), &mut sum);
            assert!(sum == by_nested_loops(&spec, &sides, passes), "seed {seed}: {spec:?}");
        }
    }
    assert!(yields > 0);
}

#[test]
fn equal_rows_are_paired_once_by_their_counts() {
    let (keys, filter) = Default::default();
    let spec = JoinSpec { kind: JoinKind::Inner, widths: [2, 2], keys, filter, hides_right: false };
    for sizes in [[500, 500], [5, 500]] {
        let (at, mut inputs) = (Instant::first(Time(0)), [(); 2].map(|()| Updates::new(2)));
        for (input, size) in inputs.iter_mut().zip(sizes) {
            (0..size).for_each(|_| input.push(cells((0, 0)), 1, at));
        }
        inputs.reverse();
        let out = HashJoin::new(&spec).step(&inputs.each_ref(), &mut Slice::of_one(at, usize::MAX));
        let Ok(out) = out else { panic!("it overflows") };
        assert_eq!(out.counts, vec![sizes[0]; 500]);
    }
}

#[test]
fn seconds_between_two_times_are_served_by_the_ordered_index() {
    let (keys, filter) = (Default::default(), seconds_apart(Value::Int(3)));
    let spec = JoinSpec { kind: JoinKind::Inner, widths: [2, 2], keys, filter, hides_right: true };
    assert!(spec.has_threshold());
}
