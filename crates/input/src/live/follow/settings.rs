//! The checked `follow` key of a stream.

use super::Follow;
use crate::live::intake::LiveIntake;
use crate::live::{DeclaredClock, LiveInput, LiveKind, Supply};
use crate::spec::{StreamSpec, value};
use crate::table::{Syntax, TableFile, TableFormat};
use crate::{TomlFile, text};
use eywa_model::{Diagnostic, Result};
use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

/// This much of a file's start tells whether it has rows.
const HEAD: u64 = 1024;

#[derive(Debug)]
struct FollowSettings {
    path: PathBuf,
    from_start: bool,
}

pub(in crate::live) fn kind(
    spec: &StreamSpec,
    format: &mut TableFormat,
    file: &TomlFile,
) -> Result<Option<Arc<dyn LiveKind>>> {
    let Some(path) = spec.follow.as_ref().map(|path| file.resolve(path.get_ref())) else {
        return Ok(None);
    };
    // A file that is named as JSON may still begin with a torn line.
    format.syntax = format.syntax.or(Syntax::of_file(&path).filter(|it| it.name != "json"));
    Ok(Some(Arc::new(FollowSettings {
        path,
        from_start: value(&spec.clock) == Some(DeclaredClock::Data),
    })))
}

impl LiveKind for FollowSettings {
    fn open(&self, intake: LiveIntake, checkpoint: Option<&[u8]>) -> Result<Box<dyn LiveInput>> {
        Ok(Box::new(Follow::open(&self.path, self.from_start, intake, checkpoint)?))
    }

    fn supply(&self) -> Supply {
        Supply::Kept
    }

    fn is_endless(&self) -> bool {
        true
    }

    /// Checks the columns of a file that has rows already.
    fn check(&self, format: &Arc<TableFormat>) -> Result<()> {
        let path = &self.path;
        if crate::rdf::is_rdf(path)
            || text::is_gzip(path)
            || fs::metadata(path).is_ok_and(|file| !file.is_file())
        {
            return Err(Diagnostic::new(format!("{} cannot be followed", path.display()))
                .help("follow a plain CSV or JSON Lines file"));
        }
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(HEAD).read_to_end(&mut start));
        let has_lines = read.is_ok() && start.trim_ascii().contains(&b'\n');
        let is_torn_json = !start.starts_with(b"{") && start.windows(2).any(|pair| pair == b"\n{");
        // In a file that grows, a damaged record is only rejected.
        let is_unpacked = format.rows.is_some() || format.syntax.is_some_and(|it| it.name != "csv");
        let is_due = has_lines && !is_torn_json && !is_unpacked;
        if is_due { TableFile::check(path, format) } else { Ok(()) }
    }
}
