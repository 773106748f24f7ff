//! Finds the columns that tell the sensors apart.
//!
//! Names suggest, and the rows decide: two rows of one sensor, quantity and time show that some
//! other column is still needed.

use super::{Evidence, Roles};
use crate::init::Draft;
use crate::init::columns::DraftColumn;
use eywa_model::Type;
use std::cmp::Reverse;

/// The most columns that name a sensor together.
const MAX_PARTS: usize = 5;

struct SensorSearch<'a> {
    evidence: &'a Evidence<'a>,
    roles: &'a Roles,
    /// The columns that hold readings, and those that may name something.
    amounts: Vec<usize>,
    labels: Vec<usize>,
}

impl Evidence<'_> {
    pub(super) fn sensor(&self, roles: &Roles, draft: &mut Draft) -> Vec<usize> {
        let is_amount = |at: &usize| self.is_amount(*at) && !self.columns[*at].source.is_inherited;
        let is_label = |at: &usize| {
            let column @ DraftColumn { source, profile, kind, .. } = &self.columns[*at];
            let is_text = *kind == Type::String && column.number.is_none();
            let is_number = source.words.names_identifier() && column.has_no_fractions();
            (is_text || is_number)
                && *kind != Type::Boolean
                && profile.values > 0
                && !self.is_time(*at)
        };
        let amounts = self.free(roles).filter(is_amount).collect();
        let search = SensorSearch {
            evidence: self,
            roles,
            amounts,
            labels: self.free(roles).filter(is_label).collect(),
        };
        let mut sensor = Vec::from_iter(search.likeliest());
        search.add_devices(&mut sensor);
        if self.has_topics {
            // A gateway's topic can carry several devices' messages.
            sensor.retain(|at| search.names_device(*at) && self.columns[*at].profile.varies());
            return sensor;
        }
        while sensor.len() < MAX_PARTS
            && let Some(part) = search.remedy(&sensor)
        {
            sensor.push(part);
        }
        search.doubt(&sensor, draft);
        sensor
    }
}

impl SensorSearch<'_> {
    fn column(&self, at: usize) -> &DraftColumn {
        &self.evidence.columns[at]
    }

    fn rank(&self, at: usize) -> Option<u8> {
        self.column(at).source.words.sensor_rank()
    }

    fn names_device(&self, at: usize) -> bool {
        self.rank(at) == Some(3) || self.column(at).source.words.is("channel id")
    }

    fn gaps(&self, at: usize) -> usize {
        self.evidence.gaps(at, &self.amounts)
    }

    /// How many rows have the time, the quantity and the `sensor` of an earlier one.
    fn repeats(&self, sensor: &[usize]) -> usize {
        let (evidence, known) = (self.evidence, [sensor, self.roles.property.as_slice()].concat());
        if self.roles.time.is_empty() {
            0
        } else {
            evidence.rows.len() - evidence.distinct(&known, true)
        }
    }

    fn likeliest(&self) -> Option<usize> {
        let rows = self.evidence.rows.len();
        let is_snapshot = 2 * self.repeats(&[]) >= rows || self.roles.time.is_empty();
        let has_device = self.labels.iter().any(|at| self.rank(*at) == Some(3));
        let ranked = self.labels.iter().filter_map(|&at| {
            let (rank, profile, gaps) = (self.rank(at)?, &self.column(at).profile, self.gaps(at));
            let may_be_row_id = profile.is_unique() && rank < 3;
            let is_row_id = may_be_row_id && (profile.counts_rows() || !(is_snapshot || rank == 2));
            // Sensors that report in turn change from row to row, unlike a state.
            let takes_turns = profile.varies()
                && 10 * profile.changes >= 8 * (profile.values - 1)
                && profile.values >= 2 * profile.distinct.len() as u64;
            let doubts =
                (10 * gaps > rows, rank == 0 && has_device, !profile.varies(), may_be_row_id);
            let is_likely = (rank > 0 || takes_turns) && !is_row_id && 2 * gaps < rows;
            is_likely.then_some((doubts, Reverse(rank), gaps, at))
        });
        ranked.min().map(|(.., at)| at)
    }

    /// A sensor's name may hold only within its station, or its channel.
    fn add_devices(&self, sensor: &mut Vec<usize>) {
        for &at in &self.labels {
            let DraftColumn { source, profile, .. } = self.column(at);
            let is_whole = !profile.is_unique() && self.gaps(at) == 0;
            let kinds = |columns: &[usize]| self.evidence.distinct(columns, false);
            // The `id` of a message stands in all its rows, and those have one time.
            let is_of_message = self.rank(at) != Some(3)
                && source.is_inherited
                && self.evidence.distinct(&[at], true) == kinds(&[at]);
            if self.names_device(at)
                && is_whole
                && !is_of_message
                && sensor.len() < MAX_PARTS
                && kinds(&[sensor, &[at][..]].concat()) > kinds(sensor)
            {
                sensor.push(at);
            }
        }
    }

    /// The column that best tells apart the rows that still repeat.
    fn remedy(&self, sensor: &[usize]) -> Option<usize> {
        let (rows, left) = (self.evidence.rows.len(), self.repeats(sensor));
        let times = if left > 0 { self.evidence.distinct(&[], true) } else { return None };
        let is_shared = |at: &&usize| {
            let profile = &self.column(**at).profile;
            !profile.is_unique() || 2 * profile.values < rows as u64 || times == 1
        };
        // A number is a label only if it has about as many values as a time has rows.
        let is_few = |at: &&usize| {
            let column = self.column(**at);
            let is_few = column.profile.distinct.len() <= (2 * rows.div_ceil(times)).min(rows / 2);
            is_few && column.has_no_fractions() && !column.source.words.names_quantity()
        };
        let may_tell = |at: &&usize| {
            let words = &self.column(**at).source.words;
            self.rank(**at).is_some() || words.property_rank().is_some() || words.is("model")
        };
        let spare = self.labels.iter().filter(is_shared).chain(self.amounts.iter().filter(is_few));
        let tried = spare.filter(may_tell).filter_map(|&at| {
            let fewer = self.repeats(&[sensor, &[at]].concat());
            // A few repeats may be mere chance, or rows that were logged twice.
            let helps = 10 * (left - fewer) >= rows || (fewer == 0 && 50 * left >= rows);
            helps.then_some((!self.labels.contains(&at), fewer, Reverse(self.rank(at)), at))
        });
        tried.min().map(|(.., at)| at)
    }

    fn doubt(&self, sensor: &[usize], draft: &mut Draft) {
        for &at in sensor {
            let label = self.column(at).label();
            if self.gaps(at) > 0 {
                draft.doubt(format!(
                    "some rows have no `{label}`, and have `-` in its place in their sensor's name"
                ));
            } else if self.rank(at).is_none_or(|rank| rank == 0) {
                draft.doubt(format!(
                    "`{label}` is taken to tell the sensors apart, which its name does not show: \
                     --sensor chooses"
                ));
            }
        }
        if self.repeats(sensor) > 0 {
            draft.doubt(
                "some rows have the same time and sensor. If they are different sensors or \
                 quantities, or the time has more parts, name the columns with --sensor, \
                 --property or --time"
                    .into(),
            );
        }
        let may_be_sensor = |at: &&usize| {
            let profile = &self.column(**at).profile;
            sensor.is_empty()
                && self.rank(**at).is_some()
                && profile.varies()
                && !profile.is_unique()
        };
        let may_number_sensors = |at: &&usize| {
            let column @ DraftColumn { source, profile, .. } = self.column(**at);
            profile.cycles() && column.has_no_fractions() && !source.words.names_quantity()
        };
        let mut others = self.labels.iter().chain(self.amounts.iter().filter(may_number_sensors));
        if let Some(label) = others.find(may_be_sensor).map(|at| self.column(*at).label()) {
            draft.doubt(format!(
                "all rows are taken for one sensor's: if `{label}` tells sensors apart, name it with \
                 --sensor"
            ));
        }
    }
}
