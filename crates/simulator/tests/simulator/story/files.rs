//! The text of the files that a story's sources read.

use super::{Clock, Story};
use eywa_model::Time;

pub const GRAPH: &str = "http://example.org/floors";

pub const MAPPING: &str = r#"
@prefix ex: <http://example.org/> .
@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .
_:reading ex:id "readings.id"^^s2sml:literalMap ;
    ex:room <http://example.org/{readings.room}> ;
    ex:v "readings.v"^^s2sml:literalMap .
"#;

impl Story {
    /// The `[[stream]]` of a node file as it is at `time`, for a stream that follows a file, after
    /// so many `edits` of its columns.
    pub fn stream_entry(&self, index: usize, time: Time, edits: usize) -> String {
        let stream = &self.streams[index];
        let columns = match edits % 2 {
            0 => "id = 'integer', room = 'string', v = 'integer', padding = 'string'",
            _ => {
                "padding = 'string', v = 'integer', spare = 'integer', id = 'integer', room = 'string'"
            }
        };
        let (name, lateness) = (&stream.name, stream.lateness);
        let group = if self.is_member(index, time) { "in" } else { "out" };
        let clock = match stream.clock {
            Clock::Arrival => String::new(),
            Clock::Source => format!("time = 'time'\nlateness = '{lateness}'\n"),
            Clock::Data => format!("time = 'time'\nlateness = '{lateness}'\nclock = 'data'\n"),
        };
        format!(
            "[[stream]]\niri = '{name}'\nfollow = '../{name}.csv'\nmapping = '../mapping.ttl'\n\
             columns = {{ {columns} }}\nsplit_by = 'room'\n\
             labels = {{ name = '{name}', group = '{group}' }}\n{clock}"
        )
    }

    pub fn graph_entry(file: &str) -> String {
        format!("[[graph]]\niri = '{GRAPH}'\nfile = '{file}'\n")
    }

    pub fn graph_file(&self, version: usize) -> String {
        let floors = self.graphs[version].iter();
        let triples = floors.map(|(room, floor)| format!("ex:{room} ex:floor {floor} .\n"));
        format!("@prefix ex: <http://example.org/> .\n{}", triples.collect::<String>())
    }
}
