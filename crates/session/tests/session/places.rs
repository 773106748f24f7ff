use crate::rig::{Rig, file_node};
use eywa_session::{Options, Pushdown};

const PREFIXES: &str = "PREFIX geof: <http://www.opengis.net/def/function/geosparql/> \
                        PREFIX uom: <http://www.opengis.net/def/uom/OGC/1.0/>";

/// The reports on positions along the equator, and the plan. Zone n spans the longitudes 10n to 10n + 2.
fn run(rest: &str, pushdown: Pushdown) -> (Vec<String>, String) {
    let zone = |n: i32| {
        let (west, east) = (10 * n, 10 * n + 2);
        format!(
            "<z{n}> <shape> 'POLYGON(({west} -1, {east} -1, {east} 1, {west} 1, {west} -1))'\
             ^^<http://www.opengis.net/ont/geosparql#wktLiteral> .\n"
        )
    };
    let (zones, graph) = (
        String::from_iter((0..12).map(zone)),
        "[[graph]]\niri = 'g'\nfile = 'g.ttl'\ndefault = true",
    );
    let (_folder, node) = file_node("0,a,1 0,b,23 0,c,56 0,d,111", graph, &[("g.ttl", &zones)]);
    let text = format!(
        "{PREFIXES} SELECT ?s ?z FROM NAMED WINDOW :w ON :s [RANGE 1s STEP 1s]
         {{ WINDOW :w {{ ?r :sensor ?s ; :value ?x }} BIND (POINT(?x, 0) AS ?here) {rest} }}"
    );
    let (query, options) = (
        eywa_syntax::parse_query(&text, "q.rq").unwrap(),
        Options { pushdown, ..Options::default() },
    );
    let plan = eywa_session::explain(&node, query, &options).unwrap().text;
    let mut rig = Rig::new(node);
    let id = rig.register(&text, options);
    (rig.finish(id).unwrap(), plan)
}

#[test]
fn positions_join_the_shapes_that_they_are_in_or_near_and_the_source_sends_no_others() {
    for (test, expected) in [
        ("geof:sfContains(?shape, ?here)", "1: a z0 | d z11"),
        ("geof:distance(?here, ?shape, uom:metre) < 120000", "1: a z0 | b z2 | d z11"),
    ] {
        for pushdown in [Pushdown::All, Pushdown::None] {
            let (reports, plan) = run(&format!("?z :shape ?shape FILTER ({test})"), pushdown);
            assert_eq!(reports, [expected]);
            let work = plan.split("Work function").nth(1).unwrap();
            assert_eq!(work.contains("sfIntersects"), pushdown == Pushdown::All, "{plan}");
            assert!(work.matches("POLYGON").count() < 12, "the fence is cut short: {plan}");
        }
    }
}

#[test]
fn no_fence_hides_the_positions_that_are_outside_every_shape() {
    let rest = "FILTER NOT EXISTS { ?zone :shape ?shape FILTER (geof:sfWithin(?here, ?shape)) } BIND (0 AS ?z)";
    assert_eq!(run(rest, Pushdown::All).0, ["1: b 0 | c 0"]);
}
