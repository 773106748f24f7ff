//! A file played against the clock. A row's time and position follow from the file and the node's
//! start alone, so any stretch of the past can be worked out again and nothing is stored.

use super::log::changed;
use super::{LogStretch, ReadOutcome, ReadPlan, Start, StreamLog, StreamReader, position_of};
use crate::figures::Counters;
use eywa_input::{Chunks, Derived, Deriver, Recording};
use eywa_model::{
    Cells, Chunk, Columns, Duration, Iri, POSITION, Pace, Result, StreamWork, Time, TimedRows,
};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// A player holds a chunk for as long as it plays, and rows that are due wait while it reads the next.
const CHUNK_ROWS: usize = 1024;
/// How long a player rests once it has caught up. A very fast stream always has a row that is due,
/// and would otherwise take a whole core to play a few rows at a time.
const REST: Duration = Duration(200);

/// The one start of all played files of a node. It counts the time that has passed, so a step of
/// the system's clock neither skips rows nor lets them loose at once.
#[derive(Default)]
pub(crate) struct PlayClock(OnceLock<(Time, Instant)>);

pub(crate) struct Played {
    pub iri: Iri,
    pub recording: Recording,
    pub derived: Derived,
    pub width: usize,
    pub speed: f64,
    pub looped: bool,
    pub clock: Arc<PlayClock>,
    pub counters: Arc<Counters>,
    pub known: Known,
}

/// What the first reader finds out for all the others.
#[derive(Default)]
pub(crate) struct Known {
    fingerprint: OnceLock<u64>,
    first_time: OnceLock<Time>,
    lap: OnceLock<Lap>,
}

/// One round through the file, with the gap before the next.
#[derive(Clone, Copy)]
struct Lap {
    /// In the file's time.
    length: Duration,
    positions: u64,
}

struct Player {
    log: Arc<Played>,
    start: Time,
    chunks: Chunks,
    /// For derived columns that depend on the time at which a row is played.
    deriver: Option<Deriver>,
    /// Rows as the file has them. Those before `taken` have been played.
    rows: TimedRows,
    taken: usize,
    lap: u64,
    /// The last time and position read in this lap, and the number of different times.
    seen: Option<(Time, u64, i64)>,
    position: u64,
    told: Time,
    rests_until: Time,
}

impl PlayClock {
    /// Starts the clock, unless it runs already.
    pub fn start(&self) -> Time {
        self.0.get_or_init(|| (Time::now(), eywa_clock::instant())).0
    }

    fn now(&self) -> Time {
        self.0.get().map_or_else(Time::now, |(start, instant)| {
            *start + Duration::from_std(eywa_clock::since(*instant))
        })
    }
}

impl Played {
    fn fingerprint(&self) -> Result<u64> {
        let now = self.recording.fingerprint()?;
        let unchanged = *self.known.fingerprint.get_or_init(|| now) == now;
        if unchanged {
            return Ok(now);
        }
        Err(changed(&self.iri).help("restart the source to play the new file"))
    }

    /// Counting from the start keeps positions rising when the source restarts.
    fn first_position(&self) -> u64 {
        self.clock.start().0.max(0).cast_unsigned()
    }

    /// A lap and a position in it, with nothing before them that a reader wants.
    fn locate(&self, position: u64, from: Time) -> (u64, u64) {
        let position = position.saturating_sub(self.first_position());
        let Some(lap) = self.known.lap.get() else {
            let may_skip = !self.looped && self.known.first_time.get().is_some();
            return (0, if may_skip { position } else { 0 });
        };
        let lap_at = |time: Time| {
            ((time - self.clock.start()).0 as f64 * self.speed / lap.length.0 as f64) as u64
        };
        let by_position = (position / lap.positions, position % lap.positions);
        // One lap less makes up for rounding.
        let by_time = (lap_at(from).saturating_sub(1), 0);
        by_position.max(by_time).min((lap_at(self.clock.now()), lap.positions - 1))
    }

    fn open(&self, position: u64) -> Result<Chunks> {
        self.fingerprint()?;
        Ok(self.recording.read(position, &vec![true; self.width])?.of_at_most(CHUNK_ROWS))
    }
}

impl StreamLog for Played {
    fn pace(&self) -> Pace {
        Pace::Played
    }

    fn clock(&self) -> Time {
        self.clock.now()
    }

    fn start(&self, work: &StreamWork) -> Result<Start> {
        let (fingerprint, began) = (self.fingerprint()? as u32, self.clock.start());
        if work.resume.is_some_and(|old| old.incarnation >> 32 != u64::from(fingerprint)) {
            return Err(changed(&self.iri));
        }
        let incarnation = u64::from(fingerprint) << 32 | u64::from(began.0 as u32);
        let mut start = Start::new(work, incarnation, self.first_position());
        start.lacks_rows_before(began, work);
        if start.dropped > 0 {
            start.from = start.from.max(start.cursor.progress);
        }
        let from = if work.history { start.from } else { start.from.max(start.since) };
        Ok(Start { from, since: Time::START, history: false, ..start })
    }

    fn read(self: Arc<Self>, plan: &ReadPlan) -> Result<Box<dyn StreamReader>> {
        let start = self.clock.start();
        let (lap, within) = self.locate(plan.position, plan.from);
        Ok(Box::new(Player {
            start,
            chunks: self.open(within)?,
            deriver: self.derived.uses_time().then(|| self.derived.deriver()),
            rows: TimedRows::new(self.width),
            taken: 0,
            lap,
            seen: None,
            position: 0,
            told: Time::START,
            rests_until: Time::START,
            log: self,
        }))
    }
}

impl Player {
    /// The played time of the next row, after reading on if need be.
    fn next_time(&mut self) -> Result<Time> {
        loop {
            if let Some(time) = self.rows.times.get(self.taken) {
                return Ok(self.played(*time));
            }
            match (self.chunks.next().transpose()?, self.seen) {
                (Some(chunk), _) => self.take(chunk.rows),
                (None, Some(seen)) if self.log.looped => self.begin_lap(seen)?,
                (None, _) => return Ok(Time::END),
            }
        }
    }

    fn take(&mut self, rows: TimedRows) {
        if let (Some(&first), Some(&last)) = (rows.times.first(), rows.times.last()) {
            self.log.known.first_time.get_or_init(|| first);
            let before = self.seen.map_or(1, |(last, _, times)| times + i64::from(first != last));
            let changes = rows.times.windows(2).filter(|two| two[0] != two[1]).count() as i64;
            self.seen = Some((last, position_of(&rows, rows.len() - 1), before + changes));
        }
        (self.rows, self.taken) = (rows, 0);
    }

    /// The next lap follows after the mean gap between the file's times, or else a second.
    fn begin_lap(&mut self, (last, position, times): (Time, u64, i64)) -> Result<()> {
        let span = last - *self.log.known.first_time.get_or_init(|| last);
        let gap = span.0.checked_div(times - 1).unwrap_or(Duration::from_secs(1).0);
        let lap = Lap { length: Duration(span.0.saturating_add(gap)), positions: position + 1 };
        self.log.known.lap.get_or_init(|| lap);
        self.chunks = self.log.open(0)?;
        (self.lap, self.seen) = (self.lap + 1, None);
        Ok(())
    }

    fn played(&self, time: Time) -> Time {
        let known = &self.log.known;
        let laps = known.lap.get().map_or(0.0, |lap| lap.length.0 as f64 * self.lap as f64);
        let within = known.first_time.get().map_or(0, |first| (time - *first).0);
        self.start + Duration(((laps + within as f64) / self.log.speed).round() as i64)
    }

    /// The rows of the chunk at hand that are due.
    fn play(&mut self, now: Time) -> TimedRows {
        let laps = self.log.known.lap.get().map_or(0, |lap| lap.positions.wrapping_mul(self.lap));
        let base = self.log.first_position().wrapping_add(laps);
        let played = self.rows.times[self.taken..].iter().map(|time| self.played(*time));
        let times: Vec<Time> = played.take_while(|time| *time <= now).collect();
        let due = self.taken..self.taken + times.len();
        let position = |row| base.wrapping_add(position_of(&self.rows, row)).cast_signed();
        let positions: Vec<i64> = due.clone().map(position).collect();
        let Some(last) = positions.last() else { return TimedRows::new(self.log.width) };
        (self.taken, self.position) = (due.end, last.cast_unsigned().wrapping_add(1));

        let mut vectors = self.rows.rows.slice(due).into_vectors();
        vectors[POSITION] = Arc::new(Cells::Int(positions).into());
        let mut rows = Columns::from_vectors(times.len(), vectors);
        if let Some(deriver) = &mut self.deriver {
            rows = deriver.apply(rows, &times);
        }
        TimedRows { rows, times, late: Vec::new() }
    }
}

impl StreamReader for Player {
    fn next(&mut self, _: Option<Time>) -> Result<ReadOutcome> {
        let (due, now) = (self.next_time()?, self.log.clock.now());
        let wake = due.max(self.rests_until);
        if wake > now && due == self.told {
            return Ok(ReadOutcome::Wait(eywa_clock::instant().checked_add((wake - now).to_std())));
        }
        let rows = self.play(now);
        self.log.counters.rows.add(rows.len() as u64);
        self.told = self.next_time()?;
        if self.told > now && !rows.is_empty() {
            self.rests_until = now + REST;
        }
        Ok(ReadOutcome::Read(LogStretch::of_file(Chunk { rows, progress: self.told })))
    }

    fn position(&self) -> u64 {
        self.position
    }
}
