//! `eywa init` and `eywa keygen`: the files that a new node needs.

use crate::screen::{self, CommandResult};
use eywa_input::{Hints, Started};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Init {
    /// A file with some rows, mqtt://HOST/TOPIC, or an https:// address to poll
    sample: PathBuf,
    /// Where to write the files
    #[arg(long, default_value = ".")]
    folder: PathBuf,
    /// The column with the time. Repeat it for a time in several columns
    #[arg(long, value_name = "COLUMN", help_heading = HINTS)]
    time: Vec<String>,
    /// The column that tells sensors apart. Repeat it if that takes several
    #[arg(long, value_name = "COLUMN", help_heading = HINTS)]
    sensor: Vec<String>,
    /// The column that names the quantity of each row's value
    #[arg(long, value_name = "COLUMN", help_heading = HINTS)]
    property: Option<String>,
    /// The reading that the first query asks about
    #[arg(long, value_name = "COLUMN", help_heading = HINTS)]
    reading: Option<String>,
    /// A cell that means no value. It can be repeated
    #[arg(long, value_name = "CELL", allow_hyphen_values = true, help_heading = HINTS)]
    null: Vec<String>,
    /// The spelling of the time, such as %d/%m/%Y or epoch_ms
    #[arg(long, value_name = "PATTERN", help_heading = HINTS)]
    time_format: Option<String>,
    /// The zone of times that name none, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, help_heading = HINTS)]
    timezone: Option<String>,
    /// What a local time means that a change of the clocks repeats or skips
    #[arg(long, value_parser = ["earlier", "later"], help_heading = HINTS)]
    ambiguous_time: Option<String>,
    /// The JSONPath of the rows, such as $.readings[*]
    #[arg(long, value_name = "PATH", help_heading = HINTS)]
    rows: Option<String>,
    /// csv, json, senml, line-protocol or parquet
    #[arg(long, help_heading = HINTS)]
    format: Option<String>,
    /// The character between cells, or `whitespace`
    #[arg(long, help_heading = HINTS)]
    separator: Option<String>,
    /// The mark that starts decimals
    #[arg(long, value_parser = [".", ","], help_heading = HINTS)]
    decimal: Option<String>,
    /// Such as windows-1252
    #[arg(long, help_heading = HINTS)]
    encoding: Option<String>,
    /// How long to listen to a topic, unless 200 messages come sooner
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = patience, help_heading = LIVE)]
    wait: Duration,
    /// The user at the MQTT broker
    #[arg(long, help_heading = LIVE)]
    username: Option<String>,
    /// The environment variable with that user's password
    #[arg(long, value_name = "NAME", help_heading = LIVE)]
    password_env: Option<String>,
    /// The environment variable with a bearer token for the address
    #[arg(long, value_name = "NAME", help_heading = LIVE)]
    token_env: Option<String>,
    /// A PEM file of certificates to trust, in place of the system's
    #[arg(long, value_name = "FILE", help_heading = LIVE)]
    ca: Option<PathBuf>,
}

const HINTS: &str = "Hints, where it guesses wrong";
const LIVE: &str = "A live sample";

fn patience(text: &str) -> Result<Duration, String> {
    eywa_syntax::parse_duration(text).map(|length| length.to_std()).map_err(|error| error.message)
}

impl Init {
    pub fn run(self) -> CommandResult {
        let given = |keys: Vec<(&str, Option<String>)>| {
            keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
        };
        // The node file may be in another folder.
        let ca =
            self.ca.map(|path| std::path::absolute(&path).unwrap_or(path).display().to_string());
        let hints = Hints {
            time: self.time,
            sensor: self.sensor,
            property: self.property,
            reading: self.reading,
            nulls: self.null,
            keys: given(vec![
                ("format", self.format),
                ("rows", self.rows),
                ("separator", self.separator),
                ("encoding", self.encoding),
                ("decimal", self.decimal),
                ("time_format", self.time_format),
                ("timezone", self.timezone),
                ("ambiguous_time", self.ambiguous_time),
            ]),
            input: given(vec![
                ("username", self.username),
                ("password_env", self.password_env),
                ("token_env", self.token_env),
                ("ca", ca),
            ]),
            patience: self.wait,
        };
        let Started { files, summary, doubts } =
            eywa_input::init(&self.sample, &self.folder, &hints)?;
        doubts.iter().for_each(|doubt| tracing::warn!("{doubt}"));
        let files = files.map(|path| path.strip_prefix(".").unwrap_or(&path).display().to_string());
        let (node, query) = (quoted(&files[0]), quoted(&files[2]));
        let files = files.join(", ");
        screen::print(format!(
            "{summary}\nWrote {files}.\nTry:\n\n  eywa run {query} --node {node}\n"
        ))
    }
}

#[derive(clap::Args)]
pub struct Keygen {
    /// The key file to make. It is never overwritten
    file: PathBuf,
    /// Print the public key of a file that exists, and make none
    #[arg(long)]
    show: bool,
}

impl Keygen {
    pub fn run(self) -> CommandResult {
        let key =
            if self.show { eywa_net::public_key(&self.file) } else { eywa_net::keygen(&self.file) };
        screen::print(format!("{}\n", key?))
    }
}

/// A path as one word for a shell.
pub fn quoted(path: &str) -> String {
    match path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => path.to_owned(),
        false => format!("'{}'", path.replace('\'', r"'\''")),
    }
}
