//! From a sample of data to a node file, a SOSA mapping and a first query.
//!
//! The start of the sample gives its [`shape`], and suggests its [`time`]. The whole of it then gives
//! a [`profile`] of each column, and from those follow the [`columns`]' types and [`roles`]. Each step
//! adds keys to a [`Draft`], and a doubt wherever it had to guess. What is written is read once more
//! as a stream, so that it is known to work.

mod cells;
mod columns;
mod draft;
mod live;
mod profile;
mod project;
mod roles;
mod shape;
mod time;
#[cfg(feature = "mqtt")]
mod topic;
mod words;

use crate::table::TableFormat;
use crate::{Input, Stream, StreamSpec, text};
use columns::{DraftColumn, identifier};
use draft::{Draft, written};
use eywa_model::{Diagnostic, Duration, Result, Time, Type};
use live::LiveSample;
use profile::Profiles;
use project::Project;
use roles::{Evidence, Roles};
use shape::{SampleColumn, SampleShape};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

/// A live row whose time is further than this from the clock is likely in another zone.
const ZONE_STEP: Duration = Duration::from_secs(25 * 60);

/// What the user knows of a sample. Columns go by their names in it.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub time: Vec<String>,
    pub sensor: Vec<String>,
    /// The column that names the quantity of each row's reading.
    pub property: Option<String>,
    /// The reading that the first query asks about.
    pub reading: Option<String>,
    pub nulls: Vec<String>,
    /// Keys of the stream, such as `timezone`, and keys of its live input, such as `username`.
    pub keys: Vec<(String, String)>,
    pub input: Vec<(String, String)>,
    /// How long to listen to a topic.
    pub patience: std::time::Duration,
}

/// What `init` has done.
#[derive(Debug)]
pub struct Started {
    /// The node file, the mapping and the query.
    pub files: [PathBuf; 3],
    /// Lines on what it took for the time, the sensor and the readings.
    pub summary: String,
    /// Where it had to guess.
    pub doubts: Vec<String>,
}

/// Writes a node file, a mapping and a query into `folder`, for a file or the URL of a live input.
/// If any of the three is there already, it writes none.
pub fn init(sample: &Path, folder: &Path, hints: &Hints) -> Result<Started> {
    if crate::rdf::is_rdf(sample) {
        return Err(Diagnostic::new(format!(
            "{} is RDF already, and needs no mapping",
            sample.display()
        ))
        .help("name it as the `file` of a [[stream]] or a [[graph]] in a node file"));
    }
    check_absent(&[folder.join("node.toml")])?;
    let mut draft = Draft::default();
    hints.keys.iter().for_each(|(key, value)| draft.set(key, &**value));
    let live = sample.to_str().and_then(|url| live::take(url, hints, &mut draft)).transpose()?;
    let stem = sample.file_prefix().unwrap_or_default().to_string_lossy();
    let name = identifier(live.as_ref().map_or(&stem, |live| &live.name), "data");
    let files = ["node.toml".into(), format!("{name}.ttl"), format!("{name}.rq")]
        .map(|file| folder.join(file));
    check_absent(&files)?;
    let project = match &live {
        Some(live) => survey_live(name, live, hints, draft)?,
        None => survey(name, sample, hints, draft, None)?,
    };
    let folder = &Path::new(".").join(folder);
    fs::create_dir_all(folder).map_err(|error| unwritable(folder, &error))?;
    let input = match live {
        Some(live) => live.input,
        None => format!("file = {}", written(seen_from(folder, sample)?)),
    };
    let texts = [project.node_file(&input), project.mapping(), project.query()];
    for (path, text) in files.iter().zip(texts) {
        let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| unwritable(path, &error))?;
    }
    if let Err(error) = read_through(&files[0]) {
        files.iter().for_each(|path| drop(fs::remove_file(path)));
        return Err(error);
    }
    Ok(Started { files, summary: project.summary(), doubts: project.draft.doubts })
}

fn survey(
    name: String,
    path: &Path,
    hints: &Hints,
    mut draft: Draft,
    live: Option<&LiveSample>,
) -> Result<Project> {
    let shape = SampleShape::of(path, &mut draft)?;
    let find = |option, names: &[String]| {
        names.iter().map(|name| shape.find(option, name)).collect::<Result<Vec<_>>>()
    };
    let timing = match time::choose(path, &shape, find("--time", &hints.time)?, &mut draft) {
        Err(error) if live.is_some() && hints.time.is_empty() => {
            draft.doubt(format!("rows are stamped on arrival, since {}", error.message));
            Default::default()
        }
        timing => timing.map_err(as_options)?,
    };
    if timing.columns.is_empty() && live.is_none() {
        draft.doubt(
            "no column holds a date in every row, so rows are stamped a second apart: \
            --time and --time-format name a time"
                .into(),
        );
    }
    let format =
        TableFormat { time: time::fields(&shape, &timing.columns), ..shape.format(&draft)? };
    let Profiles { columns, rows, kept } = Profiles::of(path, &shape, format, &hints.nulls)?;
    let captures = live.map_or(&[][..], |live| &live.captures);
    let sensor: Vec<_> =
        hints.sensor.iter().filter(|name| !captures.contains(name)).cloned().collect();
    let hinted = Roles {
        time: timing.columns.clone(),
        sensor: find("--sensor", &sensor)?,
        property: find("--property", hints.property.as_slice())?.pop(),
        readings: find("--reading", hints.reading.as_slice())?,
        ..Roles::default()
    };
    let mut columns = columns::type_all(shape.columns, columns, &mut draft);
    for column in &mut columns {
        column.nulls.extend(hints.nulls.iter().map(|null| toml::Value::from(&**null)));
    }
    let has_topics = live.is_some_and(|live| live.has_topics && !captures.is_empty());
    let roles = Evidence { columns: &columns, rows: &kept, has_topics }.assign(hinted, &mut draft);
    let mut project =
        Project { name, draft, columns, roles, timing, rows, is_live: live.is_some() };
    project.settle_types();
    Ok(project)
}

fn survey_live(name: String, live: &LiveSample, hints: &Hints, draft: Draft) -> Result<Project> {
    let copy = tempfile::NamedTempFile::new()
        .and_then(|mut file| file.write_all(&live.text).map(|()| file));
    let copy = copy.map_err(|error| unwritable(&std::env::temp_dir(), &error))?;
    let mut project = survey(name, copy.path(), hints, draft, Some(live)).map_err(|error| {
        let message = error.message.replace(&*copy.path().to_string_lossy(), "the sample");
        Diagnostic { message, place: None, ..error }
    })?;
    if let Some(column) = project.draft.bare_column.take() {
        project.draft.set("header", vec![column]);
        project.draft.set("separator", "\t");
    }
    if project.timing.is_local
        && project.timing.last.is_some_and(|last| (last - Time::now()).0.abs() > ZONE_STEP.0)
    {
        project.draft.doubt(
            "the newest time is far from the clock. If the times are local, \
            --timezone names their zone"
                .into(),
        );
    }
    let Project { columns, roles, .. } = &mut project;
    let first = columns.len();
    for name in &live.captures {
        for column in columns.iter_mut().filter(|it| it.name.eq_ignore_ascii_case(name)) {
            column.name += "_in_payload";
        }
        let (profile, nulls, number, doubts) = Default::default();
        let source = SampleColumn::new(name, name, false);
        columns.push(DraftColumn {
            source,
            profile,
            name: name.clone(),
            kind: Type::String,
            nulls,
            number,
            doubts,
        });
    }
    let mut captures: Vec<_> = (first..columns.len()).collect();
    if let Some(quantity) = &live.quantity {
        (roles.property, roles.named) = (captures.last().copied(), roles.readings.clone());
        roles.asked = Some(quantity.clone());
        captures.truncate(captures.len().saturating_sub(1).max(1));
    }
    let is_told = roles.sensor.iter().any(|at| columns[*at].profile.varies());
    if !hints.sensor.is_empty() {
        roles
            .sensor
            .extend(captures.into_iter().filter(|at| hints.sensor.contains(&columns[*at].name)));
    } else if !captures.is_empty() && (live.has_topics || !is_told) {
        roles.sensor.retain(|at| columns[*at].profile.varies());
        roles.optional.retain(|at| roles.sensor.contains(at));
        roles.sensor.splice(..0, captures);
    }
    Ok(project)
}

/// Puts an error's help in the words of the command's options.
fn as_options(error: Diagnostic) -> Diagnostic {
    let help = error.help.as_deref().unwrap_or("correct the sample");
    let help = format!(
        "{help}. `init` takes such keys as --time-format, --timezone and --ambiguous-time, and \
         the time's columns as --time"
    );
    if error.message.contains("time") || error.message.contains("Time") {
        error.help(help)
    } else {
        error
    }
}

/// Reads all rows of a file by the node file that has been written.
fn read_through(node_file: &Path) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct WrittenNodeFile {
        stream: [StreamSpec; 1],
    }
    let (WrittenNodeFile { stream: [spec] }, file) = crate::read_toml(node_file)?;
    match Stream::new(spec, &file)?.input {
        Input::File { recording, .. } => {
            recording.read(0, &[])?.try_for_each(|chunk| chunk.map(drop))
        }
        Input::Live { .. } => Ok(()),
    }
}

fn check_absent(paths: &[PathBuf]) -> Result<()> {
    paths.iter().find(|path| path.symlink_metadata().is_ok()).map_or(Ok(()), |path| {
        Err(Diagnostic::new(format!("{} exists already", path.display()))
            .help("move it away, or write to another folder"))
    })
}

fn unwritable(path: &Path, error: &std::io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot write {}: {error}", path.display()))
}

/// Relative for a file in the folder, so that the two can move together.
fn seen_from(folder: &Path, file: &Path) -> Result<String> {
    let real = |path: &Path| path.canonicalize().map_err(|error| text::unreadable(path, &error));
    let whole = real(&file.with_file_name("."))?.join(file.file_name().unwrap_or_default());
    let path = whole.strip_prefix(real(folder)?).unwrap_or(&whole);
    path.to_str().map(str::to_owned).ok_or_else(|| {
        Diagnostic::new(format!("a node file cannot name {}", path.display()))
            .help("give it a name in UTF-8")
    })
}
