//! What the queries of these tests read.

use eywa_compile::{CompileOptions, Compiled, compile};
use eywa_model::{
    Accepts, Column, Description, Mapping, Offering, Pace, SourceId, Table, Time, Type,
};
use eywa_syntax::{BASE, StandingQuery, parse_mapping};
use std::sync::Arc;

const PREFIX: &str = "@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .";

type Stream = (&'static str, &'static [(&'static str, Type)], &'static str);

/// Each stream's name, columns and mapping, in which `@column` stands for a cell.
const STREAMS: [Stream; 6] = [
    (
        "traffic",
        &[("road", Type::Integer), ("ts", Type::DateTime), ("speed", Type::Double)],
        "_:r :road <road/{t.road}> ; :at @ts ; :speed @speed .",
    ),
    (
        "parking",
        &[("garage", Type::String), ("road", Type::Integer), ("free", Type::Integer)],
        "_:r :garage <garage/{t.garage}> ; :road <road/{t.road}> ; :free @free .",
    ),
    ("weather", &[("mm", Type::Double)], "_:r :rain @mm ."),
    (
        "meters",
        &[
            ("meter", Type::String),
            ("ts", Type::DateTime),
            ("watts", Type::Integer),
            ("volts", Type::Integer),
        ],
        "<reading/{t.meter}/{t.ts}/w> :meter <meter/{t.meter}> ; :unit :watt ; :result @watts .
         <reading/{t.meter}/{t.ts}/v> :meter <meter/{t.meter}> ; :unit :volt ; :result @volts .",
    ),
    (
        "air",
        &[
            ("id", Type::Integer),
            ("ts", Type::DateTime),
            ("site", Type::String),
            ("dust", Type::Integer),
        ],
        "<sample/{t.id}> :at @ts ; :site @site ; :dust @dust .",
    ),
    (
        "doors",
        &[("door", Type::String), ("state", Type::String), ("user", Type::String)],
        "<door/{t.door}> a :Door ; :state @state ; :user @user .",
    ),
];

pub fn offers(pace: Pace, accepts: &Accepts) -> Vec<Arc<Description>> {
    let describe = |name: &str, offering, table, mapping| Description {
        iri: format!("{BASE}{name}").into(),
        source: SourceId(1),
        source_name: "city".into(),
        labels: [("name".to_owned(), name.to_owned())].into(),
        offering,
        tables: vec![table],
        mapping,
        accepts: accepts.clone(),
    };
    let streams = STREAMS.map(|(name, columns, mapping)| {
        let table = Table::new("t", columns.iter().map(|(name, kind)| Column::new(*name, *kind)));
        let text = columns.iter().fold(mapping.to_owned(), |text, (column, _)| {
            text.replace(&format!("@{column}"), &format!("\"t.{column}\"^^s2sml:literalMap"))
        });
        let tables = std::slice::from_ref(&table);
        let mapping = parse_mapping(&format!("{PREFIX} {text}"), name, name, tables, false);
        let offering =
            Offering::Stream { pace, clock: Time::START, split_by: Vec::new(), can_be_late: false };
        describe(name, offering, table, mapping.unwrap())
    });
    let graph = Offering::Graph { default: true, may_change: true };
    let map = describe("map", graph, Table::triples(), Mapping::identity());
    streams.into_iter().chain([map]).map(Arc::new).collect()
}

pub fn compiled(text: &str, offers: &[Arc<Description>], options: CompileOptions) -> Compiled {
    compile(&StandingQuery::parse(text, "query").unwrap(), offers, &Default::default(), options)
        .unwrap()
}
