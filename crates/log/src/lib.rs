//! A log on disk: a folder of segment files, which hold checked frames of bytes and only grow.
//!
//! An append is one write at the end of the newest file, and room is made by deleting the oldest.
//! An embedded database would rewrite several pages for each commit, which wears out an SD card,
//! and would give nothing that a log needs.
//!
//! The log knows nothing of what its frames mean. Its user says when a segment begins and which
//! segments go, and names each by `KEYS` numbers, such as its first position and its time. So a
//! place in the log is found without reading a file. No descriptor is held between calls.
//!
//! ```
//! use eywa_log::{Entry, Log, LogFormat};
//!
//! # let folder = tempfile::tempdir()?;
//! let mut log = Log::<1>::open(folder.path(), LogFormat { magic: "notes", version: 1 })?;
//! log.begin([100], ["one"])?;
//! log.append(["two", "three"])?;
//! log.sync()?;
//!
//! let segment = log.segments().last_where(|segment| segment.keys[0] <= 101).unwrap();
//! let mut reader = log.segments().read(segment.start());
//! assert_eq!(reader.read()?, Some(Entry::Frame(b"one")));
//! # std::io::Result::Ok(())
//! ```

mod folder;
mod frame;
mod reader;
mod segments;
mod writer;

pub use folder::{Lock, create_private};
pub use frame::frame_bytes;
pub use reader::{Entry, LogReader};
pub use segments::{LogFormat, Offset, Segment, Segments};
pub use writer::{Log, is_disk_full};
