//! Reads WKT and GeoJSON into geometries, and refuses those that are malformed.

use geo::{Coord, Geometry, GeometryCollection, LineString, MultiPoint, Point, Polygon};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::str::FromStr;
use wkt::Wkt;

const CRS84: &str = "<http://www.opengis.net/def/crs/OGC/1.3/CRS84>";

/// The most brackets or collections within each other. The readers recurse for each.
const MAX_DEPTH: usize = 16;

pub(super) fn wkt(text: &str) -> Option<Geometry> {
    let text = text.trim();
    if let Some(point) = plain_point(text) {
        return Some(point.into());
    }
    let text = text.strip_prefix(CRS84).unwrap_or(text).trim_start();
    if text.is_empty() {
        return Some(collection(Vec::new()));
    }
    is_one_shape(text).then(|| of_wkt(&Wkt::from_str(text).ok()?))?
}

/// A point as `POINT` writes it, which is read once for each position.
fn plain_point(text: &str) -> Option<Point> {
    let (x, y) = text.strip_prefix("POINT(")?.strip_suffix(')')?.split_once(' ')?;
    coordinate(x.parse().ok()?, y.parse().ok()?).map(Point)
}

/// Whether the brackets are not too deep, and nothing follows the shape. The `wkt` crate checks neither.
fn is_one_shape(text: &str) -> bool {
    let mut depth = 0usize;
    for (at, mark) in text.match_indices(['(', ')']) {
        depth = if mark == "(" { depth + 1 } else { depth.wrapping_sub(1) };
        if depth == 0 || depth > MAX_DEPTH {
            return depth == 0 && at + 1 == text.len();
        }
    }
    text.split_whitespace().last().is_some_and(|word| word.eq_ignore_ascii_case("EMPTY"))
}

fn of_wkt(shape: &Wkt) -> Option<Geometry> {
    let position = |own: &wkt::types::Coord| coordinate(own.x, own.y);
    let path = |own: &wkt::types::LineString| each(own.coords(), position);
    let area = |own: &wkt::types::Polygon| polygon(each(own.rings(), path)?);
    Some(match shape {
        Wkt::Point(own) => match own.coord() {
            Some(own) => Point(position(own)?).into(),
            None => collection(Vec::new()),
        },
        Wkt::LineString(own) => line(path(own)?)?.into(),
        Wkt::Polygon(own) => area(own)?.into(),
        Wkt::MultiPoint(all) => {
            MultiPoint::from(each(all.points().iter().filter_map(|own| own.coord()), position)?)
                .into()
        }
        Wkt::MultiLineString(all) => {
            geo::MultiLineString(each(all.line_strings(), |own| line(path(own)?))?).into()
        }
        Wkt::MultiPolygon(all) => geo::MultiPolygon(each(all.polygons(), area)?).into(),
        Wkt::GeometryCollection(all) => collection(each(all.geometries(), of_wkt)?),
    })
}

/// A GeoJSON geometry. Its numbers stay text until they are read as WKT's are, to the same bits.
#[derive(Deserialize)]
struct GeoJson<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    coordinates: Option<&'a RawValue>,
    #[serde(borrow)]
    geometries: Option<&'a RawValue>,
}

pub(super) fn geo_json(text: &str) -> Option<Geometry> {
    if text.trim().is_empty() { Some(collection(Vec::new())) } else { of_json(text, 0) }
}

fn of_json(text: &str, depth: usize) -> Option<Geometry> {
    fn items<T>(list: &RawValue, read: impl Fn(&RawValue) -> Option<T>) -> Option<Vec<T>> {
        each(serde_json::from_str::<Vec<&RawValue>>(list.get()).ok()?, read)
    }
    let position = |own: &RawValue| match *items(own, |number| number.get().parse().ok())? {
        [x, y, ..] => coordinate(x, y),
        _ => None,
    };
    let path = |own: &RawValue| items(own, position);
    let area = |own: &RawValue| polygon(items(own, path)?);
    let GeoJson { r#type, coordinates, geometries } = serde_json::from_str(text).ok()?;
    Some(match r#type {
        "Point" => Point(position(coordinates?)?).into(),
        "LineString" => line(path(coordinates?)?)?.into(),
        "Polygon" => area(coordinates?)?.into(),
        "MultiPoint" => MultiPoint::from(path(coordinates?)?).into(),
        "MultiLineString" => {
            geo::MultiLineString(items(coordinates?, |own| line(path(own)?))?).into()
        }
        "MultiPolygon" => geo::MultiPolygon(items(coordinates?, area)?).into(),
        "GeometryCollection" if depth < MAX_DEPTH => {
            collection(items(geometries?, |own| of_json(own.get(), depth + 1))?)
        }
        _ => return None,
    })
}

fn each<A, B>(all: impl IntoIterator<Item = A>, read: impl Fn(A) -> Option<B>) -> Option<Vec<B>> {
    all.into_iter().map(read).collect()
}

/// Products of coordinates must not overflow, so absurd ones are refused along with the infinite.
/// Adding 0 turns -0 into 0, which `geo` would take for two different corners.
fn coordinate(x: f64, y: f64) -> Option<Coord> {
    (x.abs() < 1e100 && y.abs() < 1e100).then_some(Coord { x: x + 0.0, y: y + 0.0 })
}

fn line(path: Vec<Coord>) -> Option<LineString> {
    (path.len() != 1).then_some(LineString(path))
}

fn polygon(rings: Vec<Vec<Coord>>) -> Option<Polygon> {
    let ring = |path: Vec<Coord>| {
        (path.len() >= 4 && path.first() == path.last()).then_some(LineString(path))
    };
    let mut rings = each(rings, ring)?.into_iter();
    Some(Polygon::new(rings.next().unwrap_or(LineString(Vec::new())), rings.collect()))
}

pub(super) fn collection(parts: Vec<Geometry>) -> Geometry {
    Geometry::GeometryCollection(GeometryCollection(parts))
}
