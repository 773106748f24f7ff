//! Messages that are no rows. They are logged, and the latest are kept beside the spool.

use crate::figures::{Counters, RejectedMessage};
use eywa_link::Throttle;
use eywa_model::{Diagnostic, Iri, Time, Value};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const FILE: &str = "rejected.jsonl";
const OLDER_FILE: &str = "rejected.1.jsonl";
const FILE_BYTES: u64 = 1 << 20;
const MESSAGE_BYTES: usize = 4 << 10;
/// So many messages are also kept in memory, for the service's API.
const IN_MEMORY: usize = 10;

pub(super) struct Rejects {
    iri: Iri,
    directory: Option<PathBuf>,
    counters: Arc<Counters>,
    warnings: Throttle,
}

impl Rejects {
    pub fn new(iri: &Iri, directory: Option<&Path>, counters: &Arc<Counters>) -> Self {
        let (directory, warnings) = (directory.map(Path::to_owned), Throttle::default());
        Self { iri: iri.clone(), directory, counters: counters.clone(), warnings }
    }

    pub fn keep(&self, raw: &[u8], why: &Diagnostic, topic: Option<&str>) {
        let (iri, count) = (&self.iri, self.counters.rejected.add(1));
        let rejected = RejectedMessage {
            time: Time::now(),
            reason: why.message.clone(),
            message: String::from_utf8_lossy(raw.get(..MESSAGE_BYTES).unwrap_or(raw)).into_owned(),
            topic: topic.map(str::to_owned),
        };
        let kept = match self.directory.as_deref().map(|folder| append(folder, &rejected)) {
            Some(Ok(path)) => format!(", kept in {}", path.display()),
            Some(Err(error)) => format!(", not kept: {error}"),
            None => String::new(),
        };
        self.warnings.warn(format_args!("<{iri}> rejects a message ({count} so far{kept}): {why}"));
        let mut last = self.counters.last_rejected.lock();
        if last.len() == IN_MEMORY {
            last.pop_front();
        }
        last.push_back(rejected);
    }

    /// Keeps a row whose text is gone, as a JSON array of its time and its cells.
    pub fn keep_row(&self, time: Time, cells: &[Value], why: &Diagnostic) {
        let texts = cells.iter().map(Value::text);
        let texts: Vec<_> = [Some(time.to_string().into())].into_iter().chain(texts).collect();
        self.keep(serde_json::json!(texts).to_string().as_bytes(), why, None);
    }
}

fn append(directory: &Path, rejected: &RejectedMessage) -> io::Result<PathBuf> {
    let path = directory.join(FILE);
    if path.metadata().is_ok_and(|metadata| metadata.len() >= FILE_BYTES) {
        fs::rename(&path, directory.join(OLDER_FILE))?;
    }
    let mut line = serde_json::json!({
        "version": 1,
        "time": rejected.time.to_string(),
        "reason": rejected.reason,
        "message": rejected.message,
    });
    if let Some(topic) = rejected.topic.as_deref() {
        line["topic"] = topic.into();
    }
    File::options()
        .create(true)
        .append(true)
        .open(&path)?
        .write_all(format!("{line}\n").as_bytes())?;
    Ok(path)
}
