//! A client's event loop: brings its requests and the sources that connect together.

use super::calls::Calls;
use super::{ClientCommand, find::Find, peer::SourcePeer, work::RemoteWork};
use crate::topic;
use crate::wire::{MAX_FRAME, RequestId, ToClient};
use eywa_link::{Hub, HubEvent, KeyList, LinkId, MAX_TOPICS, Name, Throttle, Topic};
use eywa_link::{decode, encode, ticks};
use eywa_model::{Diagnostic, Reply, ReplySink, Request, Selector};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::sync::mpsc;

const TICK: Duration = Duration::from_millis(250);
const TICKS_A_SECOND: u32 = 4;
/// Leaves room for a cursor, and for the message around the request.
const MAX_REQUEST: usize = MAX_FRAME - 256;

pub struct ClientLoop {
    hub: Hub,
    calls: Calls,
    trust: Option<KeyList>,
    peers: BTreeMap<LinkId, SourcePeer>,
    /// The names of the peers.
    linked: BTreeSet<Name>,
    finds: BTreeMap<RequestId, (Topic, Find)>,
    works: BTreeMap<RequestId, (Topic, RemoteWork)>,
    /// Until calls are repeated and the trust file is read again.
    ticks_left: u32,
    log: Throttle,
}

impl ClientLoop {
    pub fn new(hub: Hub, calls: Calls, trust: Option<KeyList>) -> Self {
        Self {
            hub,
            calls,
            trust,
            peers: BTreeMap::new(),
            linked: BTreeSet::new(),
            finds: BTreeMap::new(),
            works: BTreeMap::new(),
            ticks_left: 0,
            log: Throttle::default(),
        }
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<(RequestId, ClientCommand)>) {
        let mut ticks = ticks(TICK);
        loop {
            // Commands mostly answer replies, so they cannot keep the links waiting for long.
            tokio::select! {
                biased;
                _ = ticks.tick() => self.chores(),
                Some((id, command)) = commands.recv() => self.command(id, command),
                (link, event) = self.hub.next() => self.event(link, event),
            }
        }
    }

    fn command(&mut self, id: RequestId, command: ClientCommand) {
        match (command, self.works.get_mut(&id)) {
            (ClientCommand::Open(request, sink), _) => self.open(id, *request, sink),
            (ClientCommand::Credit(replies), Some((_, work))) => work.credit(&self.hub, replies),
            (ClientCommand::WakeAt(time), Some((_, work))) => work.wake_at(&self.hub, time),
            (ClientCommand::GiveUp(outputs), Some((_, work))) => work.give_up(&self.hub, outputs),
            (ClientCommand::Close, _) => {
                if let Some((topic, work)) = self.works.remove(&id) {
                    work.close(&self.hub);
                    self.calls.release(topic);
                } else if let Some((topic, find)) = self.finds.remove(&id) {
                    find.close(&self.hub);
                    self.calls.release(topic);
                }
            }
            _ => {}
        }
    }

    fn open(&mut self, id: RequestId, request: Request, mut sink: ReplySink) {
        let topic = topic::of_request(&request);
        if let Err(reason) = check_size(&request).and_then(|()| self.calls.hold(&self.hub, topic)) {
            return sink(Reply::Refused(reason));
        }
        let serving = self.peers.iter().filter(|(_, peer)| peer.serves(&request, topic));
        let serving: Vec<_> = serving.collect();
        if let Request::Find(_) = request {
            let mut find = Find::new(id, request, sink);
            serving.into_iter().for_each(|(&link, peer)| find.ask(&self.hub, link, peer));
            find.advance(self.calls.heard(topic, &self.linked), &self.calls);
            self.finds.insert(id, (topic, find));
        } else {
            let mut work = RemoteWork::new(id, request, sink);
            // The newest link is the likeliest to be alive.
            serving.last().into_iter().for_each(|&(&link, _)| work.ask(&self.hub, link));
            self.works.insert(id, (topic, work));
        }
    }

    fn event(&mut self, link: LinkId, event: HubEvent) {
        if self.calls.is_broker(link) {
            self.calls.handle(&self.hub, link, event);
            return self.settle();
        }
        match event {
            HubEvent::Up { key, .. } => {
                self.peers.insert(link, SourcePeer::new(key, self.trust.as_ref()));
            }
            HubEvent::Frame(frame) => {
                if decode(&frame).and_then(|said| self.receive(link, said, frame.len())).is_none() {
                    self.log.warn("cut off a source that breaks the protocol");
                    self.lose(link, "it breaks the protocol");
                }
            }
            HubEvent::Down(reason) => self.lose(link, &reason),
            HubEvent::Drained => {}
        }
    }

    /// `None` if the source has no business saying this.
    fn receive(&mut self, link: LinkId, message: ToClient, bytes: usize) -> Option<()> {
        let peer = self.peers.get_mut(&link)?;
        match message {
            ToClient::Hello { name, id, topics } => {
                let same = *peer.identity.get_or_insert((name, id)) == (name, id);
                (same && topics.len() <= MAX_TOPICS).then_some(())?;
                peer.topics = topics.into_iter().collect();
                let namesakes = self.peers.values().filter(|peer| peer.is(id)).count();
                if self.linked.insert(name) && namesakes > 1 {
                    self.log.warn(
                        "two processes claim to be one source: it has just restarted, or else it \
                         is a copy that needs its own `name` in its node file",
                    );
                }
                self.ask(link);
                self.settle();
            }
            ToClient::Reply(id, part) => {
                if let Some((_, work)) = self.works.get_mut(&id) {
                    work.receive(&self.hub, link, part, bytes);
                } else if let Some((topic, find)) = self.finds.get_mut(&id) {
                    find.receive(link, peer, part, &self.log);
                    find.advance(self.calls.heard(*topic, &self.linked), &self.calls);
                }
            }
        }
        Some(())
    }

    /// Gives a source all the requests that are for it.
    fn ask(&mut self, link: LinkId) {
        let Some(peer) = self.peers.get(&link) else { return };
        let mut finds: Vec<_> = self.finds.values_mut().collect();
        // A caller that waits for a name then has the source's default graphs and labels already.
        finds.sort_by_key(|(_, find)| matches!(find.request, Request::Find(Selector::Iri(_))));
        for (topic, find) in finds {
            if peer.serves(&find.request, *topic) {
                find.ask(&self.hub, link, peer);
            }
            peer.identity.into_iter().for_each(|(_, source)| find.regain(link, source));
        }
        for (topic, work) in self.works.values_mut() {
            if peer.serves(&work.request, *topic) {
                work.ask(&self.hub, link);
            }
        }
    }

    fn settle(&mut self) {
        for (topic, find) in self.finds.values_mut().filter(|(_, find)| !find.is_settled()) {
            find.advance(self.calls.heard(*topic, &self.linked), &self.calls);
        }
    }

    fn lose(&mut self, link: LinkId, reason: &str) {
        self.hub.close(link);
        let Some(lost) = self.peers.remove(&link) else { return };
        self.linked = self.peers.values().filter_map(|peer| Some(peer.identity?.0)).collect();
        self.finds.values_mut().for_each(|(_, find)| find.lose(link));
        self.works.values_mut().for_each(|(_, work)| work.lose(link, reason));
        // The source may have made a new link before the old one was seen to be dead.
        let again = |peer: &SourcePeer| lost.identity.is_some_and(|(_, id)| peer.is(id));
        if let Some((&link, _)) = self.peers.iter().rfind(|(_, peer)| again(peer)) {
            self.ask(link);
        }
        self.ticks_left = 0;
    }

    fn chores(&mut self) {
        self.calls.retract_unused(&self.hub);
        self.settle();
        if self.ticks_left == 0 {
            self.ticks_left = TICKS_A_SECOND;
            self.calls.repeat(&self.hub, &self.linked);
            self.works.values_mut().for_each(|(_, work)| work.expire());
            for (topic, find) in self.finds.values_mut() {
                find.expire();
                find.advance(self.calls.heard(*topic, &self.linked), &self.calls);
            }
            self.follow_trust();
        }
        self.ticks_left = self.ticks_left.saturating_sub(1);
    }

    fn follow_trust(&mut self) {
        let Some(trust) = &mut self.trust else { return };
        let changed = trust.reload();
        if changed.is_empty() {
            return;
        }
        self.hub.admit(trust.keys());
        let stale = |peer: &SourcePeer| peer.key.is_some_and(|key| changed.contains(&key));
        while let Some((&link, _)) = self.peers.iter().find(|(_, peer)| stale(peer)) {
            self.lose(link, "its entry in the `--trust` file has changed");
        }
    }
}

fn check_size(request: &Request) -> Result<(), Diagnostic> {
    if encode(request).len() <= MAX_REQUEST {
        return Ok(());
    }
    let megabytes = MAX_FRAME >> 20;
    Err(Diagnostic::new(format!(
        "the work function is larger than the {megabytes} MiB of a message"
    ))
    .help("try `--pushdown projection`"))
}
