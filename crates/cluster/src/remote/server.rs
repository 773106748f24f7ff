//! `eywa worker`: runs shards for the clients that connect to it.

use super::diagnostic;
use super::pipe::Pipe;
use super::relay::relay;
use super::shelves::{ShelfThread, Shelves};
use super::wire::{Assembler, BUILD, CrewId, FromWorker, Garbled, LIMITS, Relayed, ToWorker, send};
use crate::pack::Packer;
use crate::shard_thread::{ShardCommand, ShardThread, Wiring};
use eywa_engine::{News, ShardedPlan};
use eywa_link::{Hub, HubEvent, KeyList, LinkError, LinkId, LinkThread, Secret, ticks};
use eywa_model::{Diagnostic, Reply, Request, Result, Sources, Subscription};
use foldhash::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{Allocator, Hooks};
use tokio::sync::mpsc;

#[derive(Clone, Default)]
pub struct WorkerOptions {
    /// The worker's key file. With none it stays on loopback.
    pub key: Option<PathBuf>,
    /// The public keys of its clients, and of their other workers.
    pub allow: Option<PathBuf>,
    /// Where it asks for streams on a client's behalf. With `None`, the client passes the rows on.
    pub sources: Option<Arc<dyn Sources>>,
    /// Where it keeps the rows of live streams for its clients, in a folder with its port's name.
    /// With `None`, those rows pass through the clients.
    pub store: Option<PathBuf>,
}

/// A running worker. Dropping it stops it.
pub struct WorkerServer {
    address: String,
    _thread: LinkThread,
}

struct WorkerLoop {
    hub: Hub,
    assembler: Assembler,
    sources: Option<Arc<dyn Sources>>,
    shelves: Option<ShelfThread>,
    jobs: HashMap<CrewId, HostedShard>,
    /// The links to other workers, by their addresses, and those of them that are up.
    peers: HashMap<String, LinkId>,
    up: HashSet<LinkId>,
    outgoing: SendRequest,
}

/// What other threads want sent.
type SendRequest = mpsc::UnboundedSender<Consignment>;

enum Consignment {
    ToClient(CrewId, FromWorker),
    /// Timely's bytes for the worker with this index.
    ToPeer(CrewId, usize, Vec<u8>),
    Answer(LinkId, FromWorker),
}

/// Its part in one crew.
struct HostedShard {
    client: LinkId,
    index: usize,
    /// For each other worker: the link to it, and where the bytes from it go.
    peers: Vec<Option<(LinkId, std::sync::mpsc::Sender<Vec<u8>>)>>,
    /// The encoded plan and timely's ends of the pipes, until it starts.
    unstarted: Option<(Vec<u8>, Vec<Option<Pipe>>)>,
    is_ready: bool,
    /// A link to a peer has gone down since it was ready, for this reason.
    cut_off: Option<(usize, String)>,
    shard: Option<ShardThread>,
    requests: HashMap<u64, Box<dyn Subscription>>,
}

impl WorkerServer {
    /// Listens on `HOST:PORT`. With port 0 the system chooses one.
    pub fn start(listen: &str, options: WorkerOptions) -> Result<Self> {
        let listen = listen.parse().map_err(diagnostic)?;
        if options.key.is_some() != options.allow.is_some() {
            return Err(Diagnostic::new("a worker needs both `--key` and `--allow`, or neither")
                .help("list the public keys of its clients and of the other workers in the `--allow` file"));
        }
        let secret = options.key.as_deref().map(Secret::read).transpose().map_err(diagnostic)?;
        let allowed =
            options.allow.as_deref().map(KeyList::read).transpose().map_err(diagnostic)?;
        let key = secret.as_ref().map(|secret| format!("{}@", secret.public())).unwrap_or_default();
        let (_thread, address) = LinkThread::start("eywa-links", async move || {
            let mut hub = Hub::new(secret);
            hub.admit(allowed.as_ref().map(KeyList::keys).unwrap_or_default());
            let bound = hub.listen(&listen, LIMITS).await?;
            let ((outgoing, dispatches), (assembler, jobs, peers, up)) =
                (mpsc::unbounded_channel(), Default::default());
            let WorkerOptions { sources, store, .. } = options;
            let shelves =
                store.map(|store| ShelfThread::start(&store.join(bound.port().to_string())));
            let shelves = shelves
                .transpose()
                .map_err(|why| LinkError { message: why.message, help: why.help })?;
            let server = WorkerLoop { hub, assembler, sources, shelves, jobs, peers, up, outgoing };
            Ok((format!("{key}{bound}"), server.run(dispatches, allowed)))
        })
        .map_err(diagnostic)?;
        Ok(Self { address, _thread })
    }

    /// What a client gives as this worker, with the key if there is one.
    pub fn address(&self) -> &str {
        &self.address
    }
}

impl WorkerLoop {
    async fn run(
        mut self,
        mut dispatches: mpsc::UnboundedReceiver<Consignment>,
        mut allowed: Option<KeyList>,
    ) {
        let mut ticks = ticks(Duration::from_secs(1));
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    self.shelves.iter().for_each(|shelves| shelves.run(Shelves::expire));
                    if let Some(allowed) = &mut allowed && !allowed.reload().is_empty() {
                        self.hub.admit(allowed.keys());
                    }
                }
                Some(dispatch) = dispatches.recv() => self.dispatch(dispatch).unwrap_or_default(),
                (link, event) = self.hub.next() => self.handle(link, event),
            }
        }
    }

    fn dispatch(&self, dispatch: Consignment) -> Option<()> {
        // Bytes that follow a gap would be misread.
        let job = |crew| self.jobs.get(&crew).filter(|job| job.cut_off.is_none());
        match dispatch {
            Consignment::ToClient(crew, message) => send(&self.hub, job(crew)?.client, &message),
            Consignment::ToPeer(crew, peer, bytes) => {
                let HostedShard { peers, index, .. } = job(crew)?;
                send(&self.hub, peers[peer].as_ref()?.0, &ToWorker::Bytes(crew, *index, bytes));
            }
            Consignment::Answer(link, message) => send(&self.hub, link, &message),
        }
        Some(())
    }

    fn handle(&mut self, link: LinkId, event: HubEvent) {
        let is_to_peer = self.peers.values().any(|own| *own == link);
        match event {
            HubEvent::Up { .. } if is_to_peer => {
                self.up.insert(link);
                self.tell_ready();
            }
            HubEvent::Down(why) if is_to_peer => self.lose_peer(link, &why),
            HubEvent::Frame(frame) if !is_to_peer => match self.assembler.add(link, &frame) {
                Ok(message) => message.into_iter().for_each(|message| self.obey(link, message)),
                Err(Garbled) => {
                    tracing::warn!(
                        "closed a link on which came what is no message of a client or a worker"
                    );
                    self.hub.close(link);
                    self.handle(link, HubEvent::Down(String::new()));
                }
            },
            HubEvent::Down(_) => {
                self.assembler.forget(link);
                self.dismiss(|_, job| job.client == link);
            }
            _ => {}
        }
    }

    fn obey(&mut self, link: LinkId, message: ToWorker) {
        let outgoing = self.outgoing.clone();
        let own_job = |jobs: &mut HashMap<CrewId, HostedShard>, crew| {
            jobs.get(&crew).is_some_and(|job| job.client == link)
        };
        let (crew, outcome) = match message {
            ToWorker::Greet => {
                let hello = FromWorker::Hello {
                    build: BUILD.into(),
                    reaches_sources: self.sources.is_some(),
                };
                return send(&self.hub, link, &hello);
            }
            ToWorker::Bytes(crew, from, bytes) => {
                if let Some((_, pipe)) =
                    self.jobs.get(&crew).and_then(|job| job.peers.get(from)?.as_ref())
                {
                    pipe.send(bytes).ok();
                }
                return;
            }
            ToWorker::Fetch(id) => {
                let answer = move |rows| {
                    drop(outgoing.send(Consignment::Answer(link, FromWorker::Fetched(id, rows))));
                };
                return match &self.shelves {
                    Some(shelves) => shelves.run(move |shelves| answer(shelves.read(id))),
                    None => answer(Default::default()),
                };
            }
            ToWorker::Retain(needs) => {
                if let Some(shelves) = &self.shelves {
                    shelves.run(move |shelves| shelves.retain(&needs));
                }
                return;
            }
            ToWorker::Hire { crew, index, peers, plan } => {
                (crew, self.hire(crew, link, index, &peers, plan))
            }
            ToWorker::Start(crew)
            | ToWorker::Order(crew, _)
            | ToWorker::Request(crew, ..)
            | ToWorker::Dismiss(crew)
                if !own_job(&mut self.jobs, crew) =>
            {
                return;
            }
            ToWorker::Dismiss(crew) => return self.dismiss(|own, _| own == crew),
            ToWorker::Start(crew) => (crew, self.start(crew)),
            ToWorker::Order(crew, bytes) => {
                if let Some(shard) = &self.jobs[&crew].shard {
                    shard.mailbox.send(ShardCommand::Packed(bytes));
                }
                return;
            }
            ToWorker::Request(crew, number, call) => return self.call_source(crew, number, call),
        };
        if let Err(why) = outcome {
            tracing::warn!("cannot work for a client: {why}");
            send(
                &self.hub,
                link,
                &FromWorker::News(crew, Packer::default().pack(News::Failed(why))),
            );
        }
    }

    fn hire(
        &mut self,
        crew: CrewId,
        client: LinkId,
        index: usize,
        addresses: &[String],
        plan: Vec<u8>,
    ) -> Result<()> {
        if self.jobs.contains_key(&crew) {
            return Err(Diagnostic::new("one worker is named twice, under two addresses"));
        }
        if index >= addresses.len() || addresses.len() > crate::MAX_WORKERS {
            return Err(Diagnostic::new("a worker was sent a list of workers that it is not in"));
        }
        let (mut peers, mut pipes) = (Vec::new(), Vec::new());
        for (peer, address) in addresses.iter().enumerate() {
            let link = (peer != index).then(|| self.link_to(address)).transpose()?;
            let outgoing = self.outgoing.clone();
            let (pipe, inlet) =
                Pipe::new(move |bytes| drop(outgoing.send(Consignment::ToPeer(crew, peer, bytes))));
            pipes.push(link.map(|_| pipe));
            peers.push(link.map(|link| (link, inlet)));
        }
        let (is_ready, cut_off, shard, requests) = Default::default();
        self.jobs.insert(
            crew,
            HostedShard {
                client,
                index,
                peers,
                unstarted: Some((plan, pipes)),
                is_ready,
                cut_off,
                shard,
                requests,
            },
        );
        self.tell_ready();
        Ok(())
    }

    fn link_to(&mut self, address: &str) -> Result<LinkId> {
        if let Some(link) = self.peers.get(address) {
            return Ok(*link);
        }
        let link =
            address.parse().and_then(|own| self.hub.keep(&own, LIMITS)).map_err(diagnostic)?;
        self.peers.insert(address.to_owned(), link);
        Ok(link)
    }

    /// Tells the clients of the jobs that now have all their links.
    fn tell_ready(&mut self) {
        for (crew, job) in self.jobs.iter_mut().filter(|(_, job)| !job.is_ready) {
            job.is_ready = job.peers.iter().flatten().all(|(link, _)| self.up.contains(link));
            if job.is_ready {
                send(&self.hub, job.client, &FromWorker::Ready(*crew));
            }
        }
    }

    fn lose_peer(&mut self, link: LinkId, why: &str) {
        self.up.remove(&link);
        for (crew, job) in self.jobs.iter_mut().filter(|(_, job)| job.cut_off.is_none()) {
            if let Some(peer) =
                job.peers.iter().position(|own| own.as_ref().is_some_and(|own| own.0 == link))
            {
                send(&self.hub, job.client, &FromWorker::CutOff(*crew, peer, why.to_owned()));
                job.cut_off = job.is_ready.then(|| (peer, why.to_owned()));
            }
        }
    }

    fn start(&mut self, crew: CrewId) -> Result<()> {
        let Some(job) = self.jobs.get_mut(&crew) else { return Ok(()) };
        // The client did not yet count that as a loss when it first heard of it.
        if let Some((peer, why)) = job.cut_off.clone() {
            send(&self.hub, job.client, &FromWorker::CutOff(crew, peer, why));
        }
        let Some((plan, pipes)) = job.unstarted.take() else { return Ok(()) };
        let plan: ShardedPlan = postcard::from_bytes(&plan).map_err(|_| {
            Diagnostic::new("a worker cannot read the plan")
                .help("run the same build of Eywa on all")
        })?;
        let hooks = Hooks::default();
        let local = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), None);
        let (mut builders, threads) = initialize_networking_from_sockets(
            local, pipes, job.index, 1, hooks,
        )
        .map_err(|error| Diagnostic::new(format!("cannot start a worker's thread: {error}")))?;
        let (outgoing, mut packer) = (self.outgoing.clone(), Packer::default());
        let tell = Box::new(move |news| {
            let news = FromWorker::News(crew, packer.pack(news));
            drop(outgoing.send(Consignment::ToClient(crew, news)));
        });
        let builder = builders.remove(0);
        let (peers, transport) =
            (Box::new(move || Allocator::Tcp(builder.build())), Some(Box::new(threads) as _));
        let wiring = Wiring { peers, transport, tell, shelves: self.shelves.clone() };
        job.shard = Some(ShardThread::start(Arc::new(plan), wiring)?);
        Ok(())
    }

    /// Ends these jobs, and the links that only they used.
    fn dismiss(&mut self, is_ended: impl Fn(CrewId, &HostedShard) -> bool) {
        self.jobs.retain(|crew, job| !is_ended(*crew, job));
        let used: HashSet<_> = self
            .jobs
            .values()
            .flat_map(|job| job.peers.iter().flatten())
            .map(|own| own.0)
            .collect();
        for (_, link) in self.peers.extract_if(|_, link| !used.contains(link)) {
            self.hub.close(link);
            self.up.remove(&link);
        }
    }

    /// Makes a call about the crew's work function with this number.
    fn call_source(&mut self, crew: CrewId, number: u64, call: Relayed) {
        let Some(job) = self.jobs.get_mut(&crew) else { return };
        match (call, job.requests.get(&number), &job.shard) {
            (Relayed::Open(work, journal), _, Some(shard)) => {
                let outgoing = self.outgoing.clone();
                let client = Arc::new(move |reply: Reply, withheld| {
                    let reply = FromWorker::Reply(crew, number, reply.into(), withheld);
                    drop(outgoing.send(Consignment::ToClient(crew, reply)));
                });
                let Some(sources) = &self.sources else {
                    let why = Diagnostic::new("a worker knows no broker");
                    return client(
                        Reply::Failed(why.help("give all workers `--broker`, or none")),
                        None,
                    );
                };
                let replies = relay(client, shard.mailbox.clone(), journal, self.shelves.as_ref());
                job.requests.insert(number, sources.open(Request::Stream(*work), replies));
            }
            (Relayed::Credit(replies), Some(request), _) => request.credit(replies),
            (Relayed::WakeAt(time), Some(request), _) => request.wake_at(time),
            (Relayed::GiveUp(outputs), Some(request), _) => request.give_up(outputs),
            (Relayed::Close, ..) => drop(job.requests.remove(&number)),
            _ => {}
        }
    }
}
