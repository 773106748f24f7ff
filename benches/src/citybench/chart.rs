//! Charts as inline SVG: lines over time, and dots that compare trials.

use crate::statistics::Unit;
use maud::{Markup, html};

const WIDTH: f64 = 540.0;
const RIGHT: f64 = WIDTH - 30.0;
/// A line has no more points than this. Each stands for the highest of its stretch.
const POINTS: usize = 300;
const COLOURS: [&str; 12] = [
    "#2563eb", "#ea580c", "#16a34a", "#dc2626", "#9333ea", "#92400e", "#db2777", "#64748b",
    "#a3a012", "#06b6d4", "#1e3a8a", "#f5a3c7",
];

/// Maps values to pixels. Times take a logarithmic scale, and all else starts at zero.
struct Axis {
    ticks: Vec<f64>,
    logarithmic: bool,
    pixels: (f64, f64),
}

impl Axis {
    fn of(unit: Unit, values: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Self {
        let positive = values.filter(|value| *value > 0.0);
        let bounds =
            positive.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (least, most) = bounds.unwrap_or((1.0, 1.0));
        if unit != Unit::Seconds {
            return Self::linear(most, pixels);
        }
        let powers = least.log10().floor() as i32..=most.log10().floor() as i32 + 1;
        Self { ticks: powers.map(|power| 10_f64.powi(power)).collect(), logarithmic: true, pixels }
    }

    fn linear(most: f64, pixels: (f64, f64)) -> Self {
        let power = 10_f64.powf((most / 5.0).log10().floor());
        let fitting = [1.0, 2.0, 5.0].into_iter().find(|step| most / (step * power) <= 5.0);
        let step = fitting.unwrap_or(10.0) * power;
        let ticks = (0..=(most / step).ceil() as u32).map(|tick| f64::from(tick) * step).collect();
        Self { ticks, logarithmic: false, pixels }
    }

    fn place(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.logarithmic { value.max(1e-9).log10() } else { value };
        let [low, high] =
            [self.ticks.first(), self.ticks.last()].map(|t| t.map_or(0.0, |t| scaled(*t)));
        let share = ((scaled(value) - low) / (high - low)).clamp(0.0, 1.0);
        (self.pixels.0 + share * (self.pixels.1 - self.pixels.0)).round()
    }

    /// Grid lines for a horizontal axis, with their labels below.
    fn across(&self, bottom: f64, label: impl Fn(f64) -> String) -> Markup {
        html! { @for &tick in &self.ticks {
            line x1=(self.place(tick)) x2=(self.place(tick)) y1="8" y2=(bottom) {}
            text x=(self.place(tick)) y=(bottom + 16.0) text-anchor="middle" { (label(tick)) }
        } }
    }
}

/// Each series has a name, and values at so many seconds.
pub fn lines(
    title: &str,
    unit: Unit,
    seconds: f64,
    series: &[(String, Vec<(f64, f64)>)],
) -> Markup {
    const BOTTOM: f64 = 220.0;
    let series: Vec<_> = series.iter().filter(|(_, points)| !points.is_empty()).collect();
    let values = series.iter().flat_map(|(_, points)| points).map(|(_, value)| *value);
    let (x, y) = (Axis::linear(seconds, (64.0, RIGHT)), Axis::of(unit, values, (BOTTOM, 8.0)));
    let path = |points: &[(f64, f64)]| {
        let stretches = points.chunks(points.len().div_ceil(POINTS));
        let highest =
            stretches.filter_map(|points| points.iter().max_by(|a, b| a.1.total_cmp(&b.1)));
        highest
            .map(|(at, value)| format!("{},{} ", x.place(*at), y.place(*value)))
            .collect::<String>()
    };
    let names: Vec<_> = series.iter().map(|(name, _)| name.as_str()).collect();
    let drawing = html! {
        (x.across(BOTTOM, |tick| format!("{} s", tick as f32)))
        @for &tick in &y.ticks {
            line x1="64" x2=(RIGHT) y1=(y.place(tick)) y2=(y.place(tick)) {}
            text x="58" y=(y.place(tick) + 4.0) text-anchor="end" { (unit.show(tick)) }
        }
        @for ((name, points), colour) in series.iter().zip(COLOURS.iter().cycle()) {
            polyline points=(path(points)) stroke=(colour) { title { (name) } }
        }
    };
    figure(title, &names, BOTTOM, &drawing)
}

/// Each row has a name, and a value for each of the `names`.
pub fn dots(
    title: &str,
    unit: Unit,
    names: &[&str],
    rows: &[(String, Vec<Option<f64>>)],
) -> Markup {
    let longest = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    let left = 24.0 + 6.0 * longest as f64;
    let values = || rows.iter().flat_map(|(_, values)| values).flatten().copied();
    let (x, bottom) = (Axis::of(unit, values(), (left, RIGHT)), 14.0 + 20.0 * rows.len() as f64);
    let drawing = html! {
        (x.across(bottom, |tick| unit.show(tick)))
        @for (index, (label, values)) in rows.iter().enumerate() {
            @let y = 20.0 + 20.0 * index as f64;
            line x1=(left) x2=(RIGHT) y1=(y) y2=(y) {}
            text x=(left - 10.0) y=(y + 4.0) text-anchor="end" { (label) }
            // Later dots are smaller, so that equal values do not hide each other.
            @for ((value, colour), radius) in values.iter().zip(COLOURS).zip([6.0, 4.5, 3.0]) {
                @if let Some(value) = *value {
                    circle cx=(x.place(value)) cy=(y) r=(radius) fill=(colour) {
                        title { (unit.show(value)) }
                    }
                }
            }
        }
    };
    figure(title, if values().next().is_some() { names } else { &[] }, bottom, &drawing)
}

/// A chart with no series is left out.
fn figure(title: &str, names: &[&str], bottom: f64, drawing: &Markup) -> Markup {
    html! { @if !names.is_empty() { figure {
        figcaption { (title) }
        svg role="img" aria-label=(title) viewBox=(format!("0 0 {WIDTH} {}", bottom + 24.0)) {
            (drawing)
        }
        p.legend { @for (name, colour) in names.iter().zip(COLOURS.iter().cycle()) {
            span { i style=(format!("background:{colour}")) {} (name) } " "
        } }
    } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_cover_their_values_with_round_ticks() {
        let times = Axis::of(Unit::Seconds, [0.002, 0.5].into_iter(), (0.0, 300.0));
        assert_eq!([0.001, 0.01, 1.0].map(|time| times.place(time)), [0.0, 100.0, 300.0]);
        let bytes = Axis::of(Unit::Bytes, [1200.0, 7300.0].into_iter(), (0.0, 300.0));
        assert_eq!(bytes.ticks, [0.0, 2000.0, 4000.0, 6000.0, 8000.0]);
    }

    #[test]
    fn a_stall_shows_however_many_points_there_are() {
        let point = |n| (f64::from(n) / 1e4, if n == 5001 { 0.1 } else { 0.001 });
        let series = [("<Q1>".into(), (0..10_000).map(point).collect())];
        let chart = lines("Latency", Unit::Seconds, 1.0, &series).into_string();
        // The axis runs from 1 ms at 220 to 1 s at 8.
        assert!(chart.contains(",79 ") && chart.contains("&lt;Q1&gt;"), "{chart}");
    }
}
