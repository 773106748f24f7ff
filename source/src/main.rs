//! `eywa-source`: offers the streams and graphs of a node file at brokers.

use clap::Parser;
use eywa_http::Monitor;
use eywa_model::{Diagnostic, Result};
use eywa_net::SourceOptions;
use eywa_source::Node;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

/// How long a clean stop may take. The spool is safe without one.
const LAST_WAIT: std::time::Duration = std::time::Duration::from_secs(10);

/// Offers the streams and graphs of a node file, and runs clients' work functions over them.
#[derive(Parser)]
#[command(version)]
struct SourceArguments {
    /// The node file
    node: PathBuf,
    /// A broker to offer them at; give it several times for redundancy
    #[arg(long = "broker", value_name = "ADDRESS", default_value = eywa_net::DEFAULT_BROKER)]
    brokers: Vec<String>,
    /// Serve /health and /metrics at this loopback address
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<String>,
    #[command(flatten)]
    network: SourceOptions,
}

fn main() -> ExitCode {
    let arguments = SourceArguments::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    match run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            writeln!(std::io::stderr(), "error: {error}").ok();
            ExitCode::FAILURE
        }
    }
}

fn run(SourceArguments { node, brokers, metrics, network }: SourceArguments) -> Result<()> {
    let (stop, stopped) = mpsc::channel();
    eywa_net::on_signal(move || {
        stop.send(()).ok();
        std::thread::sleep(LAST_WAIT);
        tracing::error!("the source has not stopped in time, and ends as it is");
        std::process::exit(1);
    })?;
    let node = Node::start(&node)?;
    node.watch_file()?;
    let server = Arc::new(node.serve(&brokers, network)?);
    let figures = {
        let (node, server) = (node.clone(), server.clone());
        move || node.metrics(server.metrics())
    };
    let watched = node.clone();
    let monitor = |address: String| {
        Monitor::start(&address, figures, move || failure(&watched))
            .map_err(|error| Diagnostic::new(error.to_string()).help(Monitor::HELP))
    };
    let _monitor = metrics.map(monitor).transpose()?;
    tracing::info!("the source {} has started", node.name());
    stopped.recv().ok();
    tracing::info!("the source {} is stopping", node.name());
    Ok(())
}

/// Names an input that has failed for good, if there is one.
fn failure(node: &Node) -> Option<String> {
    let stream = node.figures().into_iter().find(|stream| stream.has_failed)?;
    Some(format!("the input of <{}> has failed: {}", stream.iri, stream.problem?.message))
}
