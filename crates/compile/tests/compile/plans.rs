//! Each query in `tests/plans` has the plan that stands beside it, as `eywa explain` shows it.
//!
//! The first line of an RSP-QL query says what to look for. `EYWA_BLESS=1` writes the plans anew. That they
//! give the right answers is shown by the property test of `eywa-reference`.

use crate::city::{compiled, offers};
use eywa_compile::{CompileOptions, explain};
use eywa_model::{Accepts, Pace};
use eywa_syntax::BASE;
use std::fs;

#[test]
fn each_query_has_the_plan_that_stands_beside_it() {
    let offers = offers(Pace::Recorded, &Accepts::default());
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/plans")).unwrap();
    let paths = files.map(|file| file.unwrap().path());
    let queries: Vec<_> = paths.filter(|path| path.extension().unwrap() != "plan").collect();
    assert!(!queries.is_empty());
    let mut differences = String::new();
    for query in queries {
        let text = fs::read_to_string(&query).unwrap();
        let compiled = compiled(&text, &offers, CompileOptions::default());
        let plan = explain(&compiled, &compiled.split(&|_| None), &[(String::new(), BASE.into())]);
        let beside = query.with_extension("plan");
        if std::env::var_os("EYWA_BLESS").is_some() {
            fs::write(&beside, &plan).unwrap();
        }
        if fs::read_to_string(&beside).ok().as_ref() != Some(&plan) {
            differences += &format!("{} now has this plan:\n{plan}\n", query.display());
        }
    }
    assert!(differences.is_empty(), "{differences}");
}
