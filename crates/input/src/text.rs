//! Files as UTF-8 text, whatever their compression and encoding.

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use eywa_model::{Diagnostic, Place, Result, nearest};
use flate2::read::MultiGzDecoder;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The most that [`read_text`] reads.
const MAX_TEXT: u64 = 16 << 20;

pub(crate) type Text = Box<dyn Read + Send>;

/// The whole of a small text file: UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let mut text = open(path, None)?.take(MAX_TEXT + 1);
    text.read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))?;
    if bytes.len() as u64 > MAX_TEXT {
        let limit = MAX_TEXT >> 20;
        return Err(Diagnostic::new(format!("{} is larger than {limit} MiB", path.display())));
    }
    String::from_utf8(bytes).map_err(|error| {
        let (text, offset) = (String::from_utf8_lossy(error.as_bytes()), error.utf8_error());
        Diagnostic::new(format!("{} is not UTF-8 text", path.display()))
            .at(Place::of_offset(path.display(), &text, offset.valid_up_to()))
            .help("save the file as UTF-8")
    })
}

pub(crate) fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Text> {
    open_shared(path, encoding).map(|(text, _)| text)
}

/// Also gives the file, whose offset tells how far the text has been read.
pub(crate) fn open_shared(
    path: &Path,
    encoding: Option<&'static Encoding>,
) -> Result<(Text, Arc<File>)> {
    let file = Arc::new(File::open(path).map_err(|error| unreadable(path, &error))?);
    let bytes = Arc::clone(&file);
    let text = if is_gzip(path) {
        decode(MultiGzDecoder::new(bytes), encoding)
    } else {
        decode(bytes, encoding)
    };
    Ok((text, file))
}

/// Without an encoding or a byte-order mark the bytes pass unchanged, so that the reader of a
/// cell can say where they are not UTF-8.
pub(crate) fn decode(
    bytes: impl Read + Send + 'static,
    encoding: Option<&'static Encoding>,
) -> Text {
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(encoding).utf8_passthru(true).bom_override(true).strip_bom(true);
    Box::new(builder.build(bytes))
}

pub(crate) fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// In lower case, and of the file inside if it is compressed.
pub(crate) fn extension(path: &Path) -> String {
    let inner = if is_gzip(path) { path.with_extension("") } else { path.to_owned() };
    inner.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Changes when the file does.
pub(crate) fn fingerprint(path: &Path, settings: &str) -> Result<u64> {
    let metadata = fs::metadata(path).map_err(|error| unreadable(path, &error))?;
    let modified = metadata.modified().ok().and_then(|time| jiff::Timestamp::try_from(time).ok());
    let identity = format!("{} {}", metadata.len(), modified.unwrap_or_default());
    Ok(eywa_model::origin(&[&identity, settings]))
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    if let Some(cause) = error.get_ref().and_then(|cause| cause.downcast_ref::<Diagnostic>()) {
        return cause.clone();
    }
    if error.kind() != io::ErrorKind::NotFound {
        return Diagnostic::new(format!("cannot read {}: {error}", path.display()));
    }
    let help = match nearest_file(path) {
        Some(other) => format!("did you mean {}?", other.display()),
        None => "check the path; one in a node file is relative to the node file".into(),
    };
    Diagnostic::new(format!("the file {} does not exist", path.display())).help(help)
}

fn nearest_file(path: &Path) -> Option<PathBuf> {
    let entries = fs::read_dir(path.with_file_name(".")).ok()?.take(1000).flatten();
    let alike = entries.filter(|entry| extension(&entry.path()) == extension(path));
    let names: Vec<_> = alike.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let name = nearest(path.file_name()?.to_str()?, names.iter().map(String::as_str), 1).pop()?;
    Some(path.with_file_name(name))
}

/// The start of some input, safe to show on a terminal.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const LENGTH: usize = 60;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(4 * LENGTH + 4)]);
    let mut shown = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == LENGTH => return shown + "…",
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
