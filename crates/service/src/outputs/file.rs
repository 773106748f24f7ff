//! Appends to a file: CSV or TriG if its name ends so, and else a line for each message.
//!
//! The file is opened for each write, so it can be moved away at any time.

use super::composer::Composer;
use super::{DeliveryFailure, Opened, OutputLink, OutputMessage, SendFuture, Setup, on_thread};
use crate::store::NumberedReport;
use eywa_format::{Format, Heading, Printer};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

struct Appender {
    name: String,
    path: PathBuf,
    style: Style,
}

enum Style {
    Lines(Box<Composer>),
    /// A format that begins with a header, which each message has as its route.
    Printed {
        format: Format,
        heading: Heading,
        may_correct: bool,
    },
}

pub(super) fn open(setup: &Setup<'_>) -> Opened {
    let name = setup.url.split_once(':').map_or("", |(_, name)| name);
    let name = name.strip_prefix("//").unwrap_or(name);
    if super::template::OutputTemplate::has_tags(name) {
        return Err("a file's name cannot be a template".to_owned());
    }
    let path =
        setup.trust.locate(&percent_encoding::percent_decode_str(name).decode_utf8_lossy())?;
    let format = match path.extension().and_then(|extension| extension.to_str()) {
        _ if setup.destination.settings().next().is_some() => None,
        Some("csv") => Some(Format::Csv { changes: setup.registration.reports_changes() }),
        Some("trig") if !setup.heading.triples => return Err("TriG needs a CONSTRUCT query".into()),
        Some("trig") => Some(Format::Trig),
        _ => None,
    };
    let (heading, may_correct) = (setup.heading.clone(), setup.registration.may_correct());
    let style = match format {
        Some(format) => Style::Printed { format, heading, may_correct },
        None => Style::Lines(Box::new(Composer::new(setup, None, None)?)),
    };
    Ok(Box::new(Appender { name: format!("file:{name}"), path, style }))
}

impl OutputLink for Appender {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn takes_history(&self) -> bool {
        true
    }

    fn messages(&mut self, numbered: &NumberedReport) -> Vec<OutputMessage> {
        let (format, heading, may_correct) = match &self.style {
            Style::Lines(composer) => return composer.messages(numbered),
            Style::Printed { format, heading, may_correct } => (*format, heading, *may_correct),
        };
        let heading = Heading { columns: numbered.columns.to_vec(), ..heading.clone() };
        let (mut printer, number) =
            (Printer::new(format, vec![heading], Vec::new()), numbered.tally.reports);
        if may_correct {
            printer.expect_corrections();
        }
        let printed =
            printer.numbered(0, Some(number), &numbered.report).and_then(|()| printer.finish());
        let text = String::from_utf8(printed.unwrap_or_default()).unwrap_or_default();
        let parts = text.split_once(if format == Format::Trig { "\n\n" } else { "\n" });
        let message = |(header, body): (&str, &str)| OutputMessage {
            number,
            route: Some(format!("{header}\n")),
            body: body.strip_suffix('\n').unwrap_or(body).to_owned(),
            ..OutputMessage::default()
        };
        Vec::from_iter(parts.filter(|(_, body)| !body.is_empty()).map(message))
    }

    fn send<'a>(&'a mut self, messages: &'a [OutputMessage]) -> SendFuture<'a> {
        let header = messages.first().and_then(|first| first.route.clone());
        let alike = messages.iter().take_while(|message| message.route == header);
        let (count, text) =
            (alike.clone().count(), alike.flat_map(|own| [&*own.body, "\n"]).collect::<String>());
        let path = self.path.clone();
        Box::pin(on_thread(move || {
            append(&path, &header.unwrap_or_default(), &text)
                .map(|()| count)
                .map_err(DeliveryFailure::retry)
        }))
    }
}

fn append(path: &Path, header: &str, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut file = File::options().create(true).read(true).append(true).open(path)?;
    let (length, mut lead) = (file.metadata()?.len(), header);
    if length > 0 {
        let mut found = Vec::new();
        (&file).take(header.len() as u64).read_to_end(&mut found)?;
        if found != header.as_bytes() {
            return Err(io::Error::other("the file has another header, so move it away"));
        }
        // A crash may have left half a line, which must not spoil the next.
        let mut last = [0];
        file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last))?;
        lead = if last == *b"\n" { "" } else { "\n" };
    }
    let written = file.write_all([lead, text].concat().as_bytes()).and_then(|()| file.sync_data());
    written.inspect_err(|_| drop(file.set_len(length)))
}
