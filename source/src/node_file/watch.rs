//! Takes a node file anew when it has been edited, or when the process is told to.

use super::{Declared, Loaded};
use crate::mailbox::spawn;
use eywa_input::read_text;
use eywa_model::{Diagnostic, Result};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// How often the file is read. A text counts once it has been seen twice, so that one which is
/// half written does not.
const POLL: Duration = Duration::from_millis(500);

pub(crate) fn watch(loaded: &Arc<Mutex<Loaded>>) -> Result<()> {
    let (asks, asked) = eywa_clock::channel();
    eywa_link::on_hangup(move || asks.send(()).unwrap_or_default())
        .map_err(|error| Diagnostic::new(error.message))?;
    let (path, mut tried) = {
        let declared = &loaded.lock().declared;
        (declared.file.path().to_owned(), Some(declared.text.clone()))
    };
    let (weak, mut seen) = (Arc::downgrade(loaded), None);
    spawn("eywa-file", move || {
        while weak.strong_count() > 0 {
            let is_asked = asked.recv_until(Some(eywa_clock::instant() + POLL)).is_ok();
            let before = std::mem::replace(&mut seen, read_text(&path).ok());
            if is_asked || (seen == before && seen != tried) {
                tried.clone_from(&seen);
                match Weak::upgrade(&weak).map(|loaded| reload(&loaded)) {
                    Some(Ok(())) => tracing::info!("the node has taken {} anew", path.display()),
                    Some(Err(error)) => tracing::error!("the node goes on as it was: {error}"),
                    None => {}
                }
            }
        }
    })
}

pub(crate) fn reload(loaded: &Mutex<Loaded>) -> Result<()> {
    let mut loaded = loaded.lock();
    let path = loaded.declared.file.path().to_owned();
    loaded.change_to(Declared::parse(&read_text(&path)?, &path)?)
}
