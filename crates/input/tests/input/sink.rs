//! Runs a live input on a thread, and shows what it commits.

use crate::support::line;
use eywa_input::{Contact, Envelope, Live, RowSink};
use eywa_model::{Diagnostic, Result, Time, Value};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "outside-tests"), allow(dead_code))]
pub struct Log {
    pub rows: Vec<String>,
    pub rejected: Vec<(String, Diagnostic)>,
    pub checkpoint: Option<Vec<u8>>,
    pub commits: usize,
    /// How many rows there were at the last durable commit.
    pub durable: usize,
    /// The next commit of rows fails, after storing them or not, as if the process died there.
    pub crash: Option<bool>,
    pub has_ended: bool,
    /// The news of the link, but for `Heard`, which is counted.
    pub contacts: Vec<Contact>,
    pub heard: usize,
    pub is_temporary: bool,
    /// While this is set, a commit of rows blocks, as it does when a reader pauses.
    pub is_paused: bool,
    pub ping: Option<Ping>,
    pub closed: bool,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "outside-tests"), allow(dead_code))]
pub struct Ping(pub Arc<dyn Fn() + Send + Sync>);

impl std::fmt::Debug for Ping {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Ping")
    }
}

type Shared = Arc<(Mutex<Log>, Condvar)>;

struct Sink(Shared, Vec<String>);

impl RowSink for Sink {
    fn push(&mut self, time: Option<Time>, row: &mut [Value], _: Envelope<'_>) -> Result<()> {
        self.1.push(time.map(|time| format!("{time}|")).unwrap_or_default() + &line(row));
        Ok(())
    }

    fn commit(&mut self, checkpoint: Option<&[u8]>, durable: bool) -> Result<()> {
        let blocks = |log: &mut Log| log.is_paused && !self.1.is_empty();
        let mut log = self.0.1.wait_while(self.0.0.lock().unwrap(), blocks).unwrap();
        let crash = log.crash.filter(|_| !self.1.is_empty());
        if crash != Some(false) {
            log.rows.append(&mut self.1);
            log.checkpoint = checkpoint.map(Vec::from).or(log.checkpoint.take());
            log.durable = if durable { log.rows.len() } else { log.durable };
            log.commits += 1;
        }
        self.0.1.notify_all();
        crash.map_or(Ok(()), |_| Err(Diagnostic::new("crashed")))
    }

    fn reject(&mut self, raw: &[u8], why: Diagnostic, _: Envelope<'_>) {
        self.0.0.lock().unwrap().rejected.push((String::from_utf8_lossy(raw).into(), why));
    }

    fn contact(&mut self, news: Contact) {
        let mut log = self.0.0.lock().unwrap();
        if news == Contact::Heard {
            assert!(self.1.is_empty(), "rows before `Heard` are not committed");
            log.heard += 1;
        } else {
            log.contacts.push(news);
        }
        self.0.1.notify_all();
    }

    fn ping_with(&mut self, ping: Box<dyn Fn() + Send + Sync>) {
        self.0.0.lock().unwrap().ping = Some(Ping(ping.into()));
    }

    fn is_temporary(&self) -> bool {
        self.0.0.lock().unwrap().is_temporary
    }

    fn is_closed(&self) -> bool {
        self.0.0.lock().unwrap().closed
    }
}

pub struct Running(Shared, JoinHandle<Result<()>>);

impl Running {
    /// Goes on from an earlier run's log.
    pub fn start(live: &Live, earlier: Log) -> Self {
        let input = live.open(earlier.checkpoint.as_deref()).unwrap();
        let Log { rows, checkpoint, is_temporary, .. } = earlier;
        let log = Log { rows, checkpoint, is_temporary, ..Log::default() };
        let shared = Shared::new((Mutex::new(log), Condvar::new()));
        let mut sink = Sink(shared.clone(), Vec::new());
        let run = move || {
            let result = input.run(&mut sink);
            sink.0.0.lock().unwrap().has_ended = true;
            sink.0.1.notify_all();
            result
        };
        Self(shared, std::thread::spawn(run))
    }

    #[track_caller]
    pub fn wait(&self, done: impl Fn(&Log) -> bool) -> Log {
        let (log, patience) = (self.0.0.lock().unwrap(), Duration::from_secs(60));
        let (log, _) =
            self.0.1.wait_timeout_while(log, patience, |log| !done(log) && !log.has_ended).unwrap();
        assert!(done(&log), "{log:?}");
        log.clone()
    }

    #[track_caller]
    pub fn rows(&self, count: usize) -> Vec<String> {
        self.wait(|log| log.rows.len() >= count).rows
    }

    pub fn edit(&self, change: impl FnOnce(&mut Log)) {
        change(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
    }

    pub fn stop(self) -> (Log, Result<()>) {
        self.edit(|log| log.closed = true);
        let result = self.1.join().unwrap();
        (self.0.0.lock().unwrap().clone(), result)
    }
}
