//! Random nodes and queries. Values come from tiny pools, so that rows, triples and IRIs often
//! coincide, and queries are made from the mappings' own triples, so that they often match.

mod expression;
mod node;
mod ontology;
mod pattern;
mod query;
mod series;

use fastrand::Rng;
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Case {
    /// `node.toml` and all that it names.
    pub files: BTreeMap<String, String>,
    /// With a space between tokens, so that shrinking can cut there.
    pub queries: Vec<String>,
    /// Chooses the push-down level, and which queries are dropped and when.
    pub setting: u64,
}

/// What kind of term stands somewhere, so that most expressions are well typed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Node,
    Number,
    Text,
    Time,
    Other,
}

pub fn case(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let mut node = node::Node::random(&mut rng);
    let mut queries = vec![query::random(&mut rng, &node)];
    while queries.len() < 4 && chance(&mut rng, 30) {
        let like = pick(&mut rng, &queries);
        queries.push(match rng.u8(..6) {
            0 => like.replace("?v", "?other"),
            1 => like.replace(" 1 ", " 2 ").replace("<s/a>", "<s/b>"),
            2 => like
                .replace("RANGE 3s", "RANGE 2s")
                .replace("STEP 2s", "STEP 1s")
                .replace("ROWS 2", "ROWS 3"),
            3 => like.replace("RSTREAM", "DSTREAM").replace("SUM(", "MAX(").replace(" > ", " < "),
            _ => query::random(&mut rng, &node),
        });
    }
    let setting = rng.u64(..);
    if chance(&mut rng, 30) {
        let mut clauses = String::new();
        for name in &["ontology0", "ontology1"][..pick(&mut rng, &[1, 1, 2])] {
            node.files.insert(format!("{name}.ttl"), ontology::random(&mut rng, setting));
            let entry = format!("\n[[graph]]\niri = \"{name}\"\nfile = \"{name}.ttl\"\n");
            node.files.entry("node.toml".into()).or_default().push_str(&entry);
            clauses += &format!("FROM ONTOLOGY :{name} ");
        }
        queries
            .iter_mut()
            .for_each(|query| *query = query.replacen("FROM ", &format!("{clauses}FROM "), 1));
    }
    Case { files: node.files, queries, setting }
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}
