//! A plain session on a thread of its own, as `eywa run` and an embedding program have it.

use super::Process;
use super::host::{Direction, STACK};
use crate::record::Report;
use crate::rows::line;
use crate::story::{Query, Reporting};
use eywa_clock::{Receiver, Sender};
use eywa_model::Sources;
use eywa_session::{Event, Options, QueryId, Session, Waker};
use eywa_syntax::StandingQuery;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// Dropping it ends the session.
pub struct Client {
    orders: Sender<Direction>,
    waker: Waker,
}

impl Client {
    pub fn start(process: &Process, sources: Arc<dyn Sources>) -> Self {
        let ((orders, received), (tell, told)) = (eywa_clock::channel(), eywa_clock::channel());
        let process = process.clone();
        let work = move || {
            let session = Session::new(sources);
            tell.send(session.waker()).ok();
            run(&process, session, &received);
        };
        eywa_clock::spawn("session", STACK, work).unwrap();
        Self { orders, waker: told.recv().unwrap() }
    }

    pub fn order(&self, order: Direction) {
        self.orders.send(order).ok();
        self.waker.wake();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.waker.wake();
    }
}

fn options(query: &Query) -> Options {
    Options {
        pushdown: query.pushdown.parse().unwrap(),
        max_wait: query.max_wait,
        partial: query.partial,
        lasting: query.lasting,
        changes: query.reporting == Reporting::Changes,
        ..Options::default()
    }
}

fn run(process: &Process, mut session: Session, orders: &Receiver<Direction>) {
    let world = &process.world;
    let mut running = BTreeMap::<QueryId, (usize, StandingQuery)>::new();
    let end = |index: usize| {
        world.record(|record| record.queries[index].ended = Some(world.now()));
    };
    while !process.life.read(|life| life.is_ending) {
        for order in orders.try_iter() {
            match order {
                Direction::Register(index) => {
                    let query = &world.story.queries[index];
                    let parsed = StandingQuery::parse(&query.text(), &query.name).unwrap();
                    world.record(|record| record.queries[index].asked = Some(world.now()));
                    running
                        .insert(session.register(parsed.clone(), options(query)), (index, parsed));
                }
                Direction::Drop(index) => {
                    for (id, _) in running.extract_if(.., |_, (own, _)| *own == index) {
                        session.drop_query(id);
                        end(index);
                    }
                }
                Direction::ReadLogs | Direction::Reload => {}
            }
        }
        // The turn is long, so that a session which forgets an alarm is found out.
        session.turn(Duration::from_secs(3600), &mut |id, event| {
            if !process.life.read(|life| life.is_ending) {
                let (index, query) = &running[&id];
                hear(process, *index, query, event);
            }
        });
    }
    running.values().for_each(|(index, _)| end(*index));
}

fn hear(process: &Process, index: usize, query: &StandingQuery, event: Event<'_>) {
    let (world, now) = (&process.world, process.world.now());
    if let Event::Notice(notice) = &event {
        world.note(format!("{}: {notice}", world.story.queries[index].name));
    }
    world.record(|record| {
        let record = &mut record.queries[index];
        match event {
            Event::Started { .. } => record.started = Some(now),
            Event::Report(report) => record.reports.push(Report::parse(&line(query, report), now)),
            Event::Failed(error) => record.errors.push((now, error.to_string())),
            Event::Finished => record.errors.push((now, "it has finished".into())),
            _ => {}
        }
    });
}
