//! Places: GeoSPARQL's relations and distance, `POINT`, and an index of shapes for joins.
//!
//! Shapes are in CRS84. Relations are planar in longitude and latitude, and distances are on a sphere.

mod distance;
mod join;
mod read;
mod shape;
#[cfg(test)]
mod tests;

pub use join::{ShapeIndex, SpatialTest};

use crate::scalar::Definition;
use eywa_data::Value;
use shape::Shape;

const GEOF: &str = "http://www.opengis.net/def/function/geosparql/";
const WKT: &str = "http://www.opengis.net/ont/geosparql#wktLiteral";
const GEO_JSON: &str = "http://www.opengis.net/ont/geosparql#geoJSONLiteral";

/// The relations of OGC Simple Features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SpatialRelation {
    Equals,
    Disjoint,
    Intersects,
    Touches,
    Crosses,
    Within,
    Contains,
    Overlaps,
}

const RELATIONS: [(&str, SpatialRelation); 8] = [
    ("sfEquals", SpatialRelation::Equals),
    ("sfDisjoint", SpatialRelation::Disjoint),
    ("sfIntersects", SpatialRelation::Intersects),
    ("sfTouches", SpatialRelation::Touches),
    ("sfCrosses", SpatialRelation::Crosses),
    ("sfWithin", SpatialRelation::Within),
    ("sfContains", SpatialRelation::Contains),
    ("sfOverlaps", SpatialRelation::Overlaps),
];

pub(crate) fn functions() -> Vec<Definition> {
    let relations = RELATIONS.map(|(name, relation)| {
        Definition::new(&format!("{GEOF}{name}"), 2..=2, move |shapes| {
            Shape::of(shapes[0])?.relates(relation, &*Shape::of(shapes[1])?).map(Value::Bool)
        })
    });
    let others = [
        Definition::new(&format!("{GEOF}distance"), 3..=3, |arguments| {
            let metres = distance::between(&*Shape::of(arguments[0])?, &*Shape::of(arguments[1])?)?;
            Some(Value::Double(metres / metres_in(arguments[2])?))
        }),
        Definition::new("POINT", 2..=2, |numbers| point(numbers[0], numbers[1])),
    ];
    relations.into_iter().chain(others).map(Definition::of_places).collect()
}

fn point(longitude: &Value, latitude: &Value) -> Option<Value> {
    let [x, y] = [longitude, latitude].map(|number| number.as_double().filter(|x| x.is_finite()));
    Some(Value::typed(&format!("POINT({} {})", x?, y?), WKT))
}

/// The length of a unit, which is an IRI or, as GeoSPARQL also allows, an `xsd:anyURI`.
fn metres_in(unit: &Value) -> Option<f64> {
    let iri = unit.text()?;
    let ogc = iri.strip_prefix("http://www.opengis.net/def/uom/OGC/1.0/");
    match ogc.or_else(|| iri.strip_prefix("http://qudt.org/vocab/unit/"))? {
        "metre" | "meter" | "M" => Some(1.0),
        "kilometre" | "kilometer" | "KiloM" => Some(1000.0),
        _ => None,
    }
}
