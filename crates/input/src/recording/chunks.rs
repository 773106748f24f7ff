//! Numbers, stamps and gathers a recording's events: its rows, or its RDF elements.

use super::events::EventReader;
use super::{Recording, RecordingCut};
use crate::table::NumberMarks;
use crate::{Derived, Deriver};
use eywa_model::{Cells, Chunk, Columns, Diagnostic, Result, Time, TimedRows, Vector};

/// A chunk ends once it has this many rows or cells, or was read from this many bytes.
const CHUNK_ROWS: usize = 4096;
const CHUNK_CELLS: usize = 64 << 10;
const CHUNK_BYTES: usize = 1 << 20;

/// The chunks of a recording. The last has the progress [`Time::END`], unless an error ends them;
/// then every row before the faulty one comes first.
pub struct Chunks {
    recording: Recording,
    events: EventReader,
    deriver: Deriver,
    /// The rows at which a chunk is full.
    most: usize,
    first_position: u64,
    /// The current events that have not been given out or passed over.
    waiting: std::ops::Range<usize>,
    /// The position of the first of those.
    position: u64,
    /// The file's own time of the latest event.
    latest: Option<Time>,
    state: ChunkState,
}

/// The positions and times of the rows of a chunk.
struct ChunkStamps {
    positions: Vec<i64>,
    times: Vec<Time>,
}

enum ChunkState {
    Reading,
    Failed(Diagnostic),
    Done,
}

impl Chunks {
    pub(super) fn new(
        recording: Recording,
        events: EventReader,
        derived: &Derived,
        first_position: u64,
    ) -> Self {
        Self {
            most: (CHUNK_CELLS / recording.0.width).clamp(1, CHUNK_ROWS),
            recording,
            events,
            deriver: derived.deriver(),
            first_position,
            waiting: 0..0,
            position: 0,
            latest: None,
            state: ChunkState::Reading,
        }
    }

    /// Makes chunks smaller than is fastest.
    #[must_use]
    pub fn of_at_most(self, rows: usize) -> Self {
        Self { most: self.most.min(rows).max(1), ..self }
    }

    /// Goes on with a section of a table, whose first row has this position.
    pub(super) fn move_to(&mut self, bytes: &std::ops::Range<u64>, position: u64) -> Option<()> {
        (self.waiting, self.position, self.latest) = (0..0, position, None);
        self.state = ChunkState::Reading;
        self.events.move_to(bytes)
    }

    pub(super) fn number_marks(&self) -> NumberMarks {
        self.events.number_marks()
    }

    /// Roughly how much of the recording has been read, from 0 to 1.
    pub fn fraction_read(&self) -> Option<f64> {
        let fraction =
            |(part, whole): (u64, u64)| if part < whole { part as f64 / whole as f64 } else { 1.0 };
        let of_limit = self.recording.0.cut.limit.map(|limit| fraction((self.position, limit)));
        Some(fraction(self.events.extent()?).max(of_limit.unwrap_or_default()))
    }

    /// The time that `every` gives the event at a position.
    #[inline]
    fn stamp(&self, position: u64) -> Option<Time> {
        self.recording.0.cut.every.map(|every| Time(every.0.saturating_mul(position as i64)))
    }

    /// Moves to the next event that is to be given out, and gives its stamped time.
    fn advance(&mut self) -> Result<Option<Time>> {
        let RecordingCut { from, limit, .. } = self.recording.0.cut;
        while limit.is_none_or(|limit| self.position < limit) {
            if self.waiting.is_empty() {
                self.waiting = 0..self.events.advance()?;
                if self.waiting.is_empty() {
                    break;
                }
            }
            let time = self.events.times().get(self.waiting.start).copied();
            if time >= from {
                if time < std::mem::replace(&mut self.latest, time) {
                    return Err(self.blame(
                        Diagnostic::new("the file changed while it was being read")
                            .help("run the query again; read a file that grows with `follow`"),
                    ));
                }
                if self.position >= self.first_position {
                    let stamp = self.stamp(self.position);
                    if stamp == Some(Time::END) {
                        return Err(self.blame(
                            Diagnostic::new("`every` stamps this row past the end of time")
                                .help("make `every` shorter"),
                        ));
                    }
                    return Ok(stamp.or(time));
                }
                self.position += 1;
            }
            self.waiting.start += 1;
        }
        Ok(None)
    }

    /// Places an error at the next event.
    fn blame(&self, error: Diagnostic) -> Diagnostic {
        error.at(self.events.place_of(self.recording.path(), self.waiting.start))
    }

    /// How many events, from the next on and at most `most`, `advance` would give out one after
    /// the other.
    fn run(&self, most: usize) -> usize {
        let left = self.recording.0.cut.limit.map_or(u64::MAX, |limit| limit - self.position);
        let len = self.waiting.len().min(most).min(left.try_into().unwrap_or(usize::MAX));
        if self.stamp(self.position + len as u64) == Some(Time::END) {
            return 1;
        }
        let times = self.events.times().get(self.waiting.start..self.waiting.start + len);
        let step_back = times.unwrap_or_default().windows(2).position(|two| two[1] < two[0]);
        step_back.map_or(len, |last| last + 1)
    }

    /// Adds rows until the chunk is full, and gives its progress.
    fn fill(&mut self, stamps: &mut ChunkStamps, most: usize) -> Result<Time> {
        let mut bytes = 0;
        while let Some(time) = self.advance()? {
            if stamps.times.len() >= most || bytes >= CHUNK_BYTES {
                return Ok(time);
            }
            let (start, len) = (self.waiting.start, self.run(most - stamps.times.len()));
            let outcome = self.events.read(start..start + len);
            bytes += len * self.events.event_bytes();

            // After an error, only the rows before the faulty one have been read.
            let rows = self.events.rows() - stamps.times.len();
            let positions = self.position..self.position + rows as u64;
            let times = self.events.times().get(start..start + len).unwrap_or_default();
            if len == 1 {
                stamps.positions.extend(std::iter::repeat_n(self.position as i64, rows));
                stamps.times.extend(std::iter::repeat_n(time, rows));
            } else {
                stamps.positions.extend(positions.clone().map(u64::cast_signed));
                match self.stamp(0) {
                    Some(_) => stamps.times.extend(positions.filter_map(|at| self.stamp(at))),
                    None => stamps.times.extend(&times[..rows]),
                }
            }
            outcome?;
            self.latest = times.last().copied();
            self.waiting.start += len;
            self.position += len as u64;
        }
        Ok(Time::END)
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        match std::mem::replace(&mut self.state, ChunkState::Done) {
            ChunkState::Reading => {}
            ChunkState::Failed(error) => return Some(Err(error)),
            ChunkState::Done => return None,
        }
        let (width, most) = (self.recording.0.width, self.most);
        let mut stamps =
            ChunkStamps { positions: Vec::with_capacity(most), times: Vec::with_capacity(most) };
        let progress = match self.fill(&mut stamps, most) {
            Ok(Time::END) => Time::END,
            Ok(progress) => {
                self.state = ChunkState::Reading;
                progress
            }
            Err(mut error) => {
                error.place.get_or_insert_with(|| self.events.place(self.recording.path()));
                let Some(&last) = stamps.times.last() else { return Some(Err(error)) };
                self.state = ChunkState::Failed(error);
                last
            }
        };
        let ChunkStamps { positions, times } = stamps;
        let rows = self.deriver.apply(table_rows(positions, self.events.take(), width), &times);
        Some(Ok(Chunk { rows: TimedRows { rows, times, late: Vec::new() }, progress }))
    }
}

/// Rows of a table's full `width`, whose derived columns have no values yet.
pub(crate) fn table_rows(positions: Vec<i64>, declared: Vec<Vector>, width: usize) -> Columns {
    let len = positions.len();
    let derived = std::iter::repeat_with(|| Cells::Null(len).into());
    let vectors = [Cells::Int(positions).into()].into_iter().chain(declared).chain(derived);
    Columns::from_vectors::<Vector>(len, vectors.take(width))
}
