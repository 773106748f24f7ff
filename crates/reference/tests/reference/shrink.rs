//! Makes a failing case smaller, by leaving parts out for as long as it still fails.

use crate::generate::Case;
use std::ops::Range;

/// The stretches of a text's parts that one attempt leaves out.
type Gaps = Vec<Range<usize>>;

pub fn shrink(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    loop {
        let before = (case.queries.clone(), case.files.clone());
        for index in (0..case.queries.len()).rev() {
            let mut smaller = case.clone();
            smaller.queries.remove(index);
            if fails(&smaller) {
                case = smaller;
            }
        }
        for name in before.1.keys() {
            let separator = if name == "node.toml" { "\n\n" } else { "\n" };
            case = cut(case, &fails, separator, |case| case.files.get_mut(name).unwrap(), single);
        }
        for index in 0..case.queries.len() {
            case = cut(case, &fails, " ", |case| &mut case.queries[index], bracketed);
        }
        if before == (case.queries.clone(), case.files.clone()) {
            let node = case.files["node.toml"].clone();
            case.files.retain(|name, _| name == "node.toml" || node.contains(name));
            return case;
        }
    }
}

/// Tries one text of the case without each of the stretches that `stretches` proposes.
fn cut(
    mut case: Case,
    fails: impl Fn(&Case) -> bool,
    separator: &str,
    text: impl Fn(&mut Case) -> &mut String,
    stretches: fn(&[&str], usize) -> Vec<Gaps>,
) -> Case {
    let mut start = 0;
    loop {
        let whole = text(&mut case).clone();
        let parts: Vec<_> = whole.split(separator).filter(|part| !part.is_empty()).collect();
        if start >= parts.len() {
            return case;
        }
        let mut candidates = stretches(&parts, start).into_iter().map(|gaps| {
            let kept = (0..parts.len()).filter(|at| !gaps.iter().any(|gap| gap.contains(at)));
            let mut smaller = case.clone();
            *text(&mut smaller) = Vec::from_iter(kept.map(|at| parts[at])).join(separator);
            smaller
        });
        match candidates.find(&fails) {
            Some(smaller) => case = smaller,
            None => start += 1,
        }
    }
}

fn single(_: &[&str], start: usize) -> Vec<Gaps> {
    vec![vec![Range { start, end: start + 1 }]]
}

/// Runs of a few words and whole brackets, longest first. Then a bracket alone, less what it holds.
fn bracketed(words: &[&str], start: usize) -> Vec<Gaps> {
    let (mut ends, mut depth, mut pair) = (Vec::new(), 0, None);
    for (at, word) in words.iter().enumerate().skip(start) {
        let inside = depth > 0;
        depth += word.matches(['(', '{', '[']).count() as i32;
        depth -= word.matches([')', '}', ']']).count() as i32;
        if depth < 0 || ends.len() == 8 {
            break;
        }
        if depth > 0 && !inside {
            pair = pair.or(Some((at, None)));
        } else if depth == 0 {
            pair = pair.map(|(open, close)| (open, close.or(Some(at))));
            ends.push(at + 1);
        }
    }
    let runs = ends.into_iter().rev().map(|end| vec![Range { start, end }]);
    let unwrapped = pair.and_then(|(open, close)| Some(vec![start..open + 1, close?..close? + 1]));
    runs.chain(unwrapped).collect()
}
