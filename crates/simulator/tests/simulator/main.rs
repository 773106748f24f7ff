//! Runs real sources, spools, brokers, sessions and the service in one process, in simulated time,
//! and holds their answers to the reference evaluator.
//!
//! ```sh
//! cargo test -p eywa-simulator                    # two dozen seeds, and `scenarios.rs`
//! EYWA_SEEDS=500 cargo test -p eywa-simulator
//! EYWA_FIRST_SEED=17 EYWA_SEEDS=1 cargo test -p eywa-simulator promises -- --nocapture
//! ```
//!
//! A seed draws a `story`: hosts, streams and their rows, queries, and faults. The `world` plays it
//! and keeps a `record`, and `check` holds that to the promises below. The product is used from the
//! outside, through node files, query text, the service's API and reports as JSON. Only `rows.rs`
//! knows how rows pass between a source and a client.
//!
//! | Promise | Checked in |
//! |---|---|
//! | Each accepted row is logged once, in order, with its time or a true stamp. One that is years ahead is not. | `check/log.rs` |
//! | No break, silent link, pause, crash, wrong device or brief step of a clock makes a punctual row late. | `check/log.rs` |
//! | Reports equal the reference evaluator's over the logged rows since the registration, and none is lacking or repeated. With `--changes` they add up to its results, across all faults. | `check/answers.rs` |
//! | With their corrections, they equal a run over the sorted rows. A query for what is new gives each result of that run once. | `check/late.rs` |
//! | They may differ only while marked `missing` or `dropped`, around an edit of a graph or of labels, and while a wrong clock is followed. | `check/scope.rs` |
//! | No result is removed that does not stand. A small spool costs no row unless a break outlasts half of it. | `check/reports.rs` |
//! | Once faults have healed, a query catches up, also over a stream that has fallen silent. | `check/scope.rs` |
//! | A query that has started never fails, and its times go back only with `dropped` after a wrong clock. | `check/reports.rs` |
//! | A window that lacks a row which the MQTT broker forgot, or which was stamped after a break, is marked. No mark is without a cause. | `check/reports.rs` |
//! | Which reports a break marks; `waiting` after a minute, once; time starts anew once. | `scenarios.rs` |
//! | Report numbers have no gaps, and a report that was seen is the same after a restart. | `world/service.rs` |
//! | No thread panics, spins or hangs, and a process that is told to end does. | `world/scheduler.rs`, `world/host.rs` |
//!
//! To add a kind of query, add a line to `SHAPES` in `story/queries.rs`. A fault is a variant of
//! `FaultKind` and an arm of `World::inflict`. A stronger promise about answers mostly removes an
//! excuse from `check/scope.rs`.
//!
//! It does not run ZeroMQ, keys, the MQTT and HTTP protocols, outputs, databases, a full disk, or a
//! power cut. Threads take turns only where they wait, so it finds no race between two waits.

mod check;
mod record;
mod rows;
mod scenarios;
mod seeds;
mod story;
mod world;
