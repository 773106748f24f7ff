//! The state of one [`Sequence`]: for each key, its latest value and that row's time.

use crate::selector::Projector;
use eywa_model::{Cells, Columns, RowSet, Sequence, Time, TimedRows, Value, Vector};

pub(super) struct Carrier {
    /// For each lane, its key and then its value.
    lanes: Vec<Projector>,
    includes_row: bool,
    keys: RowSet,
    latest: Vec<(Value, Time)>,
    /// The bytes of the values' text.
    text: usize,
}

const NOTHING: (Value, Time) = (Value::Null, Time::START);

impl Carrier {
    pub fn new(sequence: &Sequence) -> Self {
        let lanes = sequence.lanes.iter();
        Self {
            lanes: lanes
                .clone()
                .map(|lane| Projector::new(lane.key.iter().chain([&lane.value])))
                .collect(),
            includes_row: sequence.includes_row,
            keys: RowSet::new(lanes.map(|lane| lane.key.len()).max().unwrap_or(0)),
            latest: Vec::new(),
            text: 0,
        }
    }

    /// How many columns [`undo`](Self::undo) takes.
    pub fn undo_width(&self) -> usize {
        2 * self.lanes.len()
    }

    /// For each lane, the number of each row's key, and the rows' values.
    fn read(&mut self, rows: &Columns) -> Vec<(Vec<u32>, std::sync::Arc<Vector>)> {
        let width = self.keys.rows().width();
        let read = self.lanes.iter_mut().map(|lane| {
            let cells = lane.apply(rows);
            (self.keys.intern(&cells.project(0..width)), cells.vectors()[width].clone())
        });
        let read = read.collect();
        self.latest.resize(self.keys.len(), NOTHING);
        read
    }

    #[inline]
    fn set(&mut self, key: u32, latest: (Value, Time)) {
        let text = latest.0.memory();
        self.text =
            self.text + text - std::mem::replace(&mut self.latest[key as usize], latest).0.memory();
    }

    /// Takes rows in time order. Gives their new columns, and those with which to undo that.
    ///
    /// A row that is older than its key's value cannot be put in its place any more. It has no
    /// earlier value, and changes nothing.
    pub fn carry(&mut self, rows: &Columns, times: &[Time]) -> (Columns, Columns) {
        let lanes = self.read(rows);
        let mut seen = vec![Vector::default(); lanes.len()];
        let mut before = vec![(Vector::default(), Vec::with_capacity(times.len())); lanes.len()];
        for (row, &time) in times.iter().enumerate() {
            for ((keys, _), (values, since)) in lanes.iter().zip(&mut before) {
                let (value, latest) = &self.latest[keys[row] as usize];
                values.push(value.clone());
                since.push(*latest);
            }
            for (lane, (keys, _)) in lanes.iter().enumerate() {
                let alike = lanes.iter().filter(|(others, _)| others[row] == keys[row]);
                let own = alike.map(|(_, values)| values.get(row)).filter(Value::is_bound).min();
                let is_in_order = before[lane].1[row] <= time;
                seen[lane].push(match &own {
                    Some(own) if self.includes_row => own.clone(),
                    _ if is_in_order => before[lane].0.get(row),
                    _ => Value::Null,
                });
                if let Some(own) = own.filter(|_| is_in_order) {
                    self.set(keys[row], (own, time));
                }
            }
        }
        let undo =
            before.into_iter().flat_map(|(values, since)| [values, Cells::DateTime(since).into()]);
        (Columns::from_vectors(times.len(), seen), Columns::from_vectors(times.len(), undo))
    }

    /// Goes back to before these rows, which were the last that it took.
    pub fn undo(&mut self, rows: &Columns, undo: &Columns) {
        let lanes = self.read(rows);
        for row in (0..rows.len()).rev() {
            for ((keys, _), before) in lanes.iter().zip(undo.vectors().chunks(2)) {
                let since = before[1].peek(row).as_time().unwrap_or(Time::START);
                self.set(keys[row], (before[0].get(row), since));
            }
        }
    }

    /// Each key, followed by its value.
    pub fn save(&self) -> TimedRows {
        let values: Vector = self.latest.iter().map(|(value, _)| value.clone()).collect();
        let rows = self.keys.rows().clone().beside(Columns::from_vectors(values.len(), [values]));
        TimedRows {
            rows,
            times: self.latest.iter().map(|(_, time)| *time).collect(),
            late: Vec::new(),
        }
    }

    pub fn restore(&mut self, saved: &TimedRows) {
        let width = self.keys.rows().width();
        let Some(values) = saved.rows.vectors().get(width) else { return };
        let keys = self.keys.intern(&saved.rows.project(0..width));
        self.latest.resize(self.keys.len(), NOTHING);
        for (row, key) in keys.into_iter().enumerate() {
            self.set(key, (values.get(row), saved.times[row]));
        }
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + size_of_val(&self.latest[..]) + self.text
    }
}
