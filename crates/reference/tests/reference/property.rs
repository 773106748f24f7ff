//! The compiled engine gives the reference evaluator's answers, on random nodes and queries.
//!
//! `EYWA_CASES` sets how many cases run, and `EYWA_FIRST_SEED` the seed of the first.

use crate::compare::{Verdict, compare};
use crate::generate::{Case, case};
use crate::shrink::shrink;
use std::mem::discriminant;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const CASES: usize = 2_000;
/// The run stops once this many cases have failed.
const MOST_FAILURES: usize = 5;

pub fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn the_compiled_engine_agrees_with_the_reference() {
    let (first, cases) = (setting("EYWA_FIRST_SEED", 0), setting("EYWA_CASES", CASES));
    let [next, agreed, non_empty, refused, failed] = [first, 0, 0, 0, 0].map(AtomicUsize::new);
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for seed in
            seeds.take_while(|seed| *seed < first + cases && failed.load(Relaxed) < MOST_FAILURES)
        {
            let case = case(seed as u64);
            match compare(&case) {
                Verdict::Agree { non_empty: found } => {
                    agreed.fetch_add(1, Relaxed);
                    non_empty.fetch_add(found.into(), Relaxed);
                }
                Verdict::Refused => _ = refused.fetch_add(1, Relaxed),
                verdict => {
                    failed.fetch_add(1, Relaxed);
                    println!("=== seed {seed}\n{}", explain(case, &verdict));
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let (agreed, non_empty) = (agreed.into_inner(), non_empty.into_inner());
    let share = 100.0 * non_empty as f64 / agreed.max(1) as f64;
    println!("{agreed} cases agree, {share:.1}% of them with a non-empty answer");
    let refused = refused.into_inner();
    println!("{refused} are rightly refused");
    assert_eq!(agreed + refused, cases, "rerun one with EYWA_FIRST_SEED=seed EYWA_CASES=1");
    assert!(cases < 500 || refused < cases / 100, "too many cases are refused");
    assert!(cases < 500 || share > 50.0, "too many cases show nothing");
}

#[test]
fn the_cases_that_have_shown_a_fault_agree() {
    for seed in [16_824, 23_866, 25_689, 55_512, 63_933, 64_978, 68_186, 76_747] {
        assert!(
            matches!(compare(&case(seed)), Verdict::Agree { .. } | Verdict::Refused),
            "seed {seed}"
        );
    }
}

fn explain(mut case: Case, verdict: &Verdict) -> String {
    if !matches!(verdict, Verdict::Invalid(_)) {
        case = shrink(case, |smaller| discriminant(&compare(smaller)) == discriminant(verdict));
    }
    let outcome = match (&compare(&case), verdict) {
        (Verdict::Differ(text) | Verdict::Failed(text) | Verdict::Invalid(text), _) => text.clone(),
        (_, Verdict::Differ(text) | Verdict::Failed(text) | Verdict::Invalid(text)) => {
            format!("only now and then: {text}")
        }
        _ => String::new(),
    };
    let files = case.files.iter().map(|(name, text)| format!("--- {name}\n{}\n", text.trim()));
    let queries = case.queries.iter().map(|text| format!("--- query\n{text}\n"));
    format!("{}--- {outcome}\n", String::from_iter(files.chain(queries)))
}
