//! Stories that are written out: one stream with a punctual row each second, and four plain queries.

use super::rows::ROOMS;
use super::{
    Clock, Fault, FaultKind, Host, Input, Kind, Row, START, Story, Stream, queries, seconds,
};
use eywa_model::{Duration, Time};

/// The indexes of the hosts.
pub const SOURCE: usize = 1;
pub const CLIENT: usize = 2;
pub const SERVICE: usize = 3;

pub fn at(second: i64) -> Time {
    START + seconds(second)
}

/// The queries start at the second `asked`, and each fault lasts from one second until another.
pub fn story(clock: Clock, asked: i64, faults: &[(i64, i64, FaultKind)]) -> Story {
    let host = |name: &str| Host { name: name.into(), ..Host::default() };
    let hosts = vec![
        Host { is_broker: true, ..host("broker") },
        Host { is_source: true, ..host("source") },
        Host { has_session: true, ..host("client") },
        Host { has_service: true, ..host("service") },
    ];
    let faults = faults.iter().map(|&(from, until, kind)| Fault::new(at(from), at(until), kind));
    let (streams, queries, graphs) = (Vec::new(), Vec::new(), vec![Vec::new()]);
    let mut story = Story {
        hosts,
        streams,
        queries,
        faults: faults.collect(),
        graphs,
        has_small_spools: false,
        end: START,
    };
    story.settle_faults();
    let rows = (1..).map(|id| {
        let (time, room) = (at(id) + Duration::from_millis(500), ROOMS[id as usize % ROOMS.len()]);
        Row { id, room, value: id % 10, sent: time, time, kind: Kind::Punctual, padding: 0 }
    });
    story.streams.push(Stream {
        name: "s0".into(),
        host: SOURCE,
        input: Input::Mqtt,
        clock,
        lateness: seconds(2),
        lag: Duration::ZERO,
        is_member: true,
        rows: rows.take_while(|row| row.sent < story.end - seconds(1)).collect(),
    });
    queries::add_plain(&mut fastrand::Rng::with_seed(0), &mut story, at(asked));
    story
}
