//! A client's links to its workers, and the crews that it has on them.

use super::crew::{CrewInbox, RemoteCrew};
use super::diagnostic;
use super::wire::{Assembler, BUILD, CrewId, FromWorker, Garbled, LIMITS, ToWorker, send};
use crate::room::Room;
use eywa_engine::{Crew, CrewTrouble, ShardedPlan, Wake, Workers};
use eywa_link::{Address, Hub, HubEvent, LinkId, LinkThread, Secret};
use eywa_model::{Diagnostic, Reply, ReplySink, Result, Withheld};
use foldhash::HashMap;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::mpsc;

/// Workers on other machines. Dropping it ends its links, and with them all that they do for it.
pub struct Cluster {
    addresses: Vec<Address>,
    /// The same as the user wrote them, with their keys.
    names: Arc<[String]>,
    /// The client's sources are behind brokers, where the workers can reach them too.
    shares_sources: bool,
    presences: Arc<Presences>,
    commands: ClusterCommands,
    room: Room,
    _thread: LinkThread,
}

/// What is known of each worker, for any thread to read.
struct Presences(Mutex<Vec<Presence>>, Condvar);

#[derive(Clone, PartialEq, Eq)]
enum Presence {
    /// It has not yet been tried.
    Unknown,
    Absent(String),
    Present {
        reaches_sources: bool,
    },
}

pub(super) type ClusterCommands = mpsc::UnboundedSender<(CrewId, ClusterCommand)>;

pub(super) enum ClusterCommand {
    /// With the encoded plan.
    Hire(Vec<u8>, Arc<CrewInbox>),
    Send(usize, ToWorker),
    /// Where the replies to a relayed request go, until that ends.
    Listen(u64, Option<ReplySink>),
    Dismiss,
}

struct ClusterLoop {
    hub: Hub,
    /// For each worker: as the other workers are told it, as users are, and its link.
    addresses: Vec<(String, Address, LinkId)>,
    presences: Arc<Presences>,
    assembler: Assembler,
    crews: HashMap<CrewId, CrewState>,
}

struct CrewState {
    inbox: Arc<CrewInbox>,
    plan: Vec<u8>,
    phase: CrewPhase,
    /// What is to be sent once it has begun.
    waiting: Vec<(usize, ToWorker)>,
    listeners: HashMap<u64, ReplySink>,
}

#[derive(PartialEq, Eq)]
enum CrewPhase {
    /// Some worker is absent.
    Waiting,
    /// So many workers have their links to the others.
    Linking(usize),
    Begun,
    Lost,
}

impl Presence {
    const WITHOUT_BROKER: Self = Self::Present { reaches_sources: false };
}

impl Presences {
    fn lock(&self) -> MutexGuard<'_, Vec<Presence>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cluster {
    /// Returns at once. Each worker is written `[KEY@]HOST:PORT`, and `key` is the client's key file.
    /// With `shares_sources`, workers that know brokers take their streams straight from the sources.
    pub fn connect(workers: &[String], key: Option<&Path>, shares_sources: bool) -> Result<Self> {
        let addresses = workers
            .iter()
            .map(|own| own.parse())
            .collect::<Result<Vec<Address>, _>>()
            .map_err(diagnostic)?;
        if !(1..=crate::MAX_WORKERS).contains(&workers.len()) {
            return Err(Diagnostic::new(format!(
                "a client takes from 1 to {} workers",
                crate::MAX_WORKERS
            )));
        }
        let is_repeat = |(at, own): &(usize, &String)| workers[..*at].contains(own);
        if let Some((_, twice)) = workers.iter().enumerate().find(is_repeat) {
            return Err(Diagnostic::new(format!("the worker at {twice} is named twice")));
        }
        let secret = key.map(Secret::read).transpose().map_err(diagnostic)?;
        let presences =
            Arc::new(Presences(Mutex::new(vec![Presence::Unknown; workers.len()]), Condvar::new()));
        let (commands, received) = mpsc::unbounded_channel();
        let (named, own_presences) =
            (Vec::from_iter(workers.iter().cloned().zip(addresses.clone())), presences.clone());
        let (_thread, ()) = LinkThread::start("eywa-cluster", async move || {
            let (mut hub, mut addresses) = (Hub::new(secret), Vec::new());
            for (text, address) in named {
                let link = hub.keep(&address, LIMITS)?;
                addresses.push((text, address, link));
            }
            let (assembler, crews) = Default::default();
            Ok((
                (),
                ClusterLoop { hub, addresses, presences: own_presences, assembler, crews }
                    .run(received),
            ))
        })
        .map_err(diagnostic)?;
        let (names, room) = (workers.into(), Room::default());
        Ok(Self { addresses, names, shares_sources, presences, commands, room, _thread })
    }

    /// Waits up to `patience` for all workers to answer.
    pub fn wait(&self, patience: Duration) -> Result<()> {
        let is_away = |own: &Presence| !matches!(own, Presence::Present { .. });
        let waited = self
            .presences
            .1
            .wait_timeout_while(self.presences.lock(), patience, |all| all.iter().any(is_away));
        let (all, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let Some(worker) = all.iter().position(is_away) else { return Ok(()) };
        let why = if let Presence::Absent(why) = &all[worker] { why } else { "it does not answer" };
        Err(Diagnostic::new(format!("cannot reach the worker at {}: {why}", self.addresses[worker]))
            .help("start `eywa worker` there; with keys, its --allow file must list the client and all workers"))
    }
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Cluster").field(&self.addresses).finish()
    }
}

impl Workers for Cluster {
    fn count(&self) -> usize {
        self.addresses.len()
    }

    fn are_remote(&self) -> bool {
        true
    }

    /// On each worker, timely has a thread to send to each other worker, and one to receive from it.
    fn have_room(&self) -> bool {
        self.room.is_left(2 * self.count() - 1)
    }

    fn hire(&self, plan: Arc<ShardedPlan>, wake: Wake) -> Box<dyn Crew> {
        // One that is away now is taken to reach them. If it does not, the crew is given up.
        let reach_sources =
            self.shares_sources && !self.presences.lock().contains(&Presence::WITHOUT_BROKER);
        Box::new(RemoteCrew::hire(
            (self.commands.clone(), self.room.take()),
            plan,
            self.names.clone(),
            reach_sources,
            wake,
        ))
    }
}

impl ClusterLoop {
    async fn run(mut self, mut commands: mpsc::UnboundedReceiver<(CrewId, ClusterCommand)>) {
        loop {
            tokio::select! {
                Some((crew, command)) = commands.recv() => self.obey(crew, command),
                (link, event) = self.hub.next() => self.handle(link, event),
            }
        }
    }

    fn send(&self, worker: usize, message: &ToWorker) {
        send(&self.hub, self.addresses[worker].2, message);
    }

    fn obey(&mut self, id: CrewId, command: ClusterCommand) {
        match (command, self.crews.get_mut(&id)) {
            (ClusterCommand::Hire(plan, inbox), _) => {
                let (waiting, listeners) = Default::default();
                self.crews.insert(
                    id,
                    CrewState { inbox, plan, phase: CrewPhase::Waiting, waiting, listeners },
                );
                self.hire_waiting(id);
            }
            (ClusterCommand::Send(worker, message), Some(crew)) => match crew.phase {
                CrewPhase::Begun => self.send(worker, &message),
                CrewPhase::Waiting | CrewPhase::Linking(_) => crew.waiting.push((worker, message)),
                CrewPhase::Lost => {}
            },
            (ClusterCommand::Listen(request, Some(sink)), Some(crew)) => {
                drop(crew.listeners.insert(request, sink))
            }
            (ClusterCommand::Listen(request, None), Some(crew)) => {
                drop(crew.listeners.remove(&request))
            }
            (ClusterCommand::Dismiss, Some(_)) => {
                self.crews.remove(&id);
                (0..self.addresses.len())
                    .for_each(|worker| self.send(worker, &ToWorker::Dismiss(id)));
            }
            (_, None) => {}
        }
    }

    /// Hires a crew that waits, if all workers are there, and otherwise tells it who is not.
    fn hire_waiting(&mut self, id: CrewId) {
        let presences = self.presences.lock().clone();
        let Some(crew) = self.crews.get_mut(&id).filter(|crew| crew.phase == CrewPhase::Waiting)
        else {
            return;
        };
        for (presence, (_, address, _)) in presences.iter().zip(&self.addresses) {
            match presence {
                Presence::Absent(why) => {
                    return crew.inbox.set_trouble(Some(trouble(address, why, false)));
                }
                Presence::Unknown => return,
                &Presence::WITHOUT_BROKER if crew.inbox.asks_sources => {
                    crew.phase = CrewPhase::Lost;
                    let why = "it knows no broker, so the client will pass the rows on";
                    return crew.inbox.set_trouble(Some(trouble(address, why, true)));
                }
                Presence::Present { .. } => {}
            }
        }
        let (plan, peers) =
            (std::mem::take(&mut crew.plan), self.addresses.iter().map(|own| own.0.clone()));
        crew.phase = CrewPhase::Linking(0);
        for index in 0..self.addresses.len() {
            self.send(
                index,
                &ToWorker::Hire {
                    crew: id,
                    index,
                    peers: peers.clone().collect(),
                    plan: plan.clone(),
                },
            );
        }
    }

    fn handle(&mut self, link: LinkId, event: HubEvent) {
        let Some(worker) = self.addresses.iter().position(|own| own.2 == link) else { return };
        match event {
            HubEvent::Up { .. } => self.send(worker, &ToWorker::Greet),
            HubEvent::Frame(frame) => match self.assembler.add(link, &frame) {
                Ok(message) => message.into_iter().for_each(|message| self.hear(worker, message)),
                Err(Garbled) => {
                    self.note(worker, Presence::Absent("it is no worker of Eywa's".into()))
                }
            },
            HubEvent::Down(why) => {
                self.assembler.forget(link);
                self.note(worker, Presence::Absent(why));
            }
            HubEvent::Drained => {}
        }
    }

    fn note(&mut self, worker: usize, presence: Presence) {
        self.presences.lock()[worker] = presence.clone();
        self.presences.1.notify_all();
        for id in Vec::from_iter(self.crews.keys().copied()) {
            if let (Presence::Absent(why), Some(crew)) = (&presence, self.crews.get_mut(&id))
                && crew.phase != CrewPhase::Waiting
            {
                crew.phase = CrewPhase::Lost;
                crew.inbox.set_trouble(Some(trouble(&self.addresses[worker].1, why, true)));
            }
            self.hire_waiting(id);
        }
    }

    fn hear(&mut self, worker: usize, message: FromWorker) {
        match message {
            FromWorker::Hello { build, reaches_sources } if build == BUILD => {
                self.note(worker, Presence::Present { reaches_sources })
            }
            FromWorker::Hello { build, .. } => {
                self.note(
                    worker,
                    Presence::Absent(format!("it runs Eywa {build}, and the client {BUILD}")),
                );
            }
            FromWorker::Fetched(..) => {}
            FromWorker::Ready(id) => self.count_ready(id),
            FromWorker::CutOff(id, peer, why) => {
                let (Some(crew), Some((_, peer, _))) =
                    (self.crews.get_mut(&id), self.addresses.get(peer))
                else {
                    return;
                };
                let mut why =
                    format!("the worker at {} cannot reach it: {why}", self.addresses[worker].1);
                if peer.key.is_some() && crew.phase != CrewPhase::Begun {
                    why += ". Each worker's --allow file must list the others";
                }
                crew.inbox.set_trouble(Some(trouble(peer, &why, crew.phase == CrewPhase::Begun)));
            }
            FromWorker::News(id, bytes) => {
                if let Some(crew) = self.crews.get(&id) {
                    crew.inbox.news.push(worker, bytes);
                }
            }
            FromWorker::Reply(id, request, mut reply, withheld) => {
                match &mut *reply {
                    Reply::Batch(batch) => {
                        let name = || self.addresses[worker].0.as_str().into();
                        batch.withheld =
                            withheld.map(|own| Withheld { worker: name(), ..own }.into());
                    }
                    Reply::Unreachable(why) => {
                        why.message += &format!(
                            " (the worker at {} reads it, so brokers and the source must admit its key too)",
                            self.addresses[worker].1
                        )
                    }
                    _ => {}
                }
                if let Some(sink) =
                    self.crews.get_mut(&id).and_then(|crew| crew.listeners.get_mut(&request))
                {
                    sink(*reply);
                }
            }
        }
    }

    fn count_ready(&mut self, id: CrewId) {
        let Some(crew) = self.crews.get_mut(&id) else { return };
        let CrewPhase::Linking(ready) = &mut crew.phase else { return };
        *ready += 1;
        if *ready == self.addresses.len() {
            crew.phase = CrewPhase::Begun;
            crew.inbox.set_trouble(None);
            let starts = (0..self.addresses.len()).map(|worker| (worker, ToWorker::Start(id)));
            for (worker, message) in starts.chain(std::mem::take(&mut crew.waiting)) {
                self.send(worker, &message);
            }
        }
    }
}

fn trouble(worker: &Address, why: &str, is_loss: bool) -> CrewTrouble {
    CrewTrouble { worker: worker.to_string().into(), why: Diagnostic::new(why), is_loss }
}
