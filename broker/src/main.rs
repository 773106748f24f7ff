//! The `eywa-broker` command.

use clap::Parser;
use eywa_broker::{Broker, BrokerOptions};
use eywa_http::Monitor;
use eywa_link::{DEFAULT_BROKER, LinkError, Result, on_signal};
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

/// Brings Eywa's clients and sources together. Rows never pass through it.
#[derive(Parser)]
#[command(name = "eywa-broker", version)]
struct BrokerArguments {
    /// Where to listen. Any address but loopback needs --key and --allow
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_BROKER)]
    listen: String,
    #[command(flatten)]
    options: BrokerOptions,
    /// Serve /health and /metrics on this loopback address
    #[arg(long, value_name = "HOST:PORT")]
    metrics: Option<String>,
}

fn main() -> ExitCode {
    let arguments = BrokerArguments::parse();
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    // A journal adds the time itself.
    if io::stderr().is_terminal() {
        log.init()
    } else {
        log.without_time().init()
    }
    match run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(BrokerArguments { listen, options, metrics }: BrokerArguments) -> Result<()> {
    let (running, stopped) = mpsc::channel::<()>();
    on_signal(move || drop(running))?;
    let broker = Arc::new(Broker::start(&listen, options)?);
    let watched = broker.clone();
    let serve = |address: String| {
        Monitor::start(&address, move || watched.metrics(), || None)
            .map_err(|error| LinkError::new(error.to_string()).help(Monitor::HELP))
    };
    let _metrics = metrics.map(serve).transpose()?;
    tracing::info!("listening on {}", broker.address());
    stopped.recv().unwrap_or_default();
    Ok(())
}
