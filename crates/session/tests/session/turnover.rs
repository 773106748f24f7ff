//! Queries come and go, and those beside them do not notice.

use crate::rig::{Meter, Rig, at, attentive, line, work_functions};
use eywa_model::Time;
use eywa_session::{Options, QueryId};
use eywa_source::{Node, Timing};

const PATTERN: &str = "WHERE { WINDOW :w { ?r :sensor ?s ; :value ?v } }";

fn sums(window: &str) -> String {
    format!(
        "SELECT ?s (SUM(?v) AS ?sum) FROM NAMED WINDOW :w ON :s [{window}] {PATTERN} GROUP BY ?s ORDER BY ?s"
    )
}

/// With the node's own clock, which a session can only estimate. Corrections come when they may.
fn from_now() -> Options {
    Options { since: Some(Time::now()), corrections: None, ..attentive() }
}

fn lines(rig: &Rig, query: QueryId) -> Vec<String> {
    rig.logs[&query].reports.iter().map(line).collect()
}

/// Each query is held against itself in a session of its own, registered at the same row.
#[test]
fn sharing_changes_no_answer_whenever_queries_come_and_go() {
    let filtered = sums("RANGE 9s STEP 3s").replace("?v }", "?v FILTER (?v > 4) }");
    let texts = [sums("RANGE 9s STEP 3s"), sums("RANGE 20s STEP 5s"), sums("RANGE 4s"), filtered];
    for seed in 0..12 {
        let (mut random, node) =
            (fastrand::Rng::with_seed(seed), Node::empty("node", None).unwrap());
        let (mut meter, mut shared) = (Meter::on(&node, "s", Timing::Told), Rig::new(node.clone()));
        let mut queries = Vec::new();
        for second in 10..70 {
            if second < 45 && random.u8(..3) == 0 {
                let (text, mut alone) = (random.choice(&texts).unwrap(), Rig::new(node.clone()));
                let ids = [&mut shared, &mut alone].map(|rig| rig.start_with(text, from_now()));
                queries.push((ids, alone));
            }
            if queries.len() > 2 && random.u8(..12) == 0 {
                shared.session.drop_query(queries.remove(random.usize(..queries.len())).0[0]);
            }
            for _ in 0..random.u8(..3) {
                let late = if random.u8(..8) == 0 { random.i64(1..6) } else { 0 };
                meter.read(
                    Some(at(second - late)),
                    ["a", "b"][random.usize(..2)],
                    random.i64(0..10),
                );
            }
            meter.progress(at(second + 1));
            for ([id, own], alone) in &mut queries {
                shared.reach(*id, at(second + 1));
                alone.reach(*own, at(second + 1));
            }
        }
        meter.progress(Time::END);
        for ([id, own], mut alone) in queries {
            assert_eq!(shared.finish(id).unwrap(), alone.finish(own).unwrap(), "seed {seed}");
        }
    }
}

#[test]
fn dropping_a_query_leaves_the_others_on_one_work_function() {
    let node = Node::empty("node", None).unwrap();
    let [mut meter, mut other] = ["s", "other"].map(|name| Meter::on(&node, name, Timing::Told));
    let mut rig = Rig::new(node.clone());
    let text = sums("RANGE 2s STEP 1s");
    let beside = text.replace("WHERE", "FROM NAMED WINDOW :x ON :other [RANGE 2s STEP 1s] WHERE");
    let [kept, beside, dropped] =
        [&text, &beside, &text.replace("SUM", "MAX")].map(|text| rig.register(text, attentive()));
    rig.until(|_| meter.0.is_read() && other.0.is_read());
    rig.session.drop_query(dropped);
    meter.read(Some(at(1)), "a", 7);
    [&mut meter, &mut other].into_iter().for_each(|meter| meter.progress(at(3)));
    [kept, beside].into_iter().for_each(|query| rig.reach(query, at(3)));
    assert_eq!(work_functions(&node), 2, "one for each stream");
    assert_eq!([kept, beside].map(|query| lines(&rig, query)), [["2: a 7"]; 2]);
}
