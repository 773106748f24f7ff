use super::*;

fn sum(terms: &[(f64, i64)]) -> Value {
    let mut sum = ExactSum::default();
    terms.iter().for_each(|&(term, count)| sum.add(&Value::Double(term), count));
    sum.total()
}

#[test]
fn a_spike_that_leaves_takes_nothing_with_it() {
    assert_eq!(sum(&[(1e300, 1), (0.1, 1), (1e300, -1)]), Value::Double(0.1));
    assert_eq!(sum(&[(f64::NAN, 1), (-2.5, 2), (f64::NAN, -1)]), Value::Double(-5.0));
}

#[test]
fn ten_tenths_are_rounded_once() {
    assert_eq!(sum(&[(0.1, 1); 10]), Value::Double(1.0));
}

#[test]
fn two_terms_add_as_the_processor_does() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let a = f64::from_bits(random.u64(..) >> (random.u32(0..2) * 12));
        let b = if random.bool() { f64::from_bits(random.u64(..)) } else { a * -random.f64() };
        if a + b != 0.0 {
            assert_eq!(sum(&[(a, 1), (b, 1)]), Value::Double(a + b), "{a:e} + {b:e}");
        }
    }
}

#[test]
fn the_type_narrows_again_when_the_double_leaves() {
    let mut sum = ExactSum::default();
    sum.add(&Value::Int(3), 2);
    sum.add(&Value::Double(0.5), 1);
    assert_eq!(sum.total(), Value::Double(6.5));
    sum.add(&Value::Double(0.5), -1);
    assert_eq!(sum.total(), Value::Int(6));
}

/// The same terms in the wide form alone, whose limbs are then rounded digit by digit.
fn total_by_digits(terms: &[(Value, i64)]) -> Value {
    let mut wide = Wide::default();
    terms.iter().for_each(|(term, count)| wide.add(term, *count));
    wide.total_with(wide::round_by_digits)
}

fn any_term(random: &mut fastrand::Rng, kinds: std::ops::Range<u32>) -> Value {
    let small = random.i64(-100_000..100_000);
    match random.u32(kinds) {
        0 => Value::Int(random.i64(..) >> random.u32(0..64)),
        1 => Value::decimal(i128::from(small) * 10i128.pow(random.u32(0..34))),
        2 => Value::Double(small as f64 / 100.0),
        3 => Value::Double(random.f64() * 2f64.powi(random.i32(-40..40))),
        4 => Value::Double(f64::from_bits(random.u64(..) >> (random.u32(0..2) * 11))),
        5 => Value::Float(small as f32 / 7.0),
        _ => [f64::NAN, f64::INFINITY, f64::MAX, -f64::MAX, -0.0]
            .map(Value::Double)
            .get(random.usize(..6))
            .cloned()
            .into(),
    }
}

#[test]
fn the_narrow_form_gives_what_the_wide_one_gives() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..3_000 {
        let first = random.u32(0..7);
        let kinds = first..first + random.u32(1..4);
        let (mut sum, mut terms) = (ExactSum::default(), Vec::<(Value, i64)>::new());
        for _ in 0..20 {
            if !terms.is_empty() && random.u32(..3) == 0 {
                let (term, count) = terms.swap_remove(random.usize(..terms.len()));
                sum.add(&term, -count);
            } else {
                let (mut partial, times) = (ExactSum::default(), random.i64(1..4));
                for _ in 0..random.u32(1..4) {
                    let (term, count) =
                        (any_term(&mut random, kinds.clone()), 1 << (random.u32(0..2) * 20));
                    partial.add(&term, count);
                    terms.push((term, count * times));
                }
                sum.merge(&partial, times);
            }
            assert_eq!(sum.total(), total_by_digits(&terms), "{terms:?}");
            assert_eq!(sum.terms(), terms.iter().map(|(_, count)| count).sum::<i64>());
        }
    }
}

#[test]
fn ordinary_readings_take_32_bytes() {
    let mut sum = ExactSum::default();
    (0..100_000).for_each(|reading| sum.add(&Value::Double(f64::from(reading) / 1000.0), 1));
    assert_eq!(sum.total(), Value::Double(4_999_950.0));
    assert_eq!(size_of::<ExactSum>() + sum.heap_memory(), 32);
}

#[test]
fn a_term_may_go_before_it_comes() {
    assert_eq!(sum(&[(3.0, 1), (5.0, -1), (5.0, 1)]), Value::Double(3.0));
    assert_eq!(sum(&[(3.0, 1), (1e300, -1), (1e300, 1)]), Value::Double(3.0));
}
