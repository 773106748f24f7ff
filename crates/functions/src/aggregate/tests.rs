use super::*;
use crate::Arithmetic;
use crate::evaluator::tests::any_column;
use std::collections::{BTreeSet, VecDeque};

/// The aggregate of rows of two arguments, worked out from all of them at once.
fn from_scratch(aggregate: &Aggregate, rows: &VecDeque<(Vec<Value>, i64)>) -> Value {
    use AggregateFunction::*;
    let copies = rows.iter().flat_map(|(row, count)| std::iter::repeat_n(row, *count as usize));
    let mut rows: Vec<_> = copies.collect();
    if aggregate.distinct {
        rows = BTreeSet::from_iter(rows).into_iter().collect();
    }
    rows.sort();
    let values: Vec<_> = rows.iter().map(|row| row[0].clone()).collect();
    let mut sum = ExactSum::default();
    values.iter().for_each(|value| sum.add(value, 1));
    match &aggregate.function {
        CountRows => Value::Int(rows.len() as i64),
        Count => Value::Int(values.iter().filter(|value| value.is_bound()).count() as i64),
        Sum | PartialSum => sum.total(),
        Avg => Arithmetic::mean(&sum),
        Min => values.first().cloned().into(),
        Max => values.last().filter(|_| values[0].is_bound()).cloned().into(),
        Sample => values.into_iter().find(Value::is_bound).into(),
        Latest => rows.iter().max_by_key(|row| (&row[1], &row[0])).map(|row| row[0].clone()).into(),
        GroupConcat(separator) => {
            let texts: Option<Vec<_>> = values.iter().map(Value::text).collect();
            texts.map(|texts| Value::string(&texts.join(separator))).into()
        }
        ArgMin | ArgMax => {
            rows.retain(|row| row.iter().all(Value::is_bound));
            let keys = rows.iter().map(|row| row[1].clone().sort_key());
            let best = if aggregate.function == ArgMin { keys.min() } else { keys.max() };
            let first = rows.iter().find(|row| Some(row[1].clone().sort_key()) == best);
            first.map(|row| row[0].clone()).into()
        }
        // These are held against a fresh state, which has never had a value taken back.
        _ => {
            let (len, plain) =
                (values.len(), Aggregate::new(aggregate.function.clone(), [Expr::Column(0)]));
            let mut fresh = plain.accumulators(Goes::Never);
            fresh.update(
                &vec![0; len],
                &Columns::from_vectors(len, [Vector::from_iter(values)]),
                &vec![1; len],
                0..len,
            );
            fresh.finish(0)
        }
    }
}

fn as_total(value: Value) -> Value {
    if let Value::Sum(sum) = &value { sum.total() } else { value }
}

#[test]
fn values_that_come_and_go_give_what_those_that_remain_give() {
    use AggregateFunction::*;
    const GROUPS: usize = 3;
    let all =
        [CountRows, Count, Sum, Avg, Min, Max, Sample, Latest, PartialSum, GroupConcat("|".into())];
    let series = [
        ArgMin,
        ArgMax,
        Median,
        Percentile(0.9f64.to_bits()),
        Spread(super::Spread::SampleVariance),
    ];
    let all = [&all[..], &series].concat();
    for seed in 0..2_500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let function = random.choice(&all).unwrap().clone();
        let arguments = (0..function.arity().unwrap_or(1 + usize::from(function == CountRows)))
            .map(Expr::Column)
            .collect();
        let aggregate = Aggregate { function, arguments, distinct: random.bool() };
        let goes = random.choice([Goes::Never, Goes::InOrder, Goes::AnyOrder]).unwrap();
        let mut states = aggregate.accumulators(goes);
        let mut held = vec![VecDeque::new(); GROUPS];
        let width = aggregate.arguments.len();
        let pool = Columns::from_vectors(8, (0..width).map(|_| any_column(random, 8)));
        for _ in 0..6 {
            let (mut groups, mut counts, mut rows) = (Vec::new(), Vec::new(), Columns::new(width));
            for _ in 0..6 {
                let group = random.usize(..GROUPS);
                let own: &mut VecDeque<(Vec<Value>, i64)> = &mut held[group];
                let (row, count) = if goes != Goes::Never && !own.is_empty() && random.u8(..3) == 0
                {
                    let is_oldest = goes == Goes::InOrder || random.bool();
                    let index = if is_oldest { 0 } else { random.usize(..own.len()) };
                    own.remove(index).map(|(row, count)| (row, -count)).unwrap()
                } else {
                    own.push_back((pool.row(random.usize(..8)), random.i64(1..3)));
                    own.back().unwrap().clone()
                };
                groups.push(group as u32);
                counts.push(count);
                rows.push(row);
            }
            let cut = random.usize(..=6);
            states.update(&groups, &rows, &counts, 0..cut);
            states.update(&groups, &rows, &counts, cut..6);
            let results = states.finish_all(&[0, 1, 2]);
            for (group, rows) in held.iter().enumerate() {
                assert_eq!(results.get(group), states.finish(group as u32));
                assert_eq!(
                    as_total(results.get(group)),
                    from_scratch(&aggregate, rows),
                    "seed {seed}"
                );
            }
            if let Some(rows) = held.get_mut(seed as usize % 9).filter(|_| random.bool()) {
                rows.clear();
                states.reset(seed as u32 % 9);
            }
        }
        (0..GROUPS as u32).for_each(|group| states.reset(group));
        assert!(states.memory() <= GROUPS * 128, "seed {seed}");
    }
}

#[test]
fn a_group_of_count_and_sum_takes_40_bytes() {
    let groups: Vec<u32> = (0..1_000).collect();
    let readings = groups.iter().map(|group| Value::Double(f64::from(*group) / 10.0));
    let readings = Columns::from_vectors(groups.len(), [Vector::from_iter(readings)]);
    let memory = |function| {
        let mut states = Aggregate::new(function, [Expr::Column(0)]).accumulators(Goes::AnyOrder);
        states.update(&groups, &readings, &[1; 1_000], 0..1_000);
        states.memory()
    };
    assert_eq!(memory(AggregateFunction::Count) + memory(AggregateFunction::Sum), 40_000);
}
