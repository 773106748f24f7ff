//! One row of the results: what was measured, beside its baseline and its target.

use crate::statistics::Unit;
use crate::table;
use serde::Serialize;

#[derive(Serialize)]
pub struct Figure {
    name: String,
    what: String,
    measured: f64,
    unit: Unit,
    baseline: Option<Baseline>,
    target: Option<Target>,
    met: Option<bool>,
}

#[derive(Serialize)]
struct Baseline {
    what: String,
    measured: f64,
}

/// In the figure's unit, or as a multiple of its baseline, or added to that.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    AtMostTimes(f64),
    AtLeastTimes(f64),
    AddsAtMost(f64),
}

impl Figure {
    pub fn new(what: impl Into<String>, measured: f64, unit: Unit) -> Self {
        let (name, what) = (String::new(), what.into());
        Self { name, what, measured, unit, baseline: None, target: None, met: None }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn beside(self, what: impl Into<String>, measured: f64) -> Self {
        Self { baseline: Some(Baseline { what: what.into(), measured }), ..self }
    }

    /// A target that is relative to the baseline comes after it.
    pub fn target(self, target: Target) -> Self {
        let (measured, base) = (self.measured, self.baseline.as_ref().map(|base| base.measured));
        let met = match target {
            Target::AtMost(most) => Some(measured <= most),
            Target::AtLeast(least) => Some(measured >= least),
            Target::AtMostTimes(times) => base.map(|base| measured <= times * base),
            Target::AtLeastTimes(times) => base.map(|base| measured >= times * base),
            Target::AddsAtMost(most) => base.map(|base| measured - base <= most),
        };
        Self { target: Some(target), met, ..self }
    }

    fn cells(&self) -> [String; 6] {
        let show = |value| self.unit.show(value);
        let ratio = |ratio: f64| if ratio < 0.1 { Unit::Share } else { Unit::Times }.show(ratio);
        let mut measured = show(self.measured);
        let mut baseline = String::new();
        if let Some(base) = &self.baseline {
            baseline = format!("{}: {}", base.what, show(base.measured));
            measured += &match self.target {
                Some(Target::AddsAtMost(_)) => {
                    format!(" (adds {})", show(self.measured - base.measured))
                }
                _ => format!(" ({})", ratio(self.measured / base.measured)),
            };
        }
        let target = self.target.map(|target| match target {
            Target::AtMost(most) => format!("≤ {}", show(most)),
            Target::AtLeast(least) => format!("≥ {}", show(least)),
            Target::AtMostTimes(times) => format!("≤ {}", ratio(times)),
            Target::AtLeastTimes(times) => format!("≥ {}", ratio(times)),
            Target::AddsAtMost(most) => format!("adds ≤ {}", show(most)),
        });
        let met = self.met.map_or("", |met| if met { "yes" } else { "NO" });
        let (name, what) = (self.name.clone(), self.what.clone());
        [name, what, measured, baseline, target.unwrap_or_default(), met.into()]
    }
}

/// As Markdown, or with aligned columns.
pub fn table(figures: &[Figure], markdown: bool) -> String {
    let header = ["Name", "Work", "Measured", "Baseline", "Target", "Met"].map(String::from);
    let rows = [header].into_iter().chain(figures.iter().map(Figure::cells));
    let rows: Vec<_> = rows.map(Vec::from).collect();
    table::show(&rows, markdown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_target_is_judged_against_the_baseline() {
        let figure = || Figure::new("Sum", 3.0, Unit::Seconds).beside("loop", 2.0);
        let figures =
            [Target::AtMostTimes(1.5), Target::AddsAtMost(0.5)].map(|t| figure().target(t));
        let text = table(&figures, true);
        assert!(text.contains("| Sum | 3 s (1.5×) | loop: 2 s | ≤ 1.5× | yes |"), "{text}");
        assert!(text.contains("| 3 s (adds 1 s) | loop: 2 s | adds ≤ 500 ms | NO |"), "{text}");
    }
}
