//! Runs queries over real files, on either engine.

use crate::trickle::Trickle;
use eywa_cluster::{Cluster, Threads, WorkerOptions, WorkerServer};
use eywa_model::{Diagnostic, Duration, Report, Result, Sources};
use eywa_session::{Event, Options, Pushdown, Session, Workers, describe};
use eywa_source::Node;
use eywa_syntax::Query;
use fastrand::Rng;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

/// Only a hang takes this long.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);

pub struct Bench {
    node: Arc<Node>,
    _folder: tempfile::TempDir,
}

/// One, two or three workers, as threads or behind links, as a number has it.
pub fn workers(number: u64) -> Arc<dyn Workers> {
    static SERVERS: LazyLock<[WorkerServer; 3]> = LazyLock::new(|| {
        [(); 3].map(|()| WorkerServer::start("127.0.0.1:0", WorkerOptions::default()).unwrap())
    });
    static CLUSTERS: LazyLock<[Arc<Cluster>; 3]> = LazyLock::new(|| {
        let addresses = SERVERS.each_ref().map(|server| server.address().to_owned());
        [1, 2, 3].map(|count| Cluster::connect(&addresses[..count], None, false).unwrap().into())
    });
    let count = (number % 3) as usize;
    if number.is_multiple_of(4) {
        CLUSTERS[count].clone()
    } else {
        Arc::new(Threads::new(count + 1))
    }
}

/// What the compiled engine made of one query.
#[derive(Default)]
pub struct Run {
    pub reports: Vec<Report>,
    /// It was stopped before its end.
    pub dropped: bool,
}

impl Bench {
    pub fn new(files: &BTreeMap<String, String>) -> Result<Self> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Ok(Self { node: Arc::new(Node::open(&folder.path().join("node.toml"))?), _folder: folder })
    }

    /// Stops after `most` reports.
    pub fn reference(&self, query: &Query, most: usize) -> Result<Vec<Report>> {
        self.reference_for(query, Duration::ZERO, most)
    }

    /// The same, of the results that have lasted so long.
    pub fn reference_for(
        &self,
        query: &Query,
        lasting: Duration,
        most: usize,
    ) -> Result<Vec<Report>> {
        let options = eywa_reference::ReferenceOptions { lasting, ..Default::default() };
        let catalog = describe(&*self.node, query, Duration::ZERO)?;
        let mut reports = Vec::new();
        eywa_reference::run(query, &catalog, &*self.node, options, &mut |report| {
            reports.push(report.clone());
            if reports.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(reports)
    }

    /// All queries in one session. Any but the first may come late, or be dropped on the way.
    pub fn compiled(&self, queries: &[Query], setting: u64) -> Result<Vec<Run>> {
        self.compiled_for(queries, Duration::ZERO, setting, None)
    }

    /// The same, with `--changes` and `--for` unless `lasting` is zero.
    pub fn compiled_for(
        &self,
        queries: &[Query],
        lasting: Duration,
        setting: u64,
        workers: Option<Arc<dyn Workers>>,
    ) -> Result<Vec<Run>> {
        let mut rng = Rng::with_seed(setting);
        let levels = [Pushdown::All, Pushdown::All, Pushdown::Projection, Pushdown::None];
        let pushdown = levels[rng.usize(..levels.len())];
        let options = Options {
            pushdown,
            changes: lasting > Duration::ZERO,
            lasting,
            wait: Duration::ZERO,
            workers,
            ..Options::default()
        };
        let mut turn_for = |index: usize| (index > 0 && rng.u8(..4) == 0).then(|| rng.usize(..10));
        let turns = (0..queries.len()).map(|index| (turn_for(index).unwrap_or(0), turn_for(index)));
        let turns: Vec<_> = turns.collect();

        let node: Arc<dyn Sources> = self.node.clone();
        let piece = Duration::from_millis(rng.i64(1..6) * 250);
        let mut session =
            Session::new(if rng.bool() { node } else { Arc::new(Trickle { node, piece }) });
        let mut runs: Vec<_> = queries.iter().map(|_| Run::default()).collect();
        let (mut ids, mut failure, start) = (vec![None; queries.len()], None, Instant::now());
        for turn in 0.. {
            for (index, &(first, length)) in turns.iter().enumerate() {
                if turn == first {
                    ids[index] = Some(session.register(queries[index].clone(), options.clone()));
                } else if let Some(id) =
                    ids[index].take_if(|_| length.is_some_and(|n| turn > first + n))
                {
                    session.drop_query(id);
                    runs[index].dropped = true;
                }
            }
            if session.is_empty() && turns.iter().all(|(first, _)| *first <= turn) {
                break;
            }
            session.turn(Duration::from_millis(20).to_std(), &mut |id, event| {
                let index = ids.iter().position(|own| *own == Some(id)).expect("a running query");
                match event {
                    Event::Report(report) => runs[index].reports.push(report.clone()),
                    Event::Failed(error) => failure = Some(error),
                    Event::Finished => ids[index] = None,
                    _ => {}
                }
            });
            if start.elapsed() > PATIENCE {
                return Err(Diagnostic::new("the queries do not end"));
            }
        }
        failure.map_or(Ok(runs), Err)
    }
}
