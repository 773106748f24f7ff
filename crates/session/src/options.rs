//! What a caller says about a query, and hears of it.

use eywa_compile::Pushdown;
use eywa_engine::Workers;
use eywa_model::{Diagnostic, Duration, Iri, Report, Rows, Time};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Options {
    pub pushdown: Pushdown,
    /// How long to wait for the query's streams and graphs to be offered.
    pub wait: Duration,
    /// How long to wait for a source that has become unreachable, before going on without it.
    /// With `None` the query waits for good, except for the members of a window over labels.
    pub max_wait: Option<Duration>,
    /// Report before the windows have been open for their whole range.
    pub partial: bool,
    /// Report both what comes and what goes.
    pub changes: bool,
    /// With `changes`, report a result only once it has been there for this long.
    pub lasting: Duration,
    /// The most bytes that the query's windows and operators may hold.
    pub memory_limit: usize,
    /// How far back instants are corrected for late rows. `None` turns that off.
    pub corrections: Option<Duration>,
    /// Begin at this time of the streams' logs, and not at the registration.
    pub history: Option<Time>,
    /// End with this instant.
    pub until: Option<Time>,
    /// Names the query's checkpoints, in a session [with a store](crate::Session::with_store).
    pub key: Option<u64>,
    /// When the query was first registered, if that was earlier.
    pub since: Option<Time>,
    /// An earlier run's [`Status::time`]. The windows are filled again, and it reports from there on.
    pub resume_from: Option<Time>,
    /// That run's [`Status::corrected_until`].
    pub corrected_until: Option<Time>,
    /// With `changes`, what that run's reports add up to. The first report says how its results differ.
    pub results: Option<Rows>,
    /// The streams that its labels matched in an earlier run. Reports mark as missing those of them
    /// that nobody offers.
    pub members: Vec<Iri>,
    /// Ask live streams for their progress this often, so that [`Status::time`] moves on even
    /// while the query has no instant to wait for.
    pub heartbeat: Option<Duration>,
    /// They run the query's keyed operators. With `None` the session's thread does.
    pub workers: Option<Arc<dyn Workers>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            pushdown: Pushdown::default(),
            wait: Duration::from_secs(10),
            max_wait: None,
            partial: false,
            changes: false,
            lasting: Duration::ZERO,
            memory_limit: 1 << 30,
            corrections: Some(Duration::from_secs(86_400)),
            history: None,
            until: None,
            key: None,
            since: None,
            corrected_until: None,
            results: None,
            resume_from: None,
            members: Vec::new(),
            heartbeat: None,
            workers: None,
        }
    }
}

/// Something that happened to a query. `Finished` and `Failed` are its last.
#[derive(Debug)]
pub enum Event<'a> {
    /// It has found its streams and graphs, and runs.
    Started {
        /// The names of a SELECT's variables.
        variables: &'a [String],
        /// When its windows will be full, if it waits for that.
        first_report: Option<Time>,
        /// Its reports may have corrections.
        may_correct: bool,
    },
    /// The streams that its labels match, missing or not. It is told whenever they may have changed.
    Members(&'a [Iri]),
    Warning(Diagnostic),
    /// News for whoever watches: whom it waits for, and when it goes on.
    Notice(String),
    Report(&'a Report),
    /// The answer to [`ask_present`](crate::Session::ask_present), or `None` if it cannot tell.
    Present(Option<&'a Report>),
    /// A wrong clock has come back, so the query's time goes back too. It reports from `at` on,
    /// and counts as registered at `since` if that is earlier than before.
    Rewound {
        at: Time,
        since: Time,
    },
    /// Its streams have ended, and every window is flushed.
    Finished,
    Failed(Diagnostic),
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    /// The rows that sources have sent for it and for the queries that share its streams.
    pub rows: u64,
    /// The late rows of its streams.
    pub late: u64,
    /// The bytes that it holds, with all that it shares.
    pub memory: usize,
    /// No later report has an earlier time.
    pub time: Option<Time>,
    /// The late rows that were due before this have had their corrections.
    pub corrected_until: Option<Time>,
    /// The processor time that it has taken. Queries that share their operators share this evenly.
    pub cpu: std::time::Duration,
    /// The streams that cannot be reached, or that nobody offers, and the address of such a worker.
    pub waiting_for: Vec<Iri>,
    /// Why a stream cannot be reached, or what is wrong with its rows.
    pub problems: Vec<(Iri, Diagnostic)>,
}
