//! A host's process: how it starts, what it runs, and how it ends.

use super::scheduler::{Life, Process};
use super::watched::Watched;
use super::{World, mqtt, service::Service, session::Client};
use crate::rows;
use crate::story::{Clock, Input, SMALL_SPOOL, Story};
use eywa_broker::{Broker, BrokerOptions};
use eywa_clock::{Receiver, Sender};
use eywa_input::Supply;
use eywa_model::{Diagnostic, Duration, Result, Sources, Subscription, Time};
use eywa_net::{ClientOptions, Network, SourceOptions};
use eywa_source::{NewStream, Node, Timing};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub const STACK: usize = 16 << 20;
/// The simulated time within which a process that was told to end must have ended.
const ENDING: std::time::Duration = std::time::Duration::from_secs(20);
/// How long a crash waits for a write.
const ARMED: std::time::Duration = std::time::Duration::from_secs(2);

#[derive(Default)]
pub struct Host {
    /// How far its clock is ahead of the true time.
    pub clock_error: Watched<Duration>,
    is_cut_off: Watched<bool>,
    running: Mutex<Option<(Process, Sender<Direction>)>>,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Register(usize),
    Drop(usize),
    ReadLogs,
    /// The node file has been edited.
    Reload,
}

impl Host {
    pub fn order(&self, order: Direction) {
        if let Some((_, orders)) = &*self.running.lock().unwrap() {
            orders.send(order).ok();
        }
    }

    pub fn change_life(&self, change: impl FnOnce(&mut Life)) {
        if let Some((process, _)) = &*self.running.lock().unwrap() {
            process.life.change(change);
        }
    }

    pub fn cut_off(&self, is_cut_off: bool) {
        self.is_cut_off.change(|own| *own = is_cut_off);
        self.change_life(|life| life.is_cut_off = is_cut_off);
    }
}

impl World {
    /// The folder that holds a host's node file, spool and store.
    fn home(&self, host: usize) -> PathBuf {
        self.folder.join(&self.story.hosts[host].name)
    }

    pub(super) fn start(self: &Arc<Self>, host: usize) {
        let process = Process { world: self.clone(), host, life: Arc::default() };
        process.life.change(|life| life.is_cut_off = self.hosts[host].is_cut_off.read(|is| *is));
        let (sender, orders) = eywa_clock::channel();
        *self.hosts[host].running.lock().unwrap() = Some((process.clone(), sender));
        let _clock = eywa_clock::enter(Arc::new(process.clone()));
        let main = move || {
            if let Err(error) = process.main(&orders) {
                process.world.fail(format!("host {host} does not start: {error}"));
            }
        };
        eywa_clock::spawn("main", STACK, main).unwrap();
    }

    /// Ends a host's process as a signal does, and waits for all its threads.
    pub(super) async fn stop(&self, host: usize) {
        let Some((process, _)) = self.hosts[host].running.lock().unwrap().take() else { return };
        process.life.change(|life| life.is_ending = true);
        let ended = tokio::time::timeout(ENDING, process.life.until(|life| life.threads == 0));
        if ended.await.is_err() {
            self.fail(format!("the process of host {host} does not end"));
        }
        process.life.change(|life| life.is_dead = true);
    }

    /// Kills a host's process, and returns when that was. With `in_commit` it waits a little for a
    /// write to do it in.
    pub(super) async fn crash(&self, host: usize, in_commit: bool) -> Time {
        let (process, _) = self.hosts[host].running.lock().unwrap().clone().unwrap();
        if in_commit {
            process.life.change(|life| life.writes_left = Some(self.draw(|rng| rng.u8(..4))));
            tokio::time::timeout(ARMED, process.life.until(|life| life.is_dead)).await.ok();
        }
        if !process.is_dead() {
            process.die(None);
        }
        let (home, died) = (self.home(host), self.now());
        self.stop(host).await;
        fs::remove_dir_all(&home).unwrap();
        fs::rename(home.with_extension("crashed"), home).unwrap();
        died
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(|entry| entry.unwrap()) {
        if entry.file_type().unwrap().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

impl Process {
    /// Threads cannot be killed. So the process winds down unheard, and then its files are put back
    /// as they are now. Of the `last` bytes that it has added to a file, any number may be left.
    pub(super) fn die(&self, last: Option<(&Path, u64)>) {
        let home = self.world.home(self.host);
        let kept = home.with_extension("crashed");
        copy(&home, &kept);
        if let Some((Ok(path), bytes)) = last.map(|(path, bytes)| (path.strip_prefix(&home), bytes))
        {
            let torn = self.world.draw(|rng| [0, bytes, rng.u64(..bytes)][rng.usize(..3)]);
            let file = fs::File::options().write(true).open(kept.join(path)).unwrap();
            file.set_len(file.metadata().unwrap().len() - torn).unwrap();
            self.world
                .note(format!("the crash takes {torn} of {bytes} bytes from {}", path.display()));
        }
        self.life
            .change(|life| (life.is_dead, life.is_ending, life.writes_left) = (true, true, None));
    }

    /// Starts what the programs' `main` functions start, and follows orders until they end.
    fn main(&self, orders: &Receiver<Direction>) -> Result<()> {
        let (world, story) = (&self.world, &self.world.story);
        let (roles, home) = (&story.hosts[self.host], world.home(self.host));
        fs::create_dir_all(&home).unwrap();
        eywa_link::use_transport(Arc::new(self.clone()));
        let brokers: Vec<_> = story.brokers().map(|(_, address)| address).collect();
        let _broker = (story.brokers().find(|(host, _)| *host == self.host))
            .map(|(_, address)| Broker::start(&address, BrokerOptions::default()))
            .transpose()
            .map_err(|error| Diagnostic::new(error.to_string()))?;
        let node = if roles.is_source {
            self.start_source(&home)?
        } else {
            Node::empty(&roles.name, Some(&home.join("eywa.db.spool")))?
        };
        let sources: Arc<dyn Sources> = if roles.is_source || roles.is_broker {
            Arc::new(node.clone())
        } else {
            Arc::new(Network::connect(&brokers, ClientOptions::default())?)
        };
        let session = roles.has_session.then(|| Client::start(self, sources.clone()));
        let service = roles.has_service.then(|| Service::start(self, sources, &node, &home));
        let service = service.transpose()?;
        let is_served = !brokers.is_empty() && (roles.is_source || roles.has_service);
        let _server =
            is_served.then(|| node.serve(&brokers, SourceOptions::default())).transpose()?;
        world.record(|record| {
            record.hosts[self.host]
                .last_mut()
                .into_iter()
                .for_each(|last| last.ready = world.now());
        });
        // A small spool does not have all rows at the end, so they are recorded as they come.
        let follow = || story.has_small_spools.then(|| self.follow_logs(&node));
        let mut _logs = follow();
        while let Ok(order) = orders.recv() {
            match (order, &service, &session) {
                _ if self.is_dead() => {}
                (Direction::ReadLogs, ..) => _logs = Some(self.follow_logs(&node)),
                (Direction::Reload, ..) => {
                    self.write_node_file(&home);
                    node.reload()?;
                    _logs = follow();
                }
                (Direction::Register(query), Some(service), _)
                    if story.queries[query].in_service =>
                {
                    service.register(query);
                }
                (Direction::Drop(query), Some(service), _) if story.queries[query].in_service => {
                    service.drop_query(query);
                }
                (order, _, Some(session)) => session.order(order),
                _ => {}
            }
        }
        Ok(())
    }

    fn start_source(&self, home: &Path) -> Result<Node> {
        self.write_node_file(home);
        let node = Node::start(&home.join("node.toml"))?;
        let mut linked =
            self.world.story.streams_of(self.host).filter(|(_, own)| own.input == Input::Mqtt);
        linked.try_for_each(|(index, _)| self.attach(&node, index, home))?;
        Ok(node)
    }

    /// As it is by now.
    fn write_node_file(&self, home: &Path) {
        let story = &self.world.story;
        // Nothing here cuts the power, so a write need not reach the disk.
        let mut text = "[spool]\nsync = false\n".to_owned();
        if story.has_small_spools {
            text += &format!("size = {SMALL_SPOOL}\n");
        }
        if story.hosts[self.host].is_limited {
            text += "[limits]\noperators = []\n";
        }
        if story.graph_host() == self.host {
            text += &Story::graph_entry("../floors.ttl");
        }
        let followed = story.streams_of(self.host).filter(|(_, own)| own.input == Input::Followed);
        text.extend(followed.map(|(index, _)| self.stream_entry(index)));
        fs::write(home.join("node.toml"), text).unwrap();
    }

    fn stream_entry(&self, index: usize) -> String {
        let (story, now) = (&self.world.story, self.world.now());
        story.stream_entry(index, now, story.column_edits(self.host, now))
    }

    /// Adds a stream that is like its entry in a node file, but reads the simulated MQTT broker.
    fn attach(&self, node: &Node, index: usize, home: &Path) -> Result<()> {
        let story = &self.world.story;
        let path = home.join("model.toml");
        fs::write(&path, self.stream_entry(index)).unwrap();
        let model = rows::offers(&Node::open(&path)?).remove(0);
        let lateness = story.streams[index].lateness;
        let stream = NewStream {
            iri: model.iri.clone(),
            labels: model.labels.clone(),
            split_by: vec!["room".into()],
            table: model.tables[0].clone(),
            mapping: model.mapping.clone(),
            timing: match story.streams[index].clock {
                Clock::Arrival => Timing::Arrival,
                Clock::Source => Timing::Clocked { lateness },
                Clock::Data => Timing::Data { lateness },
            },
        };
        let process = self.clone();
        let columns: Vec<_> =
            model.tables[0].columns.iter().map(|column| column.name.clone()).collect();
        node.attach(
            stream,
            Supply::Linked,
            Box::new(move |checkpoint| {
                let next =
                    checkpoint.map_or(0, |next| usize::from_be_bytes(next.try_into().unwrap()));
                Ok(Box::new(mqtt::Input {
                    process: process.clone(),
                    stream: index,
                    columns: columns.clone(),
                    next,
                }))
            }),
        )
    }

    /// Adds to the record the rows of its streams that are not there yet.
    fn follow_logs(&self, node: &Node) -> Vec<Box<dyn Subscription>> {
        let follow = |(index, stream): (usize, &crate::story::Stream)| {
            let process = self.clone();
            rows::follow_log(node, &stream.name, move |row| {
                let is_dead = process.is_dead();
                process.world.record(|record| {
                    let log = &mut record.streams[index].log;
                    if !is_dead && log.last().is_none_or(|last| last.cells[0] < row.cells[0]) {
                        log.push(row);
                    }
                });
            })
        };
        self.world.story.streams_of(self.host).map(follow).collect()
    }
}
