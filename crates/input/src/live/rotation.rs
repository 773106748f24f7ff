//! Finds the files that a followed one was rotated into while its source was down.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Rotated {
    /// The newest first. They are named as `log.2` and `log-20240321` are after `log`.
    pub sure: Vec<PathBuf>,
    /// These might be another stream's, or read already, or are compressed.
    pub doubtful: Vec<PathBuf>,
}

/// The files that are named like the `marked` one but for their digits, and were written after it.
pub(super) fn rotated_since(marked: &Path, followed: &Path) -> Rotated {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let pattern = |path: &Path| name(path).trim_end_matches(".gz").replace(char::is_numeric, "");
    let is_between = |path: &PathBuf| {
        marked != followed
            && ![marked.file_name(), followed.file_name()].contains(&path.file_name())
            && pattern(path) == pattern(marked)
            && modified(path) >= modified(marked)
    };
    let is_sure = |path: &PathBuf| {
        let has_suffix =
            |suffix: &str| suffix.starts_with(['.', '-', '_']) && !suffix.ends_with(".gz");
        name(path).strip_prefix(&name(followed)).is_some_and(has_suffix)
            && modified(path) > modified(marked)
    };
    let siblings = fs::read_dir(followed.with_file_name(".")).into_iter().flatten().flatten();
    let (mut sure, doubtful): (Vec<_>, _) =
        siblings.map(|entry| entry.path()).filter(is_between).partition(is_sure);
    sure.sort_by_cached_key(|path| Reverse(modified(path)));
    Rotated { sure, doubtful }
}

/// Whether a name is one that rotation gives, with a number or a date, as `log.1` is after `log`.
/// Editors and rsync call the old file `log~` or `log.bak` when they put a copy in its place.
pub(super) fn is_rotation_of(path: &Path, followed: &Path) -> bool {
    let digits = |path: &Path| name(path).matches(char::is_numeric).count();
    digits(path) > digits(followed) && !name(path).ends_with('~')
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_that_extend_the_followed_name_are_sure() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let names = ["a1.10", "a1.9", "a1.8", "a1.7", "a12.1", "a1", "other.1"];
        for (age, name) in (0..).zip(names) {
            let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(age);
            fs::File::create(path(name)).unwrap().set_modified(time).unwrap();
        }
        let (sure, doubtful) = (vec![path("a1.7"), path("a1.8")], vec![path("a12.1")]);
        assert_eq!(rotated_since(&path("a1.9"), &path("a1")), Rotated { sure, doubtful });
        assert_eq!(rotated_since(&path("a1"), &path("a1")), Rotated::default());
    }
}
