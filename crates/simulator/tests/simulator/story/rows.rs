//! The rows that a stream's devices send.

use super::{Clock, Input, START, Stream, between, pick, seconds};
use eywa_model::{Duration, Time};
use fastrand::Rng;

pub const ROOMS: [&str; 3] = ["hall", "lab", "shop"];

#[derive(Clone, Debug)]
pub struct Row {
    /// Names the reading. A repeated row has the same.
    pub id: i64,
    pub room: &'static str,
    pub value: i64,
    /// When it is sent.
    pub sent: Time,
    /// What its `time` column says. A stream that stamps rows on arrival does not read that.
    pub time: Time,
    pub kind: Kind,
    /// The bytes of a column that no query reads, which fill a small spool.
    pub padding: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It is sent well within the stream's `lateness`.
    Punctual,
    Late,
    /// Its device's clock is hours behind, or at 1970.
    Ancient,
    /// Its time is some seconds ahead.
    Early,
    /// Its time is 75 years ahead.
    Absurd,
    /// The row before it, once more.
    Repeated,
    Retained,
}

impl Row {
    pub const HEADER: &str = "id,room,v,time,spare,padding\n";

    pub fn line(&self) -> String {
        let Self { id, room, value, time, padding, .. } = self;
        format!("{id},{room},{value},{time},1,{}\n", "x".repeat(*padding))
    }
}

pub(super) fn draw(rng: &mut Rng, stream: &mut Stream, end: Time) {
    // Only a clock can close the windows of a stream that has fallen silent.
    let falls_silent = stream.clock != Clock::Data && rng.u8(..4) == 0;
    let last = end - seconds(if falls_silent { 30 } else { 1 });
    let mean_gap = (end - START).0 / rng.i64(25..60);
    let odd_share = pick(rng, &[0, 10, 25]);
    let mut sent = START + seconds(1);
    while sent < last {
        let is_calm = sent > last - seconds(12);
        let burst = if rng.u8(..20) == 0 { rng.usize(2..7) } else { 1 };
        for _ in 0..burst {
            let is_odd = !is_calm && rng.u8(..100) < odd_share;
            let kind = if is_odd { draw_odd_kind(rng, stream) } else { Kind::Punctual };
            let row = draw_row(rng, stream, sent, kind);
            stream.rows.push(row);
        }
        let longest = match rng.u8(..30) {
            _ if sent > end - seconds(28) => seconds(2),
            0 => seconds(10),
            _ => Duration(2 * mean_gap),
        };
        sent = sent + between(rng, Duration::from_millis(1), longest.min(seconds(10)));
        // Rows on the edges of windows are the ones that are most easily miscounted.
        if rng.u8(..5) == 0 {
            sent = Time((sent.0 / 1_000_000 + 1) * 1_000_000);
        }
    }
}

fn draw_odd_kind(rng: &mut Rng, stream: &Stream) -> Kind {
    use Kind::*;
    match pick(rng, &[Late, Late, Late, Late, Ancient, Early, Early, Absurd, Repeated, Retained]) {
        Retained if stream.input == Input::Mqtt => Retained,
        Repeated if !stream.rows.is_empty() => Repeated,
        Retained | Repeated => Late,
        _ if stream.clock == Clock::Arrival => Punctual,
        // A stream that follows its data takes its first rows at their word.
        Ancient | Absurd if stream.clock == Clock::Data && stream.rows.len() < 3 => Punctual,
        kind => kind,
    }
}

fn draw_row(rng: &mut Rng, stream: &Stream, sent: Time, kind: Kind) -> Row {
    let behind = match kind {
        Kind::Punctual if rng.u8(..4) == 0 => between(rng, Duration::ZERO, Duration(400_000)),
        Kind::Punctual => Duration::ZERO,
        Kind::Late => between(rng, seconds(1), seconds(14)),
        Kind::Ancient => pick(rng, &[seconds(2 * 3600), sent - stream.lag - Time(0)]),
        Kind::Early => between(rng, seconds(-8), seconds(-1)),
        Kind::Absurd => seconds(-75 * 365 * 86_400),
        Kind::Retained => seconds(pick(rng, &[8, 600, 86_400])),
        Kind::Repeated => return Row { sent, kind, ..stream.rows[stream.rows.len() - 1].clone() },
    };
    let (id, time) = (stream.rows.len() as i64, sent - stream.lag - behind);
    Row { id, room: pick(rng, &ROOMS), value: rng.i64(0..10), sent, time, kind, padding: 0 }
}
