//! Plays a story: starts its hosts, sends its rows, asks its queries and brings about its faults.

mod host;
mod logging;
mod mqtt;
mod network;
mod scheduler;
mod service;
mod session;
mod watched;

pub use scheduler::message;

use crate::record::{Absence, Record};
use crate::story::{Fault, FaultKind, Input, MAPPING, Row, START, Story, seconds};
use eywa_model::{Duration, Time};
use host::{Direction, Host};
use mqtt::{Link, Queue};
use scheduler::Process;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, time::SystemTime};
use tokio::time::Instant;
use watched::Watched;

pub struct World {
    story: Arc<Story>,
    folder: PathBuf,
    began: Instant,
    /// Draws what the story leaves open: delays, and the order of threads.
    rng: Mutex<fastrand::Rng>,
    hosts: Vec<Host>,
    listeners: network::Listeners,
    queues: Vec<Arc<Watched<Queue>>>,
    record: Mutex<Record>,
}

/// Plays the story in `folder`, which is empty.
pub fn play(story: &Arc<Story>, seed: u64, folder: &Path) -> Record {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let world = Arc::new(World {
            story: story.clone(),
            folder: folder.to_owned(),
            began: Instant::now(),
            rng: Mutex::new(fastrand::Rng::with_seed(!seed)),
            hosts: story.hosts.iter().map(|_| Host::default()).collect(),
            listeners: network::Listeners::default(),
            queues: story.streams.iter().map(|_| Arc::default()).collect(),
            record: Mutex::new(Record::new(story)),
        });
        world.direct().await;
        world.record(|record| std::mem::replace(record, Record::new(story)))
    })
}

impl World {
    /// The true time.
    fn now(&self) -> Time {
        START + Duration::from_std(self.began.elapsed())
    }

    async fn wait_until(&self, time: Time) {
        tokio::time::sleep_until(self.began + (time - START).to_std()).await;
    }

    fn draw<T>(&self, draw: impl FnOnce(&mut fastrand::Rng) -> T) -> T {
        draw(&mut self.rng.lock().unwrap())
    }

    fn record<T>(&self, change: impl FnOnce(&mut Record) -> T) -> T {
        change(&mut self.record.lock().unwrap())
    }

    fn note(&self, event: String) {
        self.record(|record| record.journal.push((self.now(), event)));
    }

    fn fail(&self, failure: String) {
        self.note(failure.clone());
        self.record(|record| record.failures.push(failure));
    }

    async fn direct(self: &Arc<Self>) {
        let story = &self.story;
        fs::write(self.folder.join("mapping.ttl"), MAPPING).unwrap();
        self.write_graph(0);
        for (index, stream) in story.streams.iter().enumerate() {
            fs::write(self.followed_file(&stream.name), Row::HEADER).unwrap();
            tokio::spawn(self.clone().send_rows(index));
        }
        for (index, host) in story.hosts.iter().enumerate() {
            self.hosts[index].clock_error.change(|error| *error = host.skew);
            self.start(index);
        }
        for query in 0..story.queries.len() {
            tokio::spawn(self.clone().ask(query));
        }
        for fault in &story.faults {
            tokio::spawn(self.clone().inflict(fault.clone()));
        }
        self.wait_until(story.end).await;
        self.hosts.iter().for_each(|host| host.order(Direction::ReadLogs));
        self.wait_until(story.end + seconds(1)).await;
        // Clients come last among the hosts. They end first, and so see no source go.
        for host in (0..story.hosts.len()).rev() {
            self.stop(host).await;
        }
        self.listeners.clear();
    }

    fn followed_file(&self, stream: &str) -> PathBuf {
        self.folder.join(format!("{stream}.csv"))
    }

    fn write_graph(&self, version: usize) {
        let mut file = fs::File::create(self.folder.join("floors.ttl")).unwrap();
        file.write_all(self.story.graph_file(version).as_bytes()).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + (self.now() - Time(0)).to_std()).unwrap();
    }

    async fn send_rows(self: Arc<Self>, index: usize) {
        let stream = &self.story.streams[index];
        for (number, row) in stream.rows.iter().enumerate() {
            if row.sent > self.now() {
                self.wait_until(row.sent).await;
            }
            if stream.input == Input::Followed {
                let file = fs::File::options().append(true).open(self.followed_file(&stream.name));
                file.unwrap().write_all(row.line().as_bytes()).unwrap();
            } else if self.queues[index].read(|queue| queue.has_forgotten) {
                self.record(|record| record.streams[index].lost.push(number));
            } else {
                self.queues[index].change(|queue| queue.rows.push_back(number));
            }
        }
    }

    /// Registers a query and drops it. An order to a host that is down is not carried out.
    async fn ask(self: Arc<Self>, index: usize) {
        let query = &self.story.queries[index];
        self.wait_until(query.from).await;
        self.hosts[query.host].order(Direction::Register(index));
        if let Some(until) = query.until.filter(|until| *until < self.story.end) {
            self.wait_until(until).await;
            self.hosts[query.host].order(Direction::Drop(index));
        }
    }

    async fn inflict(self: Arc<Self>, Fault { from, until, kind, .. }: Fault) {
        self.wait_until(from).await;
        self.note(format!("{kind:?} begins"));
        let lasts = self.wait_until(until);
        match kind {
            FaultKind::Crash { host } | FaultKind::CrashInCommit { host } => {
                let died = self.crash(host, kind != FaultKind::Crash { host }).await;
                lasts.await;
                self.note_absence(host, died);
                self.start(host);
            }
            FaultKind::EditColumns { host, stops: false } => {
                self.hosts[host].order(Direction::Reload)
            }
            FaultKind::Stop { host }
            | FaultKind::Relabel { host, .. }
            | FaultKind::EditColumns { host, .. } => {
                self.stop(host).await;
                lasts.await;
                self.note_absence(host, from);
                self.start(host);
            }
            FaultKind::Pause { host } => {
                self.hosts[host].change_life(|life| life.is_paused = true);
                lasts.await;
                self.note_absence(host, from);
                self.hosts[host].change_life(|life| life.is_paused = false);
            }
            FaultKind::CutOff { host } => {
                self.hosts[host].cut_off(true);
                lasts.await;
                self.hosts[host].cut_off(false);
            }
            FaultKind::Reset { host } => self.hosts[host].change_life(|life| life.resets += 1),
            FaultKind::ClockStep { host, by } => {
                self.hosts[host].clock_error.change(|error| error.0 += by.0);
                lasts.await;
                self.hosts[host].clock_error.change(|error| error.0 -= by.0);
            }
            FaultKind::InputDown { stream, forgets } => {
                self.queues[stream].change(|queue| queue.link = Link::Down);
                if forgets {
                    self.forget_session(stream);
                }
                lasts.await;
                self.queues[stream].change(|queue| queue.link = Link::Up);
            }
            FaultKind::InputSilent { stream } => {
                self.queues[stream].change(|queue| queue.link = Link::Silent);
                lasts.await;
                self.queues[stream].change(|queue| queue.link = Link::Up);
            }
            FaultKind::EditGraph { version } => self.write_graph(version),
        }
        self.note(format!("{kind:?} ends"));
    }

    fn note_absence(&self, host: usize, from: Time) {
        let (until, ready) = (self.now(), self.now());
        self.record(|record| record.hosts[host].push(Absence { from, until, ready }));
    }

    fn forget_session(&self, stream: usize) {
        let queued = self.queues[stream].change(|queue| {
            queue.has_forgotten = true;
            std::mem::take(&mut queue.rows)
        });
        self.record(|record| {
            let stream = &mut record.streams[stream];
            stream.lost.extend(queued.iter().filter(|row| !stream.deliveries.contains_key(row)));
            stream.unacknowledged.extend(queued);
        });
    }
}
