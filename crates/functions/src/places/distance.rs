//! Distances on a sphere, between shapes whose edges are straight in longitude and latitude.

use super::shape::Shape;
use geo::{Coord, CoordsIter, Geometry, Line, LinesIter, Rect};

/// The Earth's mean radius, in metres.
const RADIUS: f64 = 6_371_008.8;

/// Along a piece of an edge that spans at most this many degrees, a distance has one minimum.
const PIECE: f64 = 5.0;

/// The most pairs of a corner and a piece of an edge that one distance may compare.
const MAX_PAIRS: usize = 10_000_000;

fn is_on_earth(bounds: Rect) -> bool {
    [bounds.min(), bounds.max()].iter().all(|own| own.x.abs() <= 180.0 && own.y.abs() <= 90.0)
}

/// The metres between the nearest points. `None` for a shape that is empty or off the Earth.
pub(super) fn between(a: &Shape, b: &Shape) -> Option<f64> {
    (is_on_earth(a.bounds?) && is_on_earth(b.bounds?)).then_some(())?;
    let least = match (&a.geometry, &b.geometry) {
        (Geometry::Point(a), Geometry::Point(b)) => haversine(a.0, b.0),
        _ if a.meets(b) => 0.0,
        (a, b) => {
            let (a, b) = (pieces(a), pieces(b));
            (a.len().checked_mul(b.len())? <= MAX_PAIRS).then_some(())?;
            // Edges that do not cross are nearest at an end of one of them.
            let pairs = a.iter().flat_map(|a| b.iter().map(move |b| (a, b)));
            pairs.map(|(a, b)| to_piece(a.start, b).min(to_piece(b.start, a))).fold(1.0, f64::min)
        }
    };
    Some(2.0 * RADIUS * least.min(1.0).sqrt().asin())
}

/// The shape's edges in short pieces. Each corner is the start of one, which may have no length.
fn pieces(geometry: &Geometry) -> Vec<Line> {
    let edges: Vec<Line> = match geometry {
        Geometry::GeometryCollection(all) => return all.iter().flat_map(pieces).collect(),
        Geometry::LineString(own) => own.lines_iter().collect(),
        Geometry::MultiLineString(own) => own.lines_iter().collect(),
        Geometry::Polygon(own) => own.lines_iter().collect(),
        Geometry::MultiPolygon(own) => own.lines_iter().collect(),
        points => return points.coords_iter().map(|own| Line::new(own, own)).collect(),
    };
    let mut pieces = Vec::with_capacity(edges.len() + 1);
    for (index, edge) in edges.iter().enumerate() {
        let count = (edge.dx().abs().max(edge.dy().abs()) / PIECE).ceil().max(1.0);
        let at = |step: u32| edge.start + edge.delta() * (f64::from(step) / count);
        pieces.extend((0..count as u32).map(|step| Line::new(at(step), at(step + 1))));
        if edges.get(index + 1).is_none_or(|next| next.start != edge.end) {
            pieces.push(Line::new(edge.end, edge.end));
        }
    }
    pieces
}

/// The haversine of the angle between two points, which grows with their distance.
fn haversine(a: Coord, b: Coord) -> f64 {
    let half_sine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
    half_sine(b.y - a.y) + a.y.to_radians().cos() * b.y.to_radians().cos() * half_sine(b.x - a.x)
}

/// The least haversine from a point to a piece, apart from its end, which starts another piece.
fn to_piece(point: Coord, piece: &Line) -> f64 {
    let at = |share: f64| piece.start + piece.delta() * share;
    // The derivative of the haversine along the piece, up to a factor.
    let slope = |share: f64| {
        let (east, own, y) =
            ((at(share).x - point.x).to_radians(), point.y.to_radians(), at(share).y.to_radians());
        piece.dy() * ((y - own).sin() - own.cos() * y.sin() * 2.0 * (east / 2.0).sin().powi(2))
            + piece.dx() * own.cos() * y.cos() * east.sin()
    };
    let (mut low, mut high, mut share) = ((0.0, slope(0.0)), (1.0, slope(1.0)), 0.0);
    // The slope is nearly linear, so a few steps of false position find where it is zero.
    for _ in 0..8 {
        if !(low.1 < 0.0 && high.1 > 0.0) {
            break;
        }
        share = low.0 + (high.0 - low.0) * low.1 / (low.1 - high.1);
        let next = (share, slope(share));
        *(if next.1 < 0.0 { &mut low } else { &mut high }) = next;
    }
    haversine(point, at(share))
}

/// Boxes that hold every point on Earth which is at most `metres` from `bounds`.
pub(super) fn around(bounds: Rect, metres: f64) -> Vec<Rect> {
    // The margin is far more than any rounding.
    let angle = metres / RADIUS * (1.0 + 1e-9) + 1e-12;
    let (south, north) = (bounds.min().y - angle.to_degrees(), bounds.max().y + angle.to_degrees());
    let band = |west: f64, east: f64| {
        Rect::new((west.max(-180.0), south.max(-90.0)), (east.min(180.0), north.min(90.0)))
    };
    if south <= -90.0 || north >= 90.0 {
        return vec![band(-180.0, 180.0)];
    }
    let latitude = bounds.min().y.abs().max(bounds.max().y.abs()).to_radians();
    let reach = (angle.sin() / latitude.cos()).min(1.0).asin().to_degrees();
    let (west, east) = (bounds.min().x - reach, bounds.max().x + reach);
    let mut boxes = vec![band(west, east)];
    boxes.extend((west <= -180.0).then(|| band(west + 360.0, 180.0)));
    boxes.extend((east >= 180.0).then(|| band(-180.0, east - 360.0)));
    boxes
}
