// Finds each room's highest temperature in each minute.

use eywa::{Event, Node, Options, Query, Results, Session, Value};
use std::sync::Arc;
use std::time::Duration;

const ROWS: &str = "\
time,room,celsius
2024-05-01T10:00:10,lab,20.5
2024-05-01T10:00:40,lab,22.5
2024-05-01T10:01:10,hall,17.5
";

const MAPPING: &str = r#"
@prefix : <http://example.org/> .
_:reading :room <http://example.org/{rooms.room}> ;
    :celsius "rooms.celsius"^^<http://iot.soton.ac.uk/s2s/s2sml#literalMap> .
"#;

const NODE: &str = r#"
[[stream]]
iri = "http://example.org/rooms"
file = "rooms.csv"
mapping = "rooms.ttl"
time = "time"
columns = { room = "string", celsius = "double" }
"#;

const QUERY: &str = "
PREFIX : <http://example.org/>
SELECT ?room (MAX(?celsius) AS ?highest)
FROM NAMED WINDOW :w ON :rooms [RANGE 1m STEP 1m]
WHERE { WINDOW :w { [] :room ?room ; :celsius ?celsius } }
GROUP BY ?room
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    for (name, text) in [("rooms.csv", ROWS), ("rooms.ttl", MAPPING), ("node.toml", NODE)] {
        std::fs::write(folder.path().join(name), text)?;
    }

    let mut session = Session::new(Arc::new(Node::open(&folder.path().join("node.toml"))?));
    session.register(Query::parse(QUERY, "highest.rq")?, Options::default());
    let mut highest = Vec::new();
    while !session.is_empty() {
        session.turn(Duration::from_secs(1), &mut |_, event| match event {
            Event::Report(report) => {
                if let Results::Solutions(rows) = &report.results {
                    for row in rows.iter() {
                        println!("{} {} {}", report.time, row[0], row[1]);
                        highest.push(row[1].clone());
                    }
                }
            }
            Event::Warning(problem) | Event::Failed(problem) => eprintln!("{problem}"),
            _ => {}
        });
    }
    assert_eq!(highest, [Value::Double(22.5), Value::Double(17.5)]);
    Ok(())
}
