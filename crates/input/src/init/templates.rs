//! The texts that `init` writes. Only plain identifiers go into the mapping and the query; the
//! sample's own names appear as strings in the node file.

use super::survey::Survey;
use eywa_model::{Duration, Type};

const SENSOR_WORDS: [&str; 8] =
    ["sensor", "device", "station", "id", "name", "code", "room", "location"];
/// Lengths of the first query's window in seconds. It takes the first that gives few reports.
const STEPS: [i64; 7] = [10, 60, 600, 3600, 86_400, 7 * 86_400, 30 * 86_400];
const REPORTS: i64 = 20;

pub(super) struct Project {
    name: String,
    survey: Survey,
    /// A name for each column.
    names: Vec<String>,
    sensor: Option<usize>,
}

impl Project {
    pub fn new(name: String, mut survey: Survey) -> Self {
        let mut names: Vec<String> = Vec::new();
        for column in &survey.columns {
            let mut name = identifier(&column.path, "column");
            while names.iter().any(|other| other.eq_ignore_ascii_case(&name)) {
                name = format!("{name}_{}", names.len() + 1);
            }
            names.push(name);
        }
        let sensors = survey.columns.iter().enumerate().filter_map(|(index, column)| {
            let name = names[index].to_lowercase();
            let word = SENSOR_WORDS.iter().position(|word| {
                name.split('_').any(|part| part == *word) || (word.len() > 2 && name.contains(word))
            });
            // A bare `id` that is a number usually counts the rows.
            let is_numbered = column.kind == Type::Integer && word.is_some() && name != "id";
            let can_name = column.is_complete
                && !column.is_time_like
                && (column.kind == Type::String || is_numbered);
            can_name.then_some((word.unwrap_or(usize::MAX), index))
        });
        let sensor = sensors
            .min()
            .map(|(_, index)| index)
            .filter(|_| names.len() > 1 + usize::from(survey.time.is_some()));
        for (index, column) in survey.columns.iter_mut().enumerate() {
            if column.may_have_decimals && sensor != Some(index) {
                column.kind = Type::Double;
            }
        }
        Self { name, survey, names, sensor }
    }

    pub fn node_file(&self, sample: &str) -> String {
        let Self { name, survey, names, .. } = self;
        let mut lines = vec![
            "[[stream]]".to_owned(),
            format!("iri = \"{name}\""),
            format!("file = {}", quoted(sample)),
            "# For live rows, put this in the place of `file` (and of `every`):".into(),
            format!("# mqtt = {{ url = \"mqtt://localhost:1883\", topic = \"{name}/#\" }}"),
            format!("mapping = \"{name}.ttl\""),
        ];
        lines.push(match survey.time {
            Some(time) => format!("time = \"{}\"", names[time]),
            None => "# No column holds a time in every row. If one does, name it with `time` instead.\nevery = \"1s\"".into(),
        });
        if let Some(separator) = survey.headless {
            lines.push(format!("separator = {}", quoted(&char::from(separator).to_string())));
            lines.push(format!("header = {names:?}"));
        }
        lines.extend(survey.keys.iter().cloned());
        let columns = || names.iter().zip(&survey.columns);
        lines.extend(
            columns().map(|(name, column)| format!("columns.{name} = \"{}\"", column.kind)),
        );
        let renamed = columns().filter(|(name, column)| **name != column.path);
        lines.extend(
            renamed.map(|(name, column)| format!("fields.{name} = {}", quoted(&column.path))),
        );
        lines.join("\n") + "\n"
    }

    pub fn mapping(&self) -> String {
        let cell =
            |column: usize| format!("\"{}.{}\"^^s2sml:literalMap", self.name, self.names[column]);
        let sensor = match self.sensor {
            Some(column) => {
                format!("<{}sensor/{{{}.{}}}>", eywa_syntax::BASE, self.name, self.names[column])
            }
            None => format!("<{}sensor/{}>", eywa_syntax::BASE, self.name),
        };
        let time = self
            .survey
            .time
            .map(|time| format!("    sosa:resultTime {} ;\n", cell(time)))
            .unwrap_or_default();
        let mut text = format!(
            "# The triples that one row stands for: an observation for each of its readings.\n\
             @prefix : <{}> .\n\
             @prefix sosa: <http://www.w3.org/ns/sosa/> .\n\
             @prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .\n",
            eywa_syntax::BASE
        );
        for column in self.readings() {
            let (name, result) = (&self.names[column], cell(column));
            text += &format!(
                "\n_:{name} a sosa:Observation ;\n    sosa:madeBySensor {sensor} ;\n    \
                 sosa:observedProperty :{name} ;\n{time}    sosa:hasSimpleResult {result} .\n"
            );
        }
        text
    }

    pub fn query(&self) -> String {
        let kind = |column: &usize| self.survey.columns[*column].kind;
        let of_kind = |wanted| self.readings().into_iter().find(|column| kind(column) == wanted);
        let number = of_kind(Type::Double).or_else(|| of_kind(Type::Integer));
        let column = number.or(self.readings().first().copied()).unwrap_or_default();
        let average = if number.is_some() { " (AVG(?value) AS ?average)" } else { "" };
        let fits = |step: &Duration| step.0 * REPORTS >= self.survey.span.0;
        let steps = STEPS.map(Duration::from_secs);
        let step = steps.into_iter().find(fits).unwrap_or(steps[STEPS.len() - 1]);
        format!(
            "PREFIX sosa: <http://www.w3.org/ns/sosa/>

REGISTER RSTREAM :{stream}_summary AS
SELECT ?sensor (COUNT(?value) AS ?readings){average}
FROM NAMED WINDOW :w ON :{stream} [RANGE {step} STEP {step}]
WHERE {{
  WINDOW :w {{
    ?observation sosa:madeBySensor ?sensor ;
      sosa:observedProperty :{property} ;
      sosa:hasSimpleResult ?value .
  }}
}}
GROUP BY ?sensor
",
            stream = self.name,
            property = self.names[column]
        )
    }

    /// All columns but the time and the sensor, or else the only one.
    fn readings(&self) -> Vec<usize> {
        let is_reading = |column: &usize| ![self.sensor, self.survey.time].contains(&Some(*column));
        let readings: Vec<_> = (0..self.names.len()).filter(is_reading).collect();
        if readings.is_empty() { vec![0] } else { readings }
    }
}

/// A name that needs no quotes in TOML, Turtle or SPARQL.
pub(super) fn identifier(text: &str, otherwise: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric());
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    match name.chars().next() {
        None => otherwise.into(),
        Some('0'..='9') => format!("{otherwise}_{name}"),
        Some(_) => name,
    }
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}
