//! A stream of a node file, checked and ready to read.

use crate::live::{DeclaredClock, Live};
use crate::rdf::RdfFile;
use crate::recording::{Recording, RecordingContent, RecordingCut};
use crate::schema::Schema;
use crate::spec::{self, StreamSpec, value};
use crate::table::{TableFile, TableFormat, undeclared};
use crate::{Derived, TomlFile};
use eywa_model::{Duration, Iri, Labels, Mapping, Place, Result, Table};
use std::path::PathBuf;
use std::sync::Arc;

const DEFAULT_LATENESS: Duration = Duration::from_secs(2);
pub const DEFAULT_MAX_LAG: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Debug)]
pub struct Stream {
    pub iri: Iri,
    pub place: Place,
    pub labels: Labels,
    /// Names of columns, as the table spells them.
    pub split_by: Vec<String>,
    /// The position, the declared columns in the order written, and then the derived ones.
    pub table: Table,
    pub mapping: Mapping,
    pub derived: Derived,
    pub input: Input,
}

#[derive(Clone, Debug)]
pub enum Input {
    /// With a `speed` the file is played, and otherwise it is recorded.
    File { recording: Recording, speed: Option<f64>, looped: bool },
    /// Without `has_time` the source stamps each row on arrival.
    Live { live: Live, has_time: bool, lateness: Duration, max_lag: Duration, clock: DeclaredClock },
}

impl Stream {
    /// Checks all that can be checked without reading the rows.
    pub fn new(spec: StreamSpec, file: &TomlFile) -> Result<Self> {
        let keys = spec.common();
        let iri = keys.resolved_iri(file)?;
        check_one_input(&spec, file)?;
        let (schema, input) = match &spec.file {
            Some(relative) => file_input(&spec, file.existing(relative)?, file)?,
            None => live_input(&spec, file)?,
        };
        let Schema { table, derived, mapping } = schema;
        let mut split_by = Vec::new();
        if let Some(names) = &spec.split_by {
            for name in names.get_ref().as_slice() {
                let column = table.column(name);
                let column =
                    column.ok_or_else(|| file.blame(names, undeclared("`split_by`", name)))?;
                split_by.push(table.columns[column].name.clone());
            }
        }
        let (place, labels) = (file.place(spec.iri.span()), keys.label_texts(file)?);
        Ok(Self { iri, place, labels, split_by, table, mapping, derived, input })
    }
}

fn check_one_input(spec: &StreamSpec, file: &TomlFile) -> Result<()> {
    let inputs = spec.inputs().map(|(key, is_given)| (format!("`{key}`"), is_given));
    let given: Vec<_> = inputs.iter().filter(|(_, given)| *given).map(|(key, _)| &**key).collect();
    let fault = match given.as_slice() {
        [_] => return Ok(()),
        [] => "this stream has no input".into(),
        _ => format!("this stream has both {}", given.join(" and ")),
    };
    let keys = inputs.map(|(key, _)| key).join(", ");
    Err(file.error(&spec.iri, fault).help(format!("give it one of {keys}")))
}

fn file_input(spec: &StreamSpec, path: PathBuf, file: &TomlFile) -> Result<(Schema, Input)> {
    let keys = spec.common();
    file.forbid(&spec.lateness, "lateness", "applies only to a live input")?;
    file.forbid(&spec.max_lag, "max_lag", "applies only to a live input")?;
    file.forbid(&spec.clock, "clock", "applies only to a live input")?;
    let mut format = TableFormat::new(&keys, &spec.time, file)?;
    let (schema, content) = match RdfFile::new(&path, &keys, file)? {
        Some(rdf) if rdf.has_graphs() => {
            file.forbid(
                &spec.time,
                "time",
                "does not apply: prov:generatedAtTime gives the times",
            )?;
            (Schema::triples(&keys, file)?, RecordingContent::Elements(rdf))
        }
        Some(_) => {
            return Err(file
                .error(
                    &spec.iri,
                    format!("{} has no named graphs to be a stream's elements", path.display()),
                )
                .help(
                    "write the stream as TriG (.trig) or N-Quads (.nq), or make this a [[graph]]",
                ));
        }
        None if spec.time.is_none() && spec.every.is_none() => {
            return Err(file.error(&spec.iri, "the rows of this stream have no time").help(
                "name the time column with time = \"...\", or stamp them with every = \"1s\"",
            ));
        }
        None => {
            if spec.time.is_none() {
                file.forbid(&spec.from, "from", "needs a `time` column")?;
            }
            let schema = Schema::new(&keys, &format, file)?;
            format.compute_time(&spec.time, &schema, file)?;
            let format = Arc::new(format.clone());
            TableFile::check(&path, &format)?;
            (schema, RecordingContent::Table(format))
        }
    };
    let cut = cut(spec, &format, file)?;
    let (speed, looped) = (value(&spec.speed), value(&spec.r#loop) == Some(true));
    if let Some(speed) =
        spec.speed.as_ref().filter(|speed| !speed.get_ref().is_normal() || *speed.get_ref() < 0.0)
    {
        return Err(file
            .error(speed, "`speed` must be a number above zero")
            .help("1 is real time"));
    }
    if let Some(key) = spec.r#loop.as_ref().filter(|_| looped && speed.is_none()) {
        return Err(file.error(key, "only a played file can loop").help("add speed = 1"));
    }
    let recording = Recording::new(path, content, cut, &schema);
    Ok((schema, Input::File { recording, speed, looped }))
}

fn cut(spec: &StreamSpec, format: &TableFormat, file: &TomlFile) -> Result<RecordingCut> {
    let time = |from| {
        let text = spec::scalar(from, file)?;
        format.times.time(text.trim().as_bytes()).map_err(|_| {
            file.error(from, format!("`{text}` is not a time, or is ambiguous"))
                .help("write it as in \"2024-03-01T10:00:00Z\"")
        })
    };
    Ok(RecordingCut {
        from: spec.from.as_ref().map(time).transpose()?,
        limit: value(&spec.limit),
        every: spec.every.as_ref().map(|every| spec::positive_duration(every, file)).transpose()?,
    })
}

fn live_input(spec: &StreamSpec, file: &TomlFile) -> Result<(Schema, Input)> {
    let why = "applies only to a `file`";
    file.forbid(&spec.from, "from", why)?;
    file.forbid(&spec.limit, "limit", why)?;
    file.forbid(&spec.every, "every", why)?;
    file.forbid(&spec.speed, "speed", why)?;
    file.forbid(&spec.r#loop, "loop", why)?;
    // An element of RDF may say its time without being asked to.
    let has_time = spec.time.is_some() || crate::rdf::RdfMessages::are_meant(spec);
    if !has_time {
        file.forbid(&spec.lateness, "lateness", "needs a `time` column")?;
        file.forbid(&spec.max_lag, "max_lag", "needs a `time` column")?;
        file.forbid(&spec.clock, "clock", "needs a `time` column")?;
    }
    let is_history = spec.time.is_some() && value(&spec.stdin) == Some(true);
    let clock = value(&spec.clock).unwrap_or(if is_history {
        DeclaredClock::Data
    } else {
        DeclaredClock::Source
    });
    let lateness = spec.lateness.as_ref().map(|length| spec::duration(length, file)).transpose()?;
    if clock == DeclaredClock::Data {
        file.forbid(&spec.max_lag, "max_lag", "does not apply with clock = \"data\"")?;
    }
    let max_lag = spec.max_lag.as_ref().map(|length| spec::duration(length, file)).transpose()?;
    let max_lag = max_lag.unwrap_or(DEFAULT_MAX_LAG);
    let (live, schema) = Live::new(spec, file)?;
    let lateness = lateness.unwrap_or(live.delay().max(DEFAULT_LATENESS));
    Ok((schema, Input::Live { live, has_time, lateness, max_lag, clock }))
}
