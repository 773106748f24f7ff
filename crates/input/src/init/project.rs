//! The texts that `init` writes. Only plain identifiers go into the mapping and the query; the
//! sample's own names appear as strings in the node file.

use super::columns::DraftColumn;
use super::draft::{Draft, written};
use super::roles::Roles;
use super::time::SampleTiming;
use eywa_model::{Duration, Type};
use eywa_syntax::BASE;

/// Lengths of the first query's window in seconds. It takes the first that gives few reports.
const STEPS: [i64; 8] = [10, 60, 600, 3600, 86_400, 7 * 86_400, 30 * 86_400, 365 * 86_400];
const REPORTS: i64 = 20;
const SHOWN_READINGS: usize = 12;

pub(super) struct Project {
    pub name: String,
    pub draft: Draft,
    pub columns: Vec<DraftColumn>,
    pub roles: Roles,
    pub timing: SampleTiming,
    pub rows: u64,
    pub is_live: bool,
}

impl Project {
    /// `input` is the line that says where the rows come from.
    pub fn node_file(&self, input: &str) -> String {
        let Self { name, columns, roles, .. } = self;
        let mut lines = vec!["[[stream]]".into(), format!("iri = \"{name}\""), input.into()];
        if !self.is_live {
            lines.push("# For live rows, put this in the place of `file` (and of `every`):".into());
            lines.push(format!(
                "# mqtt = {{ url = \"mqtt://localhost:1883\", topic = \"{name}/#\" }}"
            ));
        }
        lines.push(format!("mapping = \"{name}.ttl\""));
        let time: Vec<_> = roles.time.iter().map(|at| &*columns[*at].name).collect();
        match time[..] {
            [] if self.is_live => {}
            [] => lines.push("every = \"1s\"".into()),
            [name] => lines.push(format!("time = \"{name}\"")),
            _ => lines.push(format!("time = {time:?}")),
        }
        lines.extend(self.draft.lines());
        lines.extend(
            self.draft
                .doubts
                .iter()
                .map(|doubt| format!("# Check: {}.", doubt.replace(char::is_control, " "))),
        );
        lines.extend(columns.iter().map(|it| format!("columns.{} = \"{}\"", it.name, it.kind)));
        let renamed = columns.iter().filter(|it| it.name != it.source.path);
        lines.extend(
            renamed.map(|it| format!("fields.{} = {}", it.name, written(&*it.source.path))),
        );
        let with_nulls = columns.iter().filter(|it| !it.nulls.is_empty());
        lines.extend(
            with_nulls.map(|it| format!("nulls.{} = {}", it.name, written(it.nulls.clone()))),
        );
        for &at in &roles.readings {
            if let Some(number) = &columns[at].number {
                let expression = number.replace('?', &format!("?{}", columns[at].name));
                lines.push(format!("derived.{} = {}", self.value_of(at), written(expression)));
            }
        }
        for &at in &roles.optional {
            let expression = format!("COALESCE(?{}, '-')", columns[at].name);
            lines.push(format!("derived.{} = {}", self.value_of(at), written(expression)));
        }
        lines.join("\n") + "\n"
    }

    /// What the mapping reads for a column: itself, or a column that is derived from it.
    fn value_of(&self, column: usize) -> String {
        let DraftColumn { name, number, .. } = &self.columns[column];
        let suffix = match number {
            Some(_) => "_number",
            None if self.roles.optional.contains(&column) => "_part",
            None => return name.clone(),
        };
        let mut name = name.clone();
        while self.columns.iter().any(|it| it.name.eq_ignore_ascii_case(&name)) {
            name += suffix;
        }
        name
    }

    /// With `cell` for the cell that names its quantity, if one does.
    fn property_of(&self, reading: usize, cell: &str) -> String {
        let name = &self.columns[reading].name;
        let is_value = self.columns[reading].source.words.is("vs vb");
        match self.roles.named.iter().position(|at| *at == reading) {
            Some(index) if index == 0 || is_value => format!("<{BASE}property/{cell}>"),
            Some(_) => format!("<{BASE}property/{cell}/{name}>"),
            None => format!(":{name}"),
        }
    }

    pub fn mapping(&self) -> String {
        let Self { name, columns, roles, .. } = self;
        let literal = |column: &str| format!("\"{name}.{column}\"^^s2sml:literalMap");
        let slot = |at: &usize| format!("{{{name}.{}}}", self.value_of(*at));
        let sensor = match &roles.sensor[..] {
            [] => name.clone(),
            parts => parts.iter().map(slot).collect::<Vec<_>>().join("/"),
        };
        let time = match roles.time[..] {
            [at] => format!("    sosa:resultTime {} ;\n", literal(&columns[at].name)),
            _ => String::new(),
        };
        let mut text = format!(
            "# The triples that one row stands for: an observation for each of its readings.\n\
             @prefix : <{BASE}> .\n\
             @prefix sosa: <http://www.w3.org/ns/sosa/> .\n\
             @prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .\n"
        );
        let quantity = roles.property.as_ref().map(slot).unwrap_or_default();
        for at in (0..columns.len()).filter(|at| roles.readings.contains(at)) {
            let (property, result) = (self.property_of(at, &quantity), literal(&self.value_of(at)));
            text += &format!(
                "\n_:{} a sosa:Observation ;\n    sosa:madeBySensor <{BASE}sensor/{sensor}> ;\n    \
                 sosa:observedProperty {property} ;\n{time}    sosa:hasSimpleResult {result} .\n",
                columns[at].name
            );
        }
        text
    }

    pub fn query(&self) -> String {
        let reading = self.roles.readings.first().copied().unwrap_or_default();
        let is_number = self.columns[reading].is_number() || self.columns[reading].number.is_some();
        let average = if is_number { " (AVG(?value) AS ?average)" } else { "" };
        let span = match self.timing.first.zip(self.timing.last) {
            _ if self.is_live => Duration::ZERO,
            Some((first, last)) => last - first,
            None => Duration::from_secs(self.rows as i64),
        };
        let steps = STEPS.map(Duration::from_secs);
        let step = steps
            .into_iter()
            .find(|step| step.0 * REPORTS >= span.0)
            .unwrap_or(steps[STEPS.len() - 1]);
        let asked = iri_safe(self.roles.asked.as_deref().unwrap_or_default());
        format!(
            "PREFIX sosa: <http://www.w3.org/ns/sosa/>

REGISTER RSTREAM :{stream}_summary AS
SELECT ?sensor (COUNT(?value) AS ?readings){average}
FROM NAMED WINDOW :w ON :{stream} [RANGE {step} STEP {step}]
WHERE {{
  WINDOW :w {{
    ?observation sosa:madeBySensor ?sensor ;
      sosa:observedProperty {property} ;
      sosa:hasSimpleResult ?value .
  }}
}}
GROUP BY ?sensor
",
            stream = self.name,
            property = self.property_of(reading, &asked)
        )
    }

    /// What was taken for the time, the sensor and the readings.
    pub fn summary(&self) -> String {
        let Self { roles, timing, .. } = self;
        let list = |columns: &[usize]| {
            columns.iter().map(|at| self.columns[*at].label()).collect::<Vec<_>>().join(", ")
        };
        let mut text = match timing.first.zip(timing.last) {
            Some((first, last)) => format!("Time      {}: {first} to {last}", list(&roles.time)),
            None if self.is_live => "Time      none, so each row is stamped on arrival".into(),
            None => "Time      none, so the rows are stamped a second apart, from 1970".into(),
        };
        if timing.is_local {
            text += "\n          They name no zone, and are read as UTC. --timezone gives another.";
        }
        let sensor =
            if roles.sensor.is_empty() { "one for all rows".into() } else { list(&roles.sensor) };
        text += &format!("\nSensor    {sensor}\n");
        if let Some(property) = roles.property {
            text += &format!("Quantity  named by {}\n", list(&[property]));
        }
        let (shown, more) = roles.readings.split_at(roles.readings.len().min(SHOWN_READINGS));
        let more =
            if more.is_empty() { String::new() } else { format!(", and {} more", more.len()) };
        text + &format!("Readings  {}{more}\n", list(shown))
    }

    /// Gives the labels their final types, now that it is known which they are.
    pub fn settle_types(&mut self) {
        let Roles { time, sensor, property, readings, .. } = &self.roles;
        for (at, column) in self.columns.iter_mut().enumerate() {
            if time.contains(&at) || sensor.contains(&at) || *property == Some(at) {
                column.kind = if time[..] == [at] { Type::DateTime } else { Type::String };
                (column.nulls, column.number) = Default::default();
            } else if readings.contains(&at)
                || (column.profile.unit.is_some() && column.kind == Type::String)
            {
                self.draft.doubts.append(&mut column.doubts);
            }
        }
    }
}

/// A cell as a mapping puts it into an IRI.
fn iri_safe(cell: &str) -> String {
    let mut text = String::new();
    for character in cell.chars() {
        if character.is_ascii_alphanumeric() || "-._~".contains(character) || character >= '\u{a0}'
        {
            text.push(character);
        } else {
            text.extend(character.to_string().bytes().map(|byte| format!("%{byte:02X}")));
        }
    }
    text
}
