//! The aggregates for time series, each worked out from all its values at once.

use eywa_model::{AggregateFunction as Known, ExactSum, Spread, Value};

/// `solutions` has the arguments of each solution in which they all have values.
pub fn of(function: &Known, solutions: &[Vec<Value>]) -> Option<Value> {
    let numbers = || solutions.iter().map(|own| own[0].as_double()).collect::<Option<Vec<_>>>();
    let by = |solution: &Vec<Value>| solution[1].clone().sort_key();
    let least_at = |wanted: Value| {
        solutions.iter().filter(|own| by(own) == wanted).map(|own| own[0].clone()).min()
    };
    match function {
        Known::Spread(spread) => measure(*spread, &numbers()?).map(Value::Double),
        Known::Median => percentile(numbers()?, 0.5).map(Value::Double),
        Known::Percentile(_) => {
            percentile(numbers()?, solutions.first()?[1].as_double()?).map(Value::Double)
        }
        Known::ArgMin | Known::First => least_at(solutions.iter().map(by).min()?),
        Known::ArgMax | Known::Last => least_at(solutions.iter().map(by).max()?),
        _ => None,
    }
}

fn percentile(mut numbers: Vec<f64>, share: f64) -> Option<f64> {
    numbers
        .iter_mut()
        .for_each(|number| *number = if number.is_nan() { f64::NAN } else { *number + 0.0 });
    numbers.sort_by(f64::total_cmp);
    let place = share * numbers.len().checked_sub(1)? as f64;
    let (low, high) = (numbers[place.floor() as usize], numbers[place.ceil() as usize]);
    Some(match low + (high - low) * place.fract() {
        _ if low.total_cmp(&high).is_eq() => low,
        between if between.is_finite() => between,
        _ => low * (1.0 - place.fract()) + high * place.fract(),
    })
}

/// From Σ x (n x − Σx), with every product kept exactly.
fn measure(spread: Spread, numbers: &[f64]) -> Option<f64> {
    let is_sample = matches!(spread, Spread::SampleVariance | Spread::SampleDeviation);
    let freedom = numbers.len().checked_sub(is_sample.into()).filter(|freedom| *freedom > 0)?;
    if !numbers.iter().all(|number| (number * number).is_finite()) {
        return Some(f64::NAN);
    }
    let (mut rest, mut scaled) = (ExactSum::default(), ExactSum::default());
    let mut add_product = |a: f64, b: f64, count: i64| {
        scaled.add(&Value::Double(a * b), count);
        scaled.add(&Value::Double(a.mul_add(b, -(a * b))), count);
    };
    for number in numbers {
        rest.add(&Value::Double(*number), 1);
        add_product(*number, *number, numbers.len() as i64);
    }
    while let Some(part) = rest.total().as_double().filter(|part| *part != 0.0) {
        rest.add(&Value::Double(-part), 1);
        numbers.iter().for_each(|number| add_product(*number, -part, 1));
    }
    let variance =
        (scaled.total().as_double()?.max(0.0) + 0.0) / numbers.len() as f64 / freedom as f64;
    let is_root = matches!(spread, Spread::SampleDeviation | Spread::PopulationDeviation);
    Some(if is_root { variance.sqrt() } else { variance })
}
