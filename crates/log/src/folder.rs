//! Folders that only their owner may enter, and that only one process writes.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::path::Path;

/// Keeps other writers out of a folder until it is dropped. It takes a descriptor, so whoever has
/// many logs locks the folder above them.
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Creates the folder if need be. `None` if someone else has locked it.
    pub fn take(folder: &Path) -> io::Result<Option<Self>> {
        create_private(folder)?;
        let file = File::create(folder.join("lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// Creates a folder and those above it, for their owner alone, so that they outlive a power cut.
pub fn create_private(folder: &Path) -> io::Result<()> {
    let missing = create(folder)?;
    sync_names(folder, missing)
}

/// Returns how many folders it made.
pub(crate) fn create(folder: &Path) -> io::Result<usize> {
    let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.is_dir();
    let missing = folder.ancestors().take_while(is_missing).count();
    if missing > 0 {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
    }
    Ok(missing)
}

/// Makes the names in a folder last, and those in so many folders `above` it.
pub(crate) fn sync_names(folder: &Path, above: usize) -> io::Result<()> {
    if cfg!(unix) {
        for path in folder.canonicalize()?.ancestors().take(above + 1) {
            File::open(path)?.sync_all()?;
        }
    }
    Ok(())
}
