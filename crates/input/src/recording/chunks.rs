//! Numbers, stamps and gathers a recording's events: its rows, or its RDF elements.

use super::sort::SortedReader;
use super::{Cut, Recording};
use crate::Derived;
use crate::rdf::decode_element;
use crate::table::{Decoder, TableFile};
use eywa_model::{Chunk, Diagnostic, Place, Result, Rows, Time, TimedRows, Value};

/// A chunk ends once it has this many rows or cells, or was read from this many bytes.
const CHUNK_ROWS: usize = 1024;
const CHUNK_CELLS: usize = 16 << 10;
const CHUNK_BYTES: usize = 256 << 10;

/// Events in time order.
pub(super) enum Events {
    File(Box<TableFile>),
    Rows(SortedReader, Box<Decoder>),
    Elements(SortedReader),
}

/// The chunks of a recording. The last has the progress [`Time::END`], unless an error ends them;
/// then every row before the faulty one comes first.
pub struct Chunks {
    recording: Recording,
    events: Events,
    derived: Derived,
    first_position: u64,
    /// The position of the current event, or else of the next.
    position: u64,
    /// The stamped time of the current event, if that has not been given out.
    waiting: Option<Time>,
    /// The file's own time of the latest event.
    latest: Option<Time>,
    state: State,
}

enum State {
    Reading,
    Failed(Diagnostic),
    Done,
}

impl Events {
    /// Moves to the next event, and gives its time if it has one.
    #[inline]
    fn advance(&mut self) -> Result<Option<Option<Time>>> {
        let (record, decoder) = match self {
            Self::File(file) => match file.advance()? {
                true => file.current(),
                false => return Ok(None),
            },
            Self::Rows(reader, decoder) => match reader.advance()? {
                true => (reader.current().1, &mut **decoder),
                false => return Ok(None),
            },
            Self::Elements(reader) => {
                return Ok(reader.advance()?.then(|| Some(Time(reader.current().0.0))));
            }
        };
        decoder.load(record).map(Some)
    }

    /// Appends the event's rows, and tells how many bytes they came from.
    #[inline]
    fn append(&mut self, position: i64, cells: &mut Vec<Value>) -> Result<usize> {
        let (record, decoder) = match self {
            Self::File(file) => file.current(),
            Self::Rows(reader, decoder) => (reader.current().1, &mut **decoder),
            Self::Elements(reader) => {
                for triple in decode_element(reader.current().1)? {
                    cells.push(Value::Int(position));
                    cells.extend(triple);
                }
                return Ok(reader.current().1.len());
            }
        };
        cells.push(Value::Int(position));
        decoder.row(record, &[], cells)?;
        Ok(record.len())
    }

    fn line(&self) -> u64 {
        match self {
            Self::File(file) => file.line(),
            Self::Rows(reader, _) => reader.current().0.1,
            Self::Elements(_) => 0,
        }
    }
}

impl Chunks {
    pub(super) fn new(
        recording: Recording,
        events: Events,
        derived: Derived,
        first_position: u64,
    ) -> Self {
        let state = State::Reading;
        Self {
            recording,
            events,
            derived,
            first_position,
            position: 0,
            waiting: None,
            latest: None,
            state,
        }
    }

    /// Roughly how much of the recording has been read, from 0 to 1.
    pub fn fraction_read(&self) -> Option<f64> {
        let bytes = match &self.events {
            Events::File(file) => file.extent()?,
            Events::Rows(reader, _) | Events::Elements(reader) => reader.extent(),
        };
        let fraction =
            |(part, whole): (u64, u64)| if part < whole { part as f64 / whole as f64 } else { 1.0 };
        let of_limit = self.recording.0.cut.limit.map(|limit| fraction((self.position, limit)));
        Some(fraction(bytes).max(of_limit.unwrap_or_default()))
    }

    /// Moves to the next event that is to be given out, and gives its stamped time.
    #[inline]
    fn advance(&mut self) -> Result<Option<Time>> {
        let Cut { from, limit, every } = self.recording.0.cut;
        while limit.is_none_or(|limit| self.position < limit) {
            let Some(time) = self.events.advance()? else { break };
            if time < from {
                continue;
            }
            if time < std::mem::replace(&mut self.latest, time) {
                return Err(Diagnostic::new("the file changed while it was being read")
                    .help("run the query again; read a file that grows with `follow`"));
            }
            if self.position >= self.first_position {
                let stamp = every.map(|every| Time(every.0.saturating_mul(self.position as i64)));
                if stamp == Some(Time::END) {
                    return Err(Diagnostic::new("`every` stamps this row past the end of time")
                        .help("make `every` shorter"));
                }
                return Ok(stamp.or(time));
            }
            self.position += 1;
        }
        Ok(None)
    }

    /// Adds rows until the chunk is full, and gives its progress.
    fn fill(&mut self, cells: &mut Vec<Value>, times: &mut Vec<Time>, most: usize) -> Result<Time> {
        let (width, mut bytes) = (self.recording.0.width, 0);
        loop {
            let time = match self.waiting.take() {
                Some(time) => time,
                None => match self.advance()? {
                    Some(time) => time,
                    None => return Ok(Time::END),
                },
            };
            if times.len() >= most || bytes >= CHUNK_BYTES {
                self.waiting = Some(time);
                return Ok(time);
            }
            let start = cells.len();
            bytes += self.events.append(self.position as i64, cells)?;
            self.position += 1;
            if cells.len() > start + width {
                times.resize(cells.len() / width, time);
                continue;
            }
            times.push(time);
            if cells.len() < start + width {
                cells.resize_with(start + width, Value::default);
            }
        }
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        match std::mem::replace(&mut self.state, State::Done) {
            State::Reading => {}
            State::Failed(error) => return Some(Err(error)),
            State::Done => return None,
        }
        let width = self.recording.0.width;
        let most = (CHUNK_CELLS / width).clamp(1, CHUNK_ROWS);
        let (mut cells, mut times) = (Vec::with_capacity(most * width), Vec::with_capacity(most));
        let progress = match self.fill(&mut cells, &mut times, most) {
            Ok(Time::END) => Time::END,
            Ok(progress) => {
                self.state = State::Reading;
                progress
            }
            Err(mut error) => {
                let place = Place::new(self.recording.path().display(), self.events.line(), 0);
                error.place.get_or_insert(place);
                let Some(&last) = times.last() else { return Some(Err(error)) };
                cells.truncate(times.len() * width);
                self.state = State::Failed(error);
                last
            }
        };
        let rows = Rows::from_cells(width, times.len(), cells);
        let rows = rows.ok_or_else(|| Diagnostic::new("a row does not fit its table"));
        Some(rows.map(|rows| Chunk {
            rows: TimedRows {
                rows: self.derived.deriver().apply(rows.into(), &times),
                times,
                late: Vec::new(),
            },
            progress,
        }))
    }
}
