//! What a node counts about its streams.

use crate::offers::Offers;
use crate::stream::{ServedStream, StreamCondition};
use eywa_http::{Metrics, Sample};
use eywa_model::{Diagnostic, Duration, Iri, Time};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

#[derive(Default)]
pub(crate) struct Counters {
    pub rows: Counter,
    pub late: Counter,
    pub ahead: Counter,
    pub rejected: Counter,
    /// Oldest first.
    pub last_rejected: Mutex<VecDeque<RejectedMessage>>,
    pub dropped: Counter,
    /// In microseconds.
    pub lag: Counter,
    /// In nanoseconds.
    pub cpu: Counter,
    /// Of a recorded file, by the reader that moved last.
    pub fraction_read: Mutex<Option<f64>>,
}

/// A stream's figures since its node started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamFigures {
    pub iri: Iri,
    /// The rows that arrived, or that were read from a file. A shared read counts once.
    pub rows: u64,
    pub late: u64,
    /// The rows that were more than a minute ahead of the clock.
    pub ahead: u64,
    /// The messages that were no rows.
    pub rejected: u64,
    /// The rows that the spool could not take.
    pub dropped: u64,
    /// How old the last live row was when it arrived.
    pub lag: Duration,
    pub work_functions: usize,
    /// The processor time that its work functions have used.
    pub cpu: std::time::Duration,
    /// What keeps its answers from being right or current.
    pub problem: Option<Diagnostic>,
    /// Its input is cut off, or has failed.
    pub is_cut_off: bool,
    /// Its input has stopped for good.
    pub has_failed: bool,
}

/// A message that was no row, or whose row has lost a cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RejectedMessage {
    /// When it arrived.
    pub time: Time,
    pub reason: String,
    /// Its first 4 KiB.
    pub message: String,
    pub topic: Option<String>,
}

impl Counter {
    /// Gives the new total.
    pub fn add(&self, count: u64) -> u64 {
        self.0.fetch_add(count, Relaxed).wrapping_add(count)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl StreamFigures {
    pub(crate) fn of(stream: &ServedStream) -> Self {
        let Counters { rows, late, ahead, rejected, dropped, lag, cpu, .. } = &*stream.counters;
        let StreamCondition { outage, problem, failure, .. } = stream.log.condition();
        Self {
            is_cut_off: failure.is_some() || outage.is_some(),
            has_failed: failure.is_some(),
            problem: failure.or(outage).or(problem),
            iri: stream.description.iri.clone(),
            rows: rows.get(),
            late: late.get(),
            ahead: ahead.get(),
            rejected: rejected.get(),
            dropped: dropped.get(),
            lag: Duration(lag.get().cast_signed()),
            cpu: std::time::Duration::from_nanos(cpu.get()),
            work_functions: stream.mailbox.requests(),
        }
    }
}

/// A metric's name, its meaning, and its value for a stream.
type StreamMetric = (&'static str, &'static str, fn(&StreamFigures) -> Sample);

const METRICS: &[StreamMetric] = &[
    ("eywa_source_stream_up", "0 while it has a problem.", |s| s.problem.is_none().into()),
    ("eywa_source_stream_cut_off", "1 while no row can reach it.", |s| s.is_cut_off.into()),
    ("eywa_source_stream_failed", "1 once its input has failed.", |s| s.has_failed.into()),
    ("eywa_source_rows_total", "Rows that arrived or were read.", |s| s.rows.into()),
    ("eywa_source_late_rows_total", "Rows behind progress.", |s| s.late.into()),
    ("eywa_source_ahead_rows_total", "Rows over a minute early.", |s| s.ahead.into()),
    ("eywa_source_rejected_total", "Messages that were no rows.", |s| s.rejected.into()),
    ("eywa_source_dropped_rows_total", "Rows not spooled.", |s| s.dropped.into()),
    ("eywa_source_cpu_seconds_total", "Processor time of its work functions.", |s| {
        Sample::Real(s.cpu.as_secs_f64())
    }),
    ("eywa_source_lag_milliseconds", "The age of the last row on arrival.", |s| {
        (s.lag.0.unsigned_abs() / 1000).into()
    }),
];

pub(crate) fn add_metrics(metrics: Metrics, streams: &[StreamFigures], offers: &Offers) -> Metrics {
    let (standing, graph_cpu) = (offers.limits.lock().standing(), offers.graph_desk.cpu.get());
    let metrics = METRICS.iter().fold(metrics, |metrics, (name, help, sample)| {
        let samples =
            streams.iter().map(|stream| (vec![("stream", stream.iri.to_string())], sample(stream)));
        metrics.with_each(name, help, samples)
    });
    let graph_cpu = Sample::Real(graph_cpu as f64 / 1e9);
    metrics
        .with("eywa_source_graph_cpu_seconds_total", "Processor time of work on graphs.", graph_cpu)
        .with("eywa_source_streams", "Streams on offer.", streams.len())
        .with("eywa_source_work_functions", "Work functions that stand.", standing)
}
