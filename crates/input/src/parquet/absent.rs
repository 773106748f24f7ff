//! Stands in for the Parquet reader in a build without it.

use crate::table::TableFormat;
use crate::text::Text;
use eywa_model::{Diagnostic, Result, Time, Vector};
use std::ops::Range;
use std::path::Path;

pub(crate) enum Batches {}

fn absent() -> Diagnostic {
    Diagnostic::new("this program was built without the `parquet` format")
        .help("build it with --features parquet")
}

pub(crate) fn names(_: &Path) -> Result<Vec<String>> {
    Err(absent())
}

pub(crate) fn as_text(_: &Path, _: &TableFormat) -> Result<Text> {
    Err(absent())
}

impl Batches {
    pub fn open(_: &Path, _: &TableFormat, _: &[bool]) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn advance(&mut self) -> Result<usize> {
        match *self {}
    }

    pub fn times(&self) -> &[Time] {
        match *self {}
    }

    pub fn read(&mut self, _: Range<usize>) {}

    pub fn rows(&self) -> usize {
        match *self {}
    }

    pub fn take(&mut self) -> Vec<Vector> {
        match *self {}
    }

    pub fn extent(&self) -> (u64, u64) {
        match *self {}
    }
}
