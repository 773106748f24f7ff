//! The `eywa` command. Each subcommand has a module, with its arguments and its work.

mod apply;
mod args;
mod audience;
mod demo;
mod explain;
mod folder;
mod get;
mod meter;
mod remote;
mod resend;
mod run;
mod screen;
mod sending;
mod serve;
mod setup;
mod signals;
mod streams;
mod watch;
mod workers;

use clap::{CommandFactory, Parser};
use screen::CommandResult;
use std::process::ExitCode;

/// Runs RSP-QL queries over streams of flat rows, beside the sensors.
#[derive(Parser)]
#[command(name = "eywa", version, after_help = "New here? Try `eywa demo`.")]
enum Command {
    /// Play a small generated city, and show a query's live answers
    Demo(demo::DemoArguments),
    /// Write a node file, a mapping and a first query for a CSV or JSON sample
    Init(setup::Init),
    /// Run queries, and print their reports
    Run(run::RunArguments),
    /// Show a query's plan, and what each source is asked to do
    Explain(explain::ExplainArguments),
    /// List the streams and graphs on offer, and the patterns that they answer
    Streams(streams::StreamsArguments),
    /// Keep registered queries running, across restarts
    Serve(serve::ServeArguments),
    /// Run a share of other machines' queries
    Worker(workers::WorkerArguments),
    /// Give a query to the service
    Register(remote::Register),
    /// Make the service's queries, options and outputs match a folder
    Apply(apply::Apply),
    /// Look for mistakes in a node file, its mappings and some queries, and run nothing
    Check(apply::Check),
    /// List the service's queries
    List(remote::ListArguments),
    /// Print a registered query's present results
    Get(get::GetArguments),
    /// Print a registered query's reports as they come
    Watch(watch::WatchArguments),
    /// Send again, list or discard the reports that an output refused for good
    Resend(resend::ResendArguments),
    /// Stop a registered query, and delete its reports
    Drop(remote::DropQuery),
    /// Make a key file for a node, and print its public key
    Keygen(setup::Keygen),
    /// Print a script that completes `eywa` commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let command = Command::parse();
    screen::start_log(matches!(command, Command::Serve(_) | Command::Worker(_)));
    match eywa::spawn("eywa", || command.run()).map(|thread| thread.join()) {
        Ok(Ok(outcome)) => screen::exit(outcome),
        Ok(Err(panic)) => std::panic::resume_unwind(panic),
        Err(error) => screen::exit(Err(error.into())),
    }
}

impl Command {
    fn run(self) -> CommandResult {
        match self {
            Self::Demo(arguments) => arguments.run(),
            Self::Init(arguments) => arguments.run(),
            Self::Run(arguments) => arguments.run(),
            Self::Explain(arguments) => arguments.run(),
            Self::Streams(arguments) => arguments.run(),
            Self::Serve(arguments) => arguments.run(),
            Self::Worker(arguments) => arguments.run(),
            Self::Register(arguments) => arguments.run(),
            Self::Apply(arguments) => arguments.run(),
            Self::Check(arguments) => arguments.run(),
            Self::List(arguments) => arguments.run(),
            Self::Get(arguments) => arguments.run(),
            Self::Watch(arguments) => arguments.run(),
            Self::Resend(arguments) => arguments.run(),
            Self::Drop(arguments) => arguments.run(),
            Self::Keygen(arguments) => arguments.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "eywa", &mut script);
                screen::print(String::from_utf8_lossy(&script))
            }
        }
    }
}
