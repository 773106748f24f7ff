//! Prints the rows of a node file's recorded streams and file graphs, or only counts them.
//!
//! `cargo run -p eywa-input --example rows -- node.toml [--count]`

use eywa_input::{Graph, GraphInput, GraphSpec, Input, Stream, StreamSpec, read_toml};
use eywa_model::{Diagnostic, Result, Value};
use std::process::ExitCode;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Node {
    #[serde(default)]
    stream: Vec<StreamSpec>,
    #[serde(default)]
    graph: Vec<GraphSpec>,
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let path = std::env::args_os().nth(1).ok_or_else(|| Diagnostic::new("name a node file"))?;
    let prints = std::env::args_os().all(|argument| argument != "--count");
    let (node, file): (Node, _) = read_toml(path.as_ref())?;
    for spec in node.stream {
        let stream = Stream::new(spec, &file)?;
        let Input::File { recording, .. } = &stream.input else { continue };
        let mut count = 0;
        for chunk in recording.read(0, &vec![true; stream.table.columns.len()])? {
            let rows = chunk?.rows;
            count += rows.len();
            if prints {
                rows.iter().for_each(|(time, _, row)| println!("{time} {}", line(&row)));
            }
        }
        println!("<{}> has {count} rows", stream.iri);
    }
    for spec in node.graph {
        let graph = Graph::new(spec, &file)?;
        let GraphInput::Files { files, .. } = &graph.input else { continue };
        for file in files {
            let rows = file.load()?;
            if prints {
                rows.iter().for_each(|row| println!("{}", line(&row)));
            }
            println!("<{}> has {} rows", graph.iri, rows.len());
        }
    }
    Ok(())
}

fn line(row: &[Value]) -> String {
    row.iter().map(Value::to_string).collect::<Vec<_>>().join(" ")
}
