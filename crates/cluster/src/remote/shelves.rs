//! The rows that a worker keeps on disk for its clients' journals.
//!
//! Each request has a *shelf*: a journal of its own, which nothing is added to once the request has
//! ended. So a crash can take batches from its end, but their numbers never come to mean others.

use eywa_journal::{Fetched, Journal, JournalNeeds, Passed};
use eywa_log::Lock;
use eywa_model::{Batch, Diagnostic, JournalName, Result, Time, WithheldId};
use foldhash::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

/// A shelf may be newer than a list of its client's needs that lacks it, by up to this much.
const GRACE: Duration = Duration::from_secs(8);
/// A shelf that is not for a stored journal goes when its client has been silent for this long.
const LEASE: Duration = Duration::from_secs(600);

/// The way to the thread that has the shelves, on which no link waits for the disk.
#[derive(Clone)]
pub(crate) struct ShelfThread(mpsc::Sender<Chore>);

type Chore = Box<dyn FnOnce(&mut Shelves) + Send>;

pub(crate) struct Shelves {
    folder: PathBuf,
    /// By their requests.
    all: HashMap<u64, Shelf>,
}

struct Shelf {
    name: JournalName,
    journal: Journal,
    passed: Passed,
    /// Alive until its request ends.
    request: Weak<()>,
    /// A write has failed, so it takes no more batches.
    is_full: bool,
    /// When its client last said that it needs it.
    needed: Instant,
}

impl ShelfThread {
    /// Makes the folder if need be, and locks it against other workers.
    pub fn start(folder: &Path) -> Result<Self> {
        let open = || {
            let lock = Lock::take(folder)?.ok_or(io::Error::other("another worker uses it"))?;
            Ok((lock, Shelves::open(folder)?))
        };
        let (lock, mut shelves) = open().map_err(|error: io::Error| {
            Diagnostic::new(format!("cannot keep rows in {}: {error}", folder.display()))
                .help("each worker needs a folder of its own that it can write: see --store")
        })?;
        let (sender, chores) = mpsc::channel::<Chore>();
        let work = move || {
            chores.into_iter().for_each(|chore| chore(&mut shelves));
            drop(lock);
        };
        (std::thread::Builder::new().name("eywa-shelves".into()).spawn(work))
            .map_err(|error| Diagnostic::new(format!("cannot start a thread: {error}")))?;
        Ok(Self(sender))
    }

    /// Chores are done in turn.
    pub fn run(&self, chore: impl FnOnce(&mut Shelves) + Send + 'static) {
        // The thread ends only after the last sender.
        drop(self.0.send(Box::new(chore)));
    }

    /// Waits for [`Shelves::read`].
    pub fn read(&self, id: WithheldId) -> Fetched {
        let (sender, fetched) = mpsc::channel();
        self.run(move |shelves| drop(sender.send(shelves.read(id))));
        fetched.recv().unwrap_or_default()
    }
}

impl Shelves {
    fn open(folder: &Path) -> io::Result<Self> {
        let mut shelves = Self { folder: folder.to_owned(), all: HashMap::default() };
        for entry in folder.read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            let request = name.to_str().and_then(|name| name.rsplit_once('-')?.1.parse().ok());
            let Some(request) = request else { continue };
            match Journal::open(entry.path()) {
                Ok(Some(own)) => {
                    let shelf = Shelf::new(own.preamble, own.journal, own.passed, Weak::new());
                    shelves.all.insert(request, shelf);
                }
                Ok(None) => drop(std::fs::remove_dir_all(entry.path())),
                Err(error) => cannot_read(&entry.path(), &error),
            }
        }
        Ok(shelves)
    }

    /// Begins the shelf of a request, which lasts as long as `is_open`.
    pub fn begin(&mut self, request: u64, name: JournalName, is_open: &Arc<()>) {
        let passed = Passed { batches: 0, latest: Time::START, clock: Time::START };
        match Journal::new(self.folder.join(format!("{}-{request}", name.owner))) {
            Ok(journal) => {
                self.all
                    .insert(request, Shelf::new(name, journal, passed, Arc::downgrade(is_open)));
            }
            Err(error) => self.warn(&error),
        }
    }

    /// Writes a request's next batch, and gives its id if that worked.
    pub fn keep(&mut self, request: u64, batch: &Batch) -> Option<WithheldId> {
        let shelf = self.all.get_mut(&request).filter(|shelf| !shelf.is_full)?;
        let id = WithheldId { request, batch: shelf.passed.batches };
        shelf.journal.add(shelf.passed, batch);
        shelf.passed.add(batch);
        let written = shelf.journal.write(&shelf.name);
        shelf.is_full = written.is_err();
        written.inspect_err(|error| self.warn(error)).ok().map(|()| id)
    }

    /// Makes a request's batches so far outlive a power cut, if its client's journal does.
    pub fn sync(&mut self, request: u64) {
        let shelf = self.all.get_mut(&request).filter(|shelf| shelf.name.is_stored);
        if let Some(shelf) = shelf
            && let Err(error) = shelf.journal.sync()
            && !std::mem::replace(&mut shelf.is_full, true)
        {
            self.warn(&error);
        }
    }

    /// A batch and some that follow it, or none if it is gone.
    pub fn read(&mut self, WithheldId { request, batch: first }: WithheldId) -> Fetched {
        let loaded = self.all.get_mut(&request).and_then(|Shelf { journal, .. }| {
            journal.load(first).inspect_err(|error| cannot_read(journal.folder(), error)).ok()
        });
        let wanted =
            loaded.iter().flat_map(|all| all.iter()).filter(|(number, _)| *number >= first);
        let entry = |(batch, own): &(u64, Arc<Batch>)| {
            (WithheldId { request, batch: *batch }, own.outputs.clone())
        };
        Fetched(wanted.map(entry).collect())
    }

    /// Deletes what a client no longer needs.
    pub fn retain(&mut self, needs: &JournalNeeds) {
        self.delete_unless(|shelf| {
            if shelf.name.owner != needs.owner {
                return true;
            }
            let Some(retention) = needs.subscriptions.get(&shelf.name.subscription) else {
                return shelf.needed.elapsed() < GRACE;
            };
            shelf.needed = Instant::now();
            // What cannot be deleted now is tried again.
            shelf.journal.trim(*retention).ok();
            shelf.passed.latest >= retention.needed.min(retention.for_corrections)
        });
    }

    /// Deletes the shelves of the clients that have ended.
    pub fn expire(&mut self) {
        self.delete_unless(|shelf| shelf.name.is_stored || shelf.needed.elapsed() < LEASE);
    }

    /// The shelf of a request that is open stays in any case.
    fn delete_unless(&mut self, mut is_needed: impl FnMut(&mut Shelf) -> bool) {
        let unneeded =
            self.all.extract_if(|_, shelf| !is_needed(shelf) && shelf.request.strong_count() == 0);
        // One that is left behind is found again at the next start.
        unneeded.for_each(|(_, shelf)| drop(std::fs::remove_dir_all(shelf.journal.folder())));
    }

    fn warn(&self, error: &io::Error) {
        let folder = self.folder.display();
        tracing::warn!("cannot keep rows in {folder}, so they pass through the client: {error}");
    }
}

fn cannot_read(shelf: &Path, error: &io::Error) {
    tracing::warn!("cannot read the rows in {}: {error}", shelf.display());
}

impl Shelf {
    fn new(name: JournalName, journal: Journal, passed: Passed, request: Weak<()>) -> Self {
        Self { name, journal, passed, request, is_full: false, needed: Instant::now() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use eywa_journal::Retention;
    use eywa_model::{TimedRows, Value};

    const NAME: JournalName = JournalName { owner: 7, subscription: 1, is_stored: true };

    /// Shelves with one request, whose batch `n` has a row of 50 kB at the time `n`.
    fn ten_batches(folder: &Path, is_open: &Arc<()>) -> Shelves {
        let mut shelves = Shelves::open(folder).unwrap();
        shelves.begin(5, NAME, is_open);
        for n in 0..10 {
            let mut rows = TimedRows::new(1);
            rows.push(Time(n), Time(n), [Value::string(&"x".repeat(50_000))]);
            shelves.keep(5, &Batch { outputs: vec![(0, rows)], ..Batch::default() }).unwrap();
        }
        shelves
    }

    fn kept(shelves: &mut Shelves) -> Vec<u64> {
        let ids = (0..12).map(|batch| WithheldId { request: 5, batch });
        ids.filter(|id| shelves.read(*id).0.contains_key(id)).map(|id| id.batch).collect()
    }

    fn needs(owner: u64, from: Option<i64>) -> JournalNeeds {
        let retention = |at| Retention { needed: Time(at), bytes: 0, for_corrections: Time(at) };
        JournalNeeds {
            owner,
            subscriptions: from.map(|at| (1, retention(at))).into_iter().collect(),
        }
    }

    #[test]
    fn rows_outlast_a_restart_and_go_when_their_client_is_past_them() {
        let folder = tempfile::tempdir().unwrap();
        ten_batches(folder.path(), &Arc::default());
        let mut shelves = Shelves::open(folder.path()).unwrap();
        shelves.retain(&needs(8, Some(100)));
        assert_eq!(kept(&mut shelves), Vec::from_iter(0..10));
        shelves.retain(&needs(7, Some(7)));
        assert_eq!(kept(&mut shelves), [6, 7, 8, 9]);
        shelves.retain(&needs(7, Some(10)));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_shelf_that_is_not_listed_goes_only_once_it_is_closed_and_no_longer_new() {
        let (folder, is_open) = (tempfile::tempdir().unwrap(), Arc::default());
        let mut shelves = ten_batches(folder.path(), &is_open);
        let mut stays_at = |age: Duration| {
            shelves.all.values_mut().for_each(|shelf| shelf.needed = Instant::now() - age);
            shelves.retain(&needs(7, None));
            !shelves.all.is_empty()
        };
        assert!(stays_at(GRACE));
        drop(is_open);
        assert!(stays_at(Duration::ZERO) && !stays_at(GRACE));
    }
}
