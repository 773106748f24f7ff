//! `eywa register`, `list` and `drop`: managing a service's queries.

use crate::args::{ServiceAddress, Tuning};
use crate::screen::{self, CommandResult};
use crate::sending::OutputArguments;
use bytesize::ByteSize;
use eywa::{Diagnostic, Duration, Heading};
use eywa_service::{Encoding, Health, OutputInfo, QueryInfo, Registration, State};
use std::path::PathBuf;

/// A smaller lag is not worth a remark.
const NOTABLE_LAG: f64 = 10.0;

#[derive(clap::Args)]
pub struct Register {
    /// The file of the query
    query: PathBuf,
    /// A word or an IRI [default: the name in the REGISTER header, or else the file's]
    #[arg(long)]
    name: Option<String>,
    /// Swap the query of this name in one step. Its outputs and options stay, unless given anew
    #[arg(long)]
    replace: bool,
    /// With --replace: remove the query's outputs
    #[arg(long, requires = "replace", conflicts_with = "urls")]
    no_outputs: bool,
    /// How reports are written for --to: with plain JSON values, or with RDF terms [default: json]
    #[arg(long, value_parser = ["json", "jsonl"])]
    format: Option<String>,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    sending: OutputArguments,
    #[command(flatten)]
    address: ServiceAddress,
}

impl Register {
    pub fn run(self) -> CommandResult {
        let encoding = |name| if name == "json" { Encoding::Json } else { Encoding::Jsonl };
        let registration = Registration {
            query: eywa_input::read_text(&self.query)?,
            name: self.name,
            file: Some(self.query.to_string_lossy().into()),
            outputs: self.sending.outputs()?.or(self.no_outputs.then(Vec::new)),
            format: self.format.map(encoding),
            ..self.tuning.registration()
        };
        let remote = self.address.open()?;
        let registered = match (self.replace, &registration.name) {
            (false, _) => remote.register(&registration)?,
            (true, Some(name)) => remote.replace(name, &registration)?,
            (true, None) => {
                remote.replace(&Heading::new(&registration.parse()?).iri, &registration)?
            }
        };
        registered.health.warnings.into_iter().map(Diagnostic::from).for_each(screen::warning);
        screen::print(screen::harmless(registered.iri) + "\n")
    }
}

#[derive(clap::Args)]
pub struct ListArguments {
    /// Print one JSON object for each query
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    address: ServiceAddress,
}

impl ListArguments {
    pub fn run(self) -> CommandResult {
        let queries = self.address.open()?.list()?;
        if self.json {
            let line = |query| screen::print(format!("{}\n", serde_json::json!(query)));
            return queries.iter().try_for_each(line);
        }
        let names = queries.iter().map(|query| query.name.chars().count());
        let width = names.fold("name".len(), usize::max);
        let line = |[name, state, reports, rows, late, memory, cpu]: [&dyn std::fmt::Display;
                        7]| {
            format!(
                "{name:<width$}  {state:<8}  {reports:>9}  {rows:>11}  {late:>7}  {memory:>10}  {cpu:>9}\n"
            )
        };
        let mut text = line([&"name", &"state", &"reports", &"rows", &"late", &"memory", &"cpu"]);
        for query in &queries {
            let QueryInfo { name, last_report, health, .. } = query;
            let (state, memory) = (condition(health), ByteSize(health.memory));
            let cpu = format!("{:.1}s", health.cpu_seconds);
            text += &line(match health.state {
                State::Running => {
                    [name, &state, last_report, &health.rows, &health.late, &memory, &cpu]
                }
                _ => [name, &state, last_report, &"-", &"-", &"-", &"-"],
            });
            text.extend(remarks(query).iter().map(|remark| format!("  {remark}\n")));
        }
        screen::print(screen::harmless(text))
    }
}

/// The query's state, or what keeps a running one from reporting.
fn condition(health: &Health) -> &'static str {
    match health.state {
        State::Running if !health.waiting_for.is_empty() => "waiting",
        State::Running if health.filling => "filling",
        state => state.name(),
    }
}

/// Whatever keeps the query's answers from being right or current, each with its cause.
fn remarks(query: &QueryInfo) -> Vec<String> {
    let Health { error, waiting_for, problems, first_report, filling, lag_seconds, .. } =
        &query.health;
    let mut remarks: Vec<_> =
        error.iter().map(|error| format!("error: {}", error.message)).collect();
    for stream in waiting_for {
        let cause = problems.iter().find(|problem| problem.stream == *stream);
        let cause = cause.map(|cause| format!(": {}", cause.problem)).unwrap_or_default();
        remarks.push(format!("waits for <{stream}>{cause}"));
    }
    let others = problems.iter().filter(|problem| !waiting_for.contains(&problem.stream));
    remarks.extend(others.map(|other| format!("<{}>: {}", other.stream, other.problem)));
    if let Some(time) = first_report.as_ref().filter(|_| *filling) {
        remarks.push(format!("its windows are filling; no report comes before {time}"));
    }
    if let Some(lag) = lag_seconds.filter(|lag| *lag >= NOTABLE_LAG) {
        remarks.push(format!("its progress is {} behind the clock", roughly(lag as i64)));
    }
    let numbered = (1..).zip(&query.outputs);
    remarks.extend(numbered.flat_map(|(number, output)| output_remarks(query, number, output)));
    remarks
}

/// So many seconds, in the largest unit of which they make two.
fn roughly(seconds: i64) -> Duration {
    let unit = [86_400, 3600, 60].into_iter().find(|unit| seconds >= 2 * unit).unwrap_or(1);
    Duration::from_secs(seconds / unit * unit)
}

fn output_remarks(query: &QueryInfo, number: usize, output: &OutputInfo) -> Vec<String> {
    let name = if query.outputs.len() > 1 { format!("output {number}, ") } else { String::new() };
    let waiting = reports(output.pending + output.queued, "");
    let mut state = format!("{name}to {}: {waiting} to deliver", output.target);
    if output.lost > 0 {
        state += &format!(", {} lost", output.lost);
    }
    state.extend(output.error.iter().map(|error| format!(" ({error})")));
    let out_of_step = output.out_of_step.then(|| {
        let count = reports(output.set_aside, "");
        format!("  out of step, with {count} set aside: see `eywa resend {} --list`", query.name)
    });
    [state].into_iter().chain(out_of_step).collect()
}

/// A count of reports in words. `kind` is empty, or an adjective and a space.
pub fn reports(count: u64, kind: &str) -> String {
    format!("{count} {kind}report{}", if count == 1 { "" } else { "s" })
}

#[derive(clap::Args)]
pub struct DropQuery {
    /// The query's name or IRI
    name: String,
    #[command(flatten)]
    address: ServiceAddress,
}

impl DropQuery {
    pub fn run(self) -> CommandResult {
        let undelivered = self.address.open()?.drop_query(&self.name)?;
        if undelivered > 0 {
            screen::note(format!("discarded {}", reports(undelivered, "undelivered ")));
        }
        Ok(())
    }
}
