//! A client's way to the rows that workers keep for it.
//!
//! It has links of its own, so that rows on their way hold up no crew, and so that it can ask a
//! worker that the client had before its restart.

use super::wire::{Assembler, FromWorker, LIMITS, ToWorker, send};
use super::{diagnostic, place_of};
use eywa_journal::{Fetched, JournalNeeds, Keepers};
use eywa_link::{Hub, HubEvent, LinkId, LinkThread, Secret, ticks};
use eywa_model::{Iri, Result, Withheld, WithheldId};
use foldhash::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

/// How often the workers are told what the client needs.
const TELLING: Duration = Duration::from_secs(5);
/// How long to wait for a worker that the client no longer names.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often one who waits for rows looks whether it is aborted.
const LOOKING: Duration = Duration::from_millis(100);

/// Give it to `Session::with_keepers`, so that the workers of a [`Cluster`](crate::Cluster) can read
/// live streams straight from their sources.
pub struct RemoteKeepers {
    workers: Arc<[String]>,
    key: Option<PathBuf>,
    /// Started when it is first needed.
    thread: OnceLock<Option<(LinkThread, mpsc::UnboundedSender<Errand>)>>,
}

enum Errand {
    Fetch(Iri, WithheldId, Sender<Fetched>),
    Retain(JournalNeeds),
}

struct KeeperLoop {
    hub: Hub,
    assembler: Assembler,
    /// The client's present workers, which are waited for however long it takes.
    workers: Arc<[String]>,
    /// Each with its worker, and since when it has been down.
    links: HashMap<LinkId, (String, Option<Instant>)>,
    /// The fetches that have no answer yet.
    asked: Vec<(LinkId, WithheldId, Sender<Fetched>)>,
}

impl RemoteKeepers {
    /// The arguments are those of [`Cluster::connect`](crate::Cluster::connect), but there may be no worker.
    pub fn new(workers: &[String], key: Option<&Path>) -> Self {
        Self { workers: workers.into(), key: key.map(Path::to_owned), thread: OnceLock::new() }
    }

    fn send(&self, errand: Errand) {
        let failed = |why: &_| tracing::warn!("cannot reach the rows that workers keep: {why}");
        if let Some((_, errands)) =
            self.thread.get_or_init(|| self.start().inspect_err(failed).ok())
        {
            drop(errands.send(errand));
        }
    }

    fn start(&self) -> Result<(LinkThread, mpsc::UnboundedSender<Errand>)> {
        let secret = self.key.as_deref().map(Secret::read).transpose().map_err(diagnostic)?;
        let ((errands, received), workers) = (mpsc::unbounded_channel(), self.workers.clone());
        let started = LinkThread::start("eywa-keepers", async move || {
            let (hub, (assembler, links, asked)) = (Hub::new(secret), Default::default());
            Ok((errands, KeeperLoop { hub, assembler, workers, links, asked }.run(received)))
        });
        started.map_err(diagnostic)
    }
}

impl Keepers for RemoteKeepers {
    fn fetch(&self, batch: &Withheld, is_aborted: &AtomicBool) -> Fetched {
        let (sender, fetched) = std::sync::mpsc::channel();
        self.send(Errand::Fetch(batch.worker.clone(), batch.id, sender));
        loop {
            match fetched.recv_timeout(LOOKING) {
                Err(RecvTimeoutError::Timeout) if !is_aborted.load(Relaxed) => {}
                outcome => return outcome.unwrap_or_default(),
            }
        }
    }

    fn retain(&self, needs: &dyn Fn() -> JournalNeeds) {
        if !self.workers.is_empty() {
            self.send(Errand::Retain(needs()));
        }
    }
}

impl KeeperLoop {
    async fn run(mut self, mut errands: mpsc::UnboundedReceiver<Errand>) {
        let links = self.workers.clone();
        let links: Vec<_> = links.iter().filter_map(|worker| self.link_to(worker)).collect();
        let (mut ticks, mut needs) = (ticks(TELLING), None);
        loop {
            tokio::select! {
                Some(errand) = errands.recv() => match errand {
                    Errand::Fetch(worker, id, answer) => self.ask(&worker, id, answer),
                    Errand::Retain(new) => needs = Some(ToWorker::Retain(new)),
                },
                _ = ticks.tick() => {
                    self.give_up();
                    if let Some(needs) = &needs {
                        links.iter().for_each(|link| send(&self.hub, *link, needs));
                    }
                }
                (link, event) = self.hub.next() => self.handle(link, event),
            }
        }
    }

    fn link_to(&mut self, worker: &str) -> Option<LinkId> {
        let worker = place_of(&self.workers, worker).map_or(worker, |at| &self.workers[at]);
        let known = self.links.iter().find(|(_, own)| own.0 == worker).map(|(link, _)| *link);
        let link = known.or_else(|| self.hub.keep(&worker.parse().ok()?, LIMITS).ok())?;
        self.links.entry(link).or_insert_with(|| (worker.to_owned(), Some(Instant::now())));
        Some(link)
    }

    /// Gives up the earlier workers that do not come back.
    fn give_up(&mut self) {
        let is_gone = |_: &LinkId, (worker, down): &mut (String, Option<Instant>)| {
            !self.workers.contains(worker) && down.is_some_and(|since| since.elapsed() > PATIENCE)
        };
        for (link, (worker, _)) in self.links.extract_if(is_gone) {
            self.hub.close(link);
            if self.asked.extract_if(.., |(own, ..)| *own == link).count() > 0 {
                tracing::warn!("cannot reach the earlier worker at {worker}, which has kept rows");
            }
        }
    }

    fn ask(&mut self, worker: &str, id: WithheldId, answer: Sender<Fetched>) {
        if let Some(link) = self.link_to(worker) {
            send(&self.hub, link, &ToWorker::Fetch(id));
            self.asked.push((link, id, answer));
        }
    }

    fn handle(&mut self, link: LinkId, event: HubEvent) {
        match event {
            HubEvent::Up { .. } => {
                self.links.entry(link).and_modify(|(_, down)| *down = None);
                let own = self.asked.iter().filter(|(own, ..)| *own == link);
                own.for_each(|(_, id, _)| send(&self.hub, link, &ToWorker::Fetch(*id)));
            }
            HubEvent::Frame(frame) => match self.assembler.add(link, &frame) {
                Ok(Some(FromWorker::Fetched(id, rows))) => {
                    let at = self.asked.iter().position(|own| (own.0, own.1) == (link, id));
                    at.map(|at| self.asked.remove(at).2.send(rows));
                }
                Ok(_) => {}
                Err(_) => self.asked.retain(|(own, ..)| *own != link),
            },
            HubEvent::Down(_) => {
                self.assembler.forget(link);
                self.links
                    .entry(link)
                    .and_modify(|(_, down)| _ = down.get_or_insert_with(Instant::now));
            }
            HubEvent::Drained => {}
        }
    }
}
