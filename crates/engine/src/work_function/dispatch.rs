//! Finds the scans that want a row. Many outputs each want the rows with one value of a column, as
//! a query for each sensor does, so those are found by that value and not by trying every filter.

use super::RowCost;
use super::scan::{OutputScan, PlacedRows};
use crate::selector::Projector;
use eywa_model::{Columns, Comparison, Expr, Function, RowSet, Time, Value, Vector};

/// With fewer scans than this for one expression, it is quicker to let each filter all rows.
const WORTHWHILE: usize = 4;

pub(super) struct Dispatch {
    /// The scans that see every row.
    unindexed: Vec<usize>,
    indexes: Vec<ScanIndex>,
    /// For each scan, its rows of the stretch in hand.
    rows: Vec<Vec<u32>>,
}

/// An expression that filters compare with constants, and the scans that want each value.
struct ScanIndex {
    key: Projector,
    values: RowSet,
    wanting: Vec<Vec<usize>>,
}

impl Dispatch {
    /// For the scans that are `used`.
    pub fn new(scans: &[OutputScan], is_used: impl Fn(usize) -> bool) -> Self {
        let (mut unindexed, mut keys) =
            (Vec::new(), Vec::<(Expr, Vec<(usize, Vec<Value>)>)>::new());
        for (number, OutputScan { output, .. }) in
            scans.iter().enumerate().filter(|(number, _)| is_used(*number))
        {
            match output.select.filter.iter().find_map(index_of) {
                Some((key, values)) => match keys.iter_mut().find(|(own, _)| *own == key) {
                    Some((_, scans)) => scans.push((number, values)),
                    None => keys.push((key, vec![(number, values)])),
                },
                None => unindexed.push(number),
            }
        }
        let few = keys.extract_if(.., |(_, scans)| scans.len() < WORTHWHILE);
        unindexed.extend(few.flat_map(|(_, scans)| scans).map(|(number, _)| number));
        let indexes = keys.into_iter().map(|(key, scans)| ScanIndex::new(&key, scans)).collect();
        Self { unindexed, indexes, rows: vec![Vec::new(); scans.len()] }
    }

    /// The most that a row costs. In each index it reaches only the scans for its own value.
    pub fn cost(&self, scans: &[OutputScan]) -> RowCost {
        let costs: Vec<_> = scans.iter().map(|scan| RowCost::of(&scan.output)).collect();
        let sum = |scans: &Vec<usize>| {
            scans.iter().map(|scan| costs[*scan]).fold(RowCost::default(), RowCost::plus)
        };
        let most = |index: &ScanIndex| {
            index.wanting.iter().map(sum).fold(RowCost::default(), RowCost::max)
        };
        self.indexes.iter().map(most).fold(sum(&self.unindexed), RowCost::plus)
    }

    pub fn feed(&mut self, stretch: PlacedRows<'_>, scans: &mut [OutputScan]) {
        self.unindexed.iter().for_each(|scan| scans[*scan].take(stretch));
        let mut wanted = Vec::new();
        for ScanIndex { key, values, wanting } in &mut self.indexes {
            for (row, value) in (0..).zip(values.find(&key.apply(&stretch.rows.rows))) {
                for scan in wanting.get(value as usize).into_iter().flatten() {
                    wanted.extend(self.rows[*scan].is_empty().then_some(*scan));
                    self.rows[*scan].push(row);
                }
            }
        }
        for scan in wanted {
            let rows = &mut self.rows[scan];
            let positions: Vec<_> =
                rows.iter().map(|row| stretch.positions[*row as usize]).collect();
            scans[scan].take(PlacedRows { rows: &stretch.rows.take(rows), positions: &positions });
            rows.clear();
        }
    }
}

impl ScanIndex {
    fn new(key: &Expr, scans: Vec<(usize, Vec<Value>)>) -> Self {
        let (mut values, mut wanting) = (RowSet::new(1), Vec::<Vec<usize>>::new());
        for (scan, own) in scans {
            let numbers =
                values.intern(&Columns::from_vectors(own.len(), [Vector::from_iter(own)]));
            wanting.resize(values.len(), Vec::new());
            for number in numbers {
                let scans = &mut wanting[number as usize];
                scans.extend(Some(scan).filter(|scan| scans.last() != Some(scan)));
            }
        }
        Self { key: Projector::new([key]), values, wanting }
    }
}

/// An expression, and the values of which it must have one for `filter` to hold.
fn index_of(filter: &Expr) -> Option<(Expr, Vec<Value>)> {
    let Expr::Call(function, arguments) = filter else { return None };
    match (function, arguments.as_slice()) {
        (Function::SameTerm, [key, Expr::Const(value)]) => Some((key.clone(), vec![value.clone()])),
        (Function::InSet(keys), [key]) => {
            Some((key.clone(), keys.iter().flatten().cloned().collect()))
        }
        (Function::Compare(Comparison::Equal), [key, value @ Expr::Const(_)]) => {
            let of = |expr: &Expr| Expr::call(Function::EqualityKey, [expr.clone()]);
            Some((of(key), vec![of(value).eval(&[], Time::default())]))
        }
        _ => None,
    }
}
