//! Finds what each column is for: naming the sensor, naming the quantity, or holding readings.

mod sensor;

use super::Draft;
use super::columns::DraftColumn;
use super::profile::digest;
use eywa_model::{Time, Type};
use foldhash::HashSet;

/// All are indexes of columns.
#[derive(Default)]
pub(super) struct Roles {
    pub time: Vec<usize>,
    pub sensor: Vec<usize>,
    /// Those of the sensor's columns that some rows lack.
    pub optional: Vec<usize>,
    pub property: Option<usize>,
    /// The readings whose quantity `property` names.
    pub named: Vec<usize>,
    /// The one that the first query asks about comes first.
    pub readings: Vec<usize>,
    /// The cell of `property` that the first query asks about.
    pub asked: Option<String>,
}

pub(super) struct Evidence<'a> {
    pub columns: &'a [DraftColumn],
    pub rows: &'a [(Option<Time>, Vec<u32>)],
    /// The messages' topics tell sensors apart, so the columns need not.
    pub has_topics: bool,
}

impl Evidence<'_> {
    /// Completes what the time and the user's hints have begun.
    pub fn assign(&self, mut roles: Roles, draft: &mut Draft) -> Roles {
        if roles.property.is_none() {
            roles.property = self.property(&roles);
        }
        if roles.sensor.is_empty() {
            roles.sensor = self.sensor(&roles, draft);
        }
        let amounts: Vec<_> = self.free(&roles).filter(|at| self.is_amount(*at)).collect();
        roles.optional =
            roles.sensor.iter().copied().filter(|at| self.gaps(*at, &amounts) > 0).collect();
        let hinted = roles.readings.clone();
        let mut others: Vec<_> =
            self.free(&roles).filter(|at| !hinted.contains(at) && self.is_reading(*at)).collect();
        if others.is_empty() && hinted.is_empty() {
            others.extend(
                self.free(&roles).filter(|at| self.columns[*at].profile.values > 0).take(1),
            );
        }
        others.sort_by_key(|at| self.rank(*at, roles.property.is_some()));
        roles.readings.extend(others);
        if roles.readings.is_empty() {
            roles.readings.extend(
                roles.sensor.pop().or(roles.property.take()).or(roles.time.first().copied()),
            );
        }
        self.name_quantities(&mut roles);
        if !roles.readings.first().is_some_and(|at| self.is_amount(*at)) {
            draft.doubt(
                "no column holds numbers that seem to be readings: --reading names one".into(),
            );
        }
        roles
    }

    fn free(&self, roles: &Roles) -> impl Iterator<Item = usize> + use<> {
        let taken = [&roles.time[..], &roles.sensor, roles.property.as_slice()].concat();
        (0..self.columns.len()).filter(move |at| !taken.contains(at))
    }

    fn is_time(&self, at: usize) -> bool {
        let DraftColumn { kind, source, profile, .. } = &self.columns[at];
        let all = |test: fn(&str) -> bool| profile.distinct.keys().take(20).all(|cell| test(cell));
        matches!(kind, Type::Date | Type::DateTime)
            || all(super::cells::is_date)
            || all(super::cells::is_time_of_day)
            || ((source.words.names_time() || source.words.names_other_time())
                && all(super::cells::is_epoch))
    }

    /// Whether it holds numbers that measure something.
    fn is_amount(&self, at: usize) -> bool {
        let column @ DraftColumn { source, profile, .. } = &self.columns[at];
        let is_label = column.has_no_fractions()
            && !source.words.names_quantity()
            && (source.words.names_identifier()
                || (source.words.names_counter() && profile.is_unique()));
        (column.is_number() || column.number.is_some())
            && profile.values > 0
            && !is_label
            && !self.is_time(at)
    }

    fn is_reading(&self, at: usize) -> bool {
        let DraftColumn { source, profile, kind, .. } = &self.columns[at];
        let is_state = *kind == Type::String
            && (source.words.names_value() || (profile.varies() && !profile.is_unique()))
            && !source.words.names_identifier()
            && source.words.sensor_rank().is_none_or(|rank| rank == 0)
            && source.words.property_rank().is_none()
            && !self.is_time(at);
        !source.is_inherited
            && profile.values > 0
            && (self.is_amount(at) || *kind == Type::Boolean || is_state)
    }

    /// The lowest is the best for a first query.
    fn rank(&self, at: usize, has_property: bool) -> impl Ord + use<> {
        let column @ DraftColumn { source, profile, .. } = &self.columns[at];
        let words = &source.words;
        let is_dull = words.names_overhead()
            || (words.names_time() && !words.is("t"))
            || profile.counts_rows();
        let is_known = if has_property {
            words.names_value()
        } else {
            words.names_quantity() || words.names_value()
        };
        let is_quoted_code = column.number.is_some() && column.has_no_fractions() && !is_known;
        let is_flat = profile.values > 2 && !profile.varies();
        (
            !self.is_amount(at),
            is_dull,
            is_quoted_code,
            is_flat,
            !is_known,
            !words.mentions("payload object"),
            column.has_no_fractions() && !is_known,
        )
    }

    /// How many of the rows with a reading have no cell in a column.
    fn gaps(&self, at: usize, amounts: &[usize]) -> usize {
        self.rows
            .iter()
            .filter(|(_, row)| row[at] == 0 && amounts.iter().any(|it| row[*it] != 0))
            .count()
    }

    /// How many different rows there are, going by these columns, and by the time if `is_timed`.
    fn distinct(&self, columns: &[usize], is_timed: bool) -> usize {
        let key = |(time, row): &(Option<Time>, Vec<u32>)| {
            let mix = |sum: u64, at: &usize| {
                (sum ^ u64::from(row[*at])).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
            };
            (time.filter(|_| is_timed), columns.iter().fold(0, mix))
        };
        self.rows.iter().map(key).collect::<HashSet<_>>().len()
    }

    /// The column that names the quantity, in a table with one reading in each row.
    fn property(&self, roles: &Roles) -> Option<usize> {
        let is_value =
            |at: &usize| self.is_amount(*at) && self.columns[*at].source.words.names_value();
        let values: Vec<_> = self.free(roles).filter(is_value).collect();
        let ranked = self.free(roles).filter_map(|at| {
            let column @ DraftColumn { source, profile, .. } = &self.columns[at];
            let (rank, is_sure) = source.words.property_rank()?;
            let is_text = !column.is_number() && column.number.is_none();
            let may_name = (is_text || (is_sure && source.words.names_identifier()))
                && profile.values > 0
                && !self.is_time(at);
            let is_needed = !values.is_empty() || (is_sure && profile.varies());
            let key = (!profile.varies() && !is_sure, source.is_inherited, rank, !is_text, at);
            (may_name && is_needed && self.gaps(at, &values) == 0).then_some(key)
        });
        ranked.min().map(|(.., at)| at)
    }

    /// Chooses the readings whose quantity another column names, and the quantity to ask about.
    fn name_quantities(&self, roles: &mut Roles) {
        let Some(&first) = roles.readings.first() else { return };
        let words = |at: usize| &self.columns[at].source.words;
        // Home Assistant's entities, and topics, are a sensor and a quantity at once.
        if roles.property.is_none() && words(first).names_value() {
            roles.property =
                roles.sensor.iter().copied().find(|at| words(*at).mentions("entity topic"));
        }
        let Some(property) = roles.property else { return };
        let names_all = words(property).property_rank().is_none_or(|(_, is_sure)| is_sure);
        let is_named = |at: &usize| {
            *at == first
                || words(*at).names_value()
                || (names_all && self.is_amount(*at) && !words(*at).names_overhead())
        };
        roles.named = roles.readings.iter().copied().filter(is_named).collect();
        let DraftColumn { profile, .. } = &self.columns[first];
        let empty: HashSet<_> = profile
            .words
            .keys()
            .chain(&profile.nulls)
            .map(|word| digest(word))
            .chain([0])
            .collect();
        let measured: HashSet<_> = self
            .rows
            .iter()
            .filter(|(_, row)| !empty.contains(&row[first]))
            .map(|(_, row)| row[property])
            .collect();
        let cells = self.columns[property].profile.distinct.iter();
        let rank = |(cell, count): (&String, &u64)| {
            let words = super::words::Words::of(cell, false);
            (
                !measured.contains(&digest(cell)),
                words.names_overhead(),
                !words.names_quantity(),
                std::cmp::Reverse(*count),
                cell.clone(),
            )
        };
        roles.asked = cells.map(rank).min().map(|(.., cell)| cell);
    }
}
