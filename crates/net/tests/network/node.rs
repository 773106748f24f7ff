//! A node whose every reply the test itself gives.

use crate::support::PATIENCE;
use eywa_model::{Accepts, Description, Mapping, Offering, Pace, Reply, ReplySink, Request};
use eywa_model::{Selector, SourceId, Sources, Subscription, Table, Time};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

pub struct Node {
    pub id: SourceId,
    offers: Mutex<Vec<Arc<Description>>>,
    finds: Mutex<Vec<(Selector, ReplySink)>>,
    opened: (Sender<Job>, Mutex<Receiver<Job>>),
}

/// A work function as the node sees it.
pub struct Job {
    pub request: Request,
    pub reply: ReplySink,
    orders: Receiver<Instruction>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Instruction {
    Credit(u32),
    WakeAt(Time),
    GiveUp(Vec<usize>),
    Dropped,
}

struct Handle(Sender<Instruction>);

impl Node {
    pub fn new(id: u64, streams: &[&str]) -> Arc<Self> {
        let (sender, receiver) = channel();
        let (offers, finds) = Default::default();
        let node = Self { id: SourceId(id), offers, finds, opened: (sender, receiver.into()) };
        streams.iter().for_each(|iri| node.offer(iri));
        Arc::new(node)
    }

    /// A stream whose label `name` is its IRI.
    pub fn offer(&self, iri: &str) {
        let description = Arc::new(Description {
            iri: iri.into(),
            source: self.id,
            source_name: "roof".into(),
            labels: [("name".into(), iri.into())].into(),
            offering: Offering::Stream {
                pace: Pace::Clocked,
                clock: Time(0),
                split_by: vec![],
                can_be_late: false,
            },
            tables: vec![Table::triples()],
            mapping: Mapping::identity(),
            accepts: Accepts::default(),
        });
        self.tell(&description, Reply::Offer(description.clone()));
        self.offers.lock().unwrap().push(description);
    }

    pub fn withdraw_last(&self) {
        let last = self.offers.lock().unwrap().pop().unwrap();
        self.tell(&last, Reply::Withdrawn { iri: last.iri.clone(), source: self.id });
    }

    fn tell(&self, about: &Description, reply: Reply) {
        let mut finds = self.finds.lock().unwrap();
        let matching = finds.iter_mut().filter(|(selector, _)| selector.matches(about));
        matching.for_each(|(_, sink)| sink(reply.clone()));
    }

    pub fn job(&self) -> Job {
        self.opened.1.lock().unwrap().recv_timeout(PATIENCE).unwrap()
    }

    pub fn has_job(&self) -> bool {
        self.opened.1.lock().unwrap().try_recv().is_ok()
    }
}

impl Sources for Node {
    fn open(&self, request: Request, mut reply: ReplySink) -> Box<dyn Subscription> {
        let (sender, orders) = channel();
        if let Request::Find(selector) = request {
            let offers = self.offers.lock().unwrap();
            let matches = offers.iter().filter(|offer| selector.matches(offer));
            matches.for_each(|offer| reply(Reply::Offer(offer.clone())));
            reply(Reply::Settled);
            self.finds.lock().unwrap().push((selector, reply));
        } else {
            self.opened.0.send(Job { request, reply, orders }).unwrap();
        }
        Box::new(Handle(sender))
    }
}

impl Job {
    pub fn order(&self) -> Instruction {
        self.orders.recv_timeout(PATIENCE).unwrap()
    }

    pub fn send(&mut self, reply: Reply) {
        (self.reply)(reply);
    }

    pub fn wait_until_dropped(&self) {
        while self.order() != Instruction::Dropped {}
    }
}

impl Subscription for Handle {
    fn credit(&self, replies: u32) {
        self.0.send(Instruction::Credit(replies)).ok();
    }

    fn wake_at(&self, time: Time) {
        self.0.send(Instruction::WakeAt(time)).ok();
    }

    fn give_up(&self, outputs: Vec<usize>) {
        self.0.send(Instruction::GiveUp(outputs)).ok();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.send(Instruction::Dropped).ok();
    }
}
