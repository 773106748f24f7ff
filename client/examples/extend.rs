// Adds a function and an aggregate, and uses both in a query.

use eywa::{Accumulator, Event, Node, Options, Query, Results, Session, Value};
use std::sync::Arc;
use std::time::Duration;

/// The share of a group's solutions in which the argument is true.
#[derive(Clone, Default)]
struct Share {
    hits: i64,
    all: i64,
}

impl Accumulator for Share {
    fn update(&mut self, arguments: &[&Value], count: i64) {
        self.all += count;
        if arguments[0].truth() == Some(true) {
            self.hits += count;
        }
    }

    fn retract(&mut self, arguments: &[&Value], count: i64) {
        self.update(arguments, -count);
    }

    fn finish(&self) -> Value {
        if self.all == 0 { Value::Null } else { Value::Double(self.hits as f64 / self.all as f64) }
    }
}

const ROWS: &str = "time,celsius\n2024-05-01T10:00:10,20\n2024-05-01T10:00:40,30\n";

const MAPPING: &str = r#"
_:reading <http://example.org/celsius> "room.celsius"^^<http://iot.soton.ac.uk/s2s/s2sml#literalMap> .
"#;

const NODE: &str = r#"
[[stream]]
iri = "http://example.org/room"
file = "room.csv"
mapping = "room.ttl"
time = "time"
columns = { celsius = "double" }
"#;

const QUERY: &str = "
PREFIX : <http://example.org/>
SELECT (:share(:fahrenheit(?celsius) > 80) AS ?hot)
FROM NAMED WINDOW :w ON :room [RANGE 1m STEP 1m]
WHERE { WINDOW :w { [] :celsius ?celsius } }
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    eywa::register_function("http://example.org/fahrenheit", 1..=1, |arguments| {
        Some(Value::Double(arguments[0].as_double()? * 1.8 + 32.0))
    })?;
    eywa::register_aggregate("http://example.org/share", Share::default())?;

    let folder = tempfile::tempdir()?;
    for (name, text) in [("room.csv", ROWS), ("room.ttl", MAPPING), ("node.toml", NODE)] {
        std::fs::write(folder.path().join(name), text)?;
    }
    let mut session = Session::new(Arc::new(Node::open(&folder.path().join("node.toml"))?));
    session.register(Query::parse(QUERY, "hot.rq")?, Options::default());
    let mut shares = Vec::new();
    while !session.is_empty() {
        session.turn(Duration::from_secs(1), &mut |_, event| {
            if let Event::Report(report) = event
                && let Results::Solutions(rows) = &report.results
            {
                shares.extend(rows.iter().map(|row| row[0].clone()));
            }
        });
    }
    assert_eq!(shares, [Value::Double(0.5)]);
    Ok(())
}
