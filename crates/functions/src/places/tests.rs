use super::*;
use crate::{Comparison, Expr, Function, NamedFunction};
use eywa_data::{Columns, Time};

fn wkt(text: &str) -> Value {
    Value::typed(text, WKT)
}

fn geof(name: &str, arguments: &[Expr]) -> Expr {
    Expr::call(Function::Named(NamedFunction::find(&format!("{GEOF}{name}")).unwrap()), arguments)
}

fn distance_of(a: Expr, b: Expr) -> Expr {
    geof(
        "distance",
        &[a, b, Expr::Const(Value::iri("http://www.opengis.net/def/uom/OGC/1.0/metre"))],
    )
}

fn metres(a: &str, b: &str) -> Option<f64> {
    distance_of(Expr::Const(wkt(a)), Expr::Const(wkt(b))).eval(&[], Time::default()).as_double()
}

/// The relations that hold, or `None` if one is an error.
fn relations(a: &Value, b: &Value) -> Option<String> {
    let (mut holding, shapes) = (Vec::new(), [a, b].map(|shape| Expr::Const(shape.clone())));
    for (name, _) in RELATIONS {
        holding
            .extend(geof(name, &shapes).eval(&[], Time::default()).truth()?.then_some(&name[2..]));
    }
    Some(holding.join(" "))
}

const SQUARE: &str = "POLYGON((0 0, 4 0, 4 4, 0 4, 0 0))";

#[test]
fn relations_are_those_of_simple_features() {
    let json = r#"{"type": "Polygon", "coordinates": [[[0, 0], [0, 4], [4, 4], [4, 0], [0, 0]]]}"#;
    for (shape, expected) in [
        (wkt("Point (1 1)"), "Intersects Within"),
        (wkt("POINT(4 2)"), "Intersects Touches"),
        (wkt("POINT(5 2)"), "Disjoint"),
        (wkt("LINESTRING(2 2, 6 2)"), "Intersects Crosses"),
        (wkt("POLYGON((2 2, 6 2, 6 6, 2 6, 2 2))"), "Intersects Overlaps"),
        (wkt("POLYGON((-1 -1, 9 -1, 9 9, -1 9, -1 -1))"), "Intersects Contains"),
        (wkt("POINT EMPTY"), "Disjoint"),
        (wkt("POLYGON((-0 0, 4 -0.0, 4 4, 0 4, 0 0))"), "Equals Intersects Within Contains"),
        (Value::typed(json, GEO_JSON), "Equals Intersects Within Contains"),
    ] {
        assert_eq!(relations(&shape, &wkt(SQUARE)).as_deref(), Some(expected), "{shape}");
    }
}

#[test]
fn a_malformed_shape_is_an_error() {
    let deep =
        format!("{}POINT(1 1){}", "GEOMETRYCOLLECTION(".repeat(100_000), ")".repeat(100_000));
    for text in [
        "POINT(1)",
        "POINT(1 1) and more",
        "POINT(inf 1)",
        "LINESTRING(1 1)",
        "POLYGON((0 0, 4 0, 4 4, 0 4))",
        "POLYGON((0 0, 4 4, 4 0, 0 4, 0 0))",
        "<http://www.opengis.net/def/crs/EPSG/0/4326> POINT(1 1)",
        &deep,
    ] {
        assert_eq!(relations(&wkt(text), &wkt(SQUARE)), None, "{text:.60}");
    }
    assert_eq!(relations(&Value::string("POINT(1 1)"), &wkt(SQUARE)), None);
}

#[test]
fn a_collection_has_every_relation_only_if_its_members_have_one_dimension() {
    let line = wkt("LINESTRING(4 4, 6 4)");
    let with = |member| wkt(&format!("GEOMETRYCOLLECTION({member}, LINESTRING(0 0, 1 1))"));
    assert_eq!(relations(&with("LINESTRING(4 4, 4 6)"), &line).unwrap(), "Intersects Touches");
    assert_eq!(relations(&with("POINT(4 4)"), &line), None);
}

#[test]
fn a_distance_is_that_between_the_nearest_points() {
    let degree = 6_371_008.8 * std::f64::consts::PI / 180.0;
    // From a meridian, the sine of the angle is that of the longitude times the cosine of the latitude.
    let across = (1f64.to_radians().sin() * 60f64.to_radians().cos()).asin().to_degrees();
    for (a, b, degrees) in [
        ("POINT(179.5 0)", "POINT(-179.5 0)", 1.0),
        ("POINT(2 -3)", SQUARE, 3.0),
        ("POINT(1 1)", SQUARE, 0.0),
        ("POINT(1 60)", "LINESTRING(0 0, 0 81)", across),
        ("LINESTRING(1 6, 1 9)", SQUARE, 2.0),
    ] {
        assert!((metres(a, b).unwrap() - degrees * degree).abs() < 1e-3, "{a} {b}");
    }
    assert_eq!(metres("POINT(0 91)", SQUARE), None);
}

#[test]
fn neither_the_index_nor_the_fence_loses_a_pair() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut shapes = |count: usize| {
        let mut rows = Columns::new(1);
        for _ in 0..count {
            let x = f64::from(rng.choice([-180, -179, 0, 1, 177, 178]).unwrap())
                + f64::from(rng.u8(..3)) / 2.0;
            let y = f64::from(rng.choice([-90, 0, 1, 75, 76, 88]).unwrap())
                + f64::from(rng.u8(..3)) / 2.0;
            let (east, north) = (x + 1.0, y + 1.0);
            rows.push([wkt(&match rng.u8(..3) {
                0 => format!("POLYGON(({x} {y}, {east} {y}, {x} {north}, {x} {y}))"),
                _ => format!("POINT({x} {y})"),
            })]);
        }
        rows
    };
    let (left, right, [a, b]) = (shapes(80), shapes(30), [0, 1].map(Expr::Column));
    let near = [distance_of(a.clone(), b.clone()), Expr::Const(Value::Int(150_000))];
    for condition in
        [geof("sfIntersects", &[b, a]), Expr::call(Function::Compare(Comparison::Less), near)]
    {
        let test = SpatialTest::find(std::slice::from_ref(&condition), 1).unwrap();
        let (index, fence) = (test.index(&right), test.fence(1, &right).unwrap());
        let (candidates, mut pairs, mut tried) = (test.candidates(&left, &index), 0, 0);
        for (row, own) in left.iter().enumerate() {
            tried += candidates(row).len();
            for (other, theirs) in (0..).zip(right.iter()) {
                if condition.holds(&[own.clone(), theirs].concat(), Time::default()) {
                    assert!(candidates(row).contains(&other) && fence.holds(&own, Time::default()));
                    pairs += 1;
                }
            }
        }
        assert!(pairs > 0 && tried < left.len() * right.len() / 4, "{pairs} of {tried}");
    }
}

#[test]
fn no_mutation_of_a_shape_panics() {
    let seeds = [
        (
            WKT,
            "GEOMETRYCOLLECTION(POINT(1 1), LINESTRING(0 0, 5 5), POLYGON((2 2, 6 2, 6 6, 2 2)))",
        ),
        (WKT, "MULTIPOLYGON(((0 0, 3 0, 3 3, 0 0), (1 0, 2 0, 2 1, 1 0)), ((3 3, 5 3, 5 5, 3 3)))"),
        (WKT, "MULTILINESTRING Z((0 0 1, 4 4 1), (4 4 1, 4 0 1))"),
        (GEO_JSON, r#"{"type":"MultiPolygon","coordinates":[[[[0,0],[3,0],[3,3],[1,5],[0,0]]]]}"#),
    ];
    let mut rng = fastrand::Rng::with_seed(2);
    for (datatype, seed) in seeds.into_iter().cycle().take(4000) {
        let mut text = seed.to_owned();
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..text.len());
            let pieces =
                ["0", "1", "3", "4", "5", "", "(", ")", ",", "[", "]", "-", "e9", " EMPTY"];
            text.replace_range(at..=at, rng.choice(pieces).unwrap());
        }
        relations(&Value::typed(&text, datatype), &wkt(SQUARE));
        metres(&text, SQUARE);
    }
}
