//! Live inputs: rows that arrive while the source runs. Each kind is one module that implements
//! [`LiveInput`], and hands its text to an [`Intake`].

pub(crate) mod checkpoint;
mod follow;
mod growing;
#[cfg(feature = "http")]
pub(crate) mod http;
mod intake;
#[cfg(feature = "mqtt")]
mod mqtt;
#[cfg(any(feature = "http", feature = "mqtt"))]
pub(crate) mod network;
mod rotation;
mod settings;
mod sink;
mod stdin;

pub(crate) use settings::{HttpSpec, MqttSpec};
pub use sink::{Contact, Envelope, RowSink};

use crate::schema::Schema;
use crate::spec::StreamSpec;
use crate::table::{Format, Syntax};
use crate::toml_file::TomlFile;
use eywa_model::Result;
use intake::Intake;
use serde::Deserialize;
use std::path::PathBuf;
use std::sync::Arc;

/// What moves the progress of a live stream that has a time column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// Its rows, and the source's clock between them.
    Source,
    /// Only its rows.
    Data,
}

/// What becomes of an input's rows while nobody reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    /// They are taken only while the process runs, as those that are posted are.
    Direct,
    /// They are kept for the next run, as those in a followed file are.
    Kept,
    /// A server keeps them, and the input tells of its link to it with a [`Contact`].
    Linked,
}

/// An input that has been opened.
pub trait LiveInput: Send {
    /// Blocks until the input ends, the sink closes, or either fails for good.
    fn run(self: Box<Self>, sink: &mut dyn RowSink) -> Result<()>;
}

/// The checked settings of a live input.
#[derive(Clone, Debug)]
pub struct Live {
    kind: Kind,
    format: Arc<Format>,
    width: usize,
}

#[derive(Clone, Debug)]
enum Kind {
    Stdin,
    Follow {
        path: PathBuf,
        from_start: bool,
    },
    #[cfg(feature = "mqtt")]
    Mqtt(Box<mqtt::Settings>),
    #[cfg(feature = "http")]
    Http(Box<http::Settings>),
}

impl Live {
    pub(crate) fn new(spec: &StreamSpec, clock: Clock, file: &TomlFile) -> Result<(Self, Schema)> {
        let mut format = Format::new(&spec.common(), &spec.time, file)?;
        let kind = Kind::new(spec, &mut format, clock, file)?;
        let schema = Schema::new(&spec.common(), &format, file)?;
        format.compute_time(&spec.time, &schema, file)?;
        if let Kind::Follow { path, .. } = &kind {
            format.syntax = format.syntax.or(Syntax::of_file(path).filter(|it| it.name != "json"));
        }
        let format = Arc::new(format);
        if let Kind::Follow { path, .. } = &kind {
            follow::check(path, &format)?;
        }
        Ok((Self { kind, format, width: schema.table.columns.len() }, schema))
    }

    /// Takes hold of the input, and goes on from the last checkpoint that was committed.
    pub fn open(&self, checkpoint: Option<&[u8]>) -> Result<Box<dyn LiveInput>> {
        let intake = |endless| Intake::new(&self.format, self.width, endless);
        Ok(match &self.kind {
            Kind::Stdin => Box::new(stdin::Stdin(intake(true))),
            Kind::Follow { path, from_start } => {
                Box::new(follow::Follow::open(path, *from_start, intake(true), checkpoint)?)
            }
            #[cfg(feature = "mqtt")]
            Kind::Mqtt(settings) => {
                Box::new(mqtt::Mqtt::open(settings, intake(false), checkpoint)?)
            }
            #[cfg(feature = "http")]
            Kind::Http(settings) => Box::new(http::Http::open(settings, intake(false))?),
        })
    }

    pub fn supply(&self) -> Supply {
        match self.kind {
            Kind::Stdin => Supply::Direct,
            Kind::Follow { .. } => Supply::Kept,
            #[cfg(feature = "mqtt")]
            Kind::Mqtt(_) => Supply::Linked,
            #[cfg(feature = "http")]
            Kind::Http(_) => Supply::Direct,
        }
    }

    /// A node can have only one such stream.
    pub fn is_stdin(&self) -> bool {
        matches!(self.kind, Kind::Stdin)
    }
}

impl Kind {
    #[cfg_attr(not(feature = "mqtt"), expect(unused_variables))]
    fn new(spec: &StreamSpec, format: &mut Format, clock: Clock, file: &TomlFile) -> Result<Self> {
        match (&spec.follow, &spec.mqtt, &spec.http) {
            (Some(path), ..) => Ok(Self::Follow {
                path: file.resolve(path.get_ref()),
                from_start: clock == Clock::Data,
            }),
            #[cfg(feature = "mqtt")]
            (_, Some(mqtt), _) => {
                Ok(Self::Mqtt(mqtt::Settings::new(mqtt.get_ref(), format, file)?.into()))
            }
            #[cfg(feature = "http")]
            (.., Some(http)) => Ok(Self::Http(http::Settings::new(http.get_ref(), file)?.into())),
            (None, None, None) => Ok(Self::Stdin),
            #[cfg(not(all(feature = "mqtt", feature = "http")))]
            (_, mqtt, _) => {
                let feature = if mqtt.is_some() { "mqtt" } else { "http" };
                Err(file
                    .error(
                        &spec.iri,
                        format!("this program was built without the `{feature}` input"),
                    )
                    .help(format!("build it with --features {feature}")))
            }
        }
    }
}
