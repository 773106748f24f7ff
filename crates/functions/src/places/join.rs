//! Finds the few shapes that a join's test can hold for, so that it is not tried on all.

use super::shape::{Boxes, Shape, boxed, meeting};
use super::{GEOF, RELATIONS, SpatialRelation, WKT, distance, metres_in, read};
use crate::{Comparison, Evaluator, Expr, Function, NamedFunction};
use eywa_data::{Columns, Value};
use geo::{BoundingRect, Geometry, Rect};
use wkt::ToWkt;

/// The most text in a fence. A larger one becomes a single box.
const MAX_FENCE: usize = 256 << 10;

/// A join's condition that holds only for shapes which meet, or lie within some distance.
#[derive(Clone, Debug)]
pub struct SpatialTest {
    /// The shape of each side's row.
    shapes: [Expr; 2],
    /// The side whose row gives the greatest distance, that distance, and the metres in its unit.
    reach: Option<(usize, Expr, f64)>,
}

/// The rows of a join's right side, by where their shapes lie.
pub struct ShapeIndex {
    boxes: Boxes,
}

impl SpatialTest {
    /// The first such among conditions over a left row of `width` columns followed by a right one.
    pub fn find(conditions: &[Expr], width: usize) -> Option<Self> {
        // The side that an expression reads, and the expression over that side's row.
        let side = |expr: &Expr| match expr.columns() {
            columns if columns.iter().all(|at| *at >= width) => {
                Some((1, expr.renumber(|at| at - width)))
            }
            columns if columns.iter().all(|at| *at < width) => Some((0, expr.clone())),
            _ => None,
        };
        let shapes = |a: &Expr, b: &Expr| match (side(a)?, side(b)?) {
            ((0, left), (1, right)) | ((1, right), (0, left)) => Some([left, right]),
            _ => None,
        };
        conditions.iter().find_map(|condition| {
            if let Some((name, [a, b])) = geof_call(condition) {
                RELATIONS.iter().find(|(own, relation)| {
                    *own == name && *relation != SpatialRelation::Disjoint
                })?;
                return Some(Self { shapes: shapes(a, b)?, reach: None });
            }
            let Expr::Call(Function::Compare(how), operands) = condition else { return None };
            let (measured, most) = match (how, &**operands) {
                (Comparison::Less | Comparison::LessOrEqual, [measured, most])
                | (Comparison::Greater | Comparison::GreaterOrEqual, [most, measured]) => {
                    (measured, most)
                }
                _ => return None,
            };
            let ("distance", [a, b, Expr::Const(unit)]) = geof_call(measured)? else { return None };
            let (of, most) = side(most)?;
            Some(Self { shapes: shapes(a, b)?, reach: Some((of, most, metres_in(unit)?)) })
        })
    }

    /// For each of a side's rows, boxes that a partner's boxes must meet.
    fn boxes(&self, side: usize, rows: &Columns) -> impl Fn(usize) -> Vec<Rect> + use<> {
        let shapes = Evaluator::new(&self.shapes[side]).eval(rows, &[]);
        let reach = self.reach.as_ref().filter(|(of, ..)| *of == side);
        let reach = reach.map(|(_, most, unit)| (Evaluator::new(most).eval(rows, &[]), *unit));
        move |row| {
            let Some(bounds) = Shape::of(&shapes.peek(row)).and_then(|shape| shape.bounds) else {
                return Vec::new();
            };
            let Some((most, unit)) = &reach else { return vec![bounds] };
            let metres =
                most.peek(row).as_double().map(|most| most * unit).filter(|most| *most >= 0.0);
            metres.map_or(Vec::new(), |metres| distance::around(bounds, metres))
        }
    }

    pub fn index(&self, right: &Columns) -> ShapeIndex {
        let of_row = self.boxes(1, right);
        let boxes = (0..right.len())
            .flat_map(|row| of_row(row).into_iter().map(move |own| boxed(own, row as u32)));
        ShapeIndex { boxes: Boxes::bulk_load(boxes.collect()) }
    }

    /// For each left row, the right rows for which the test may hold, in ascending order.
    pub fn candidates<'a>(
        &self,
        left: &Columns,
        index: &'a ShapeIndex,
    ) -> impl Fn(usize) -> Vec<u32> + use<'a> {
        let of_row = self.boxes(0, left);
        move |row| {
            let mut found =
                Vec::from_iter(of_row(row).into_iter().flat_map(|own| meeting(&index.boxes, own)));
            found.sort_unstable();
            found.dedup();
            found
        }
    }

    /// A filter that a row of the other side must pass to join any of the `rows` of `side`.
    pub fn fence(&self, side: usize, rows: &Columns) -> Option<Expr> {
        let parts: Vec<Geometry> = match self.reach {
            Some((of, ..)) if of != side => return None,
            Some(_) => {
                (0..rows.len()).flat_map(self.boxes(side, rows)).map(Geometry::Rect).collect()
            }
            None => {
                let shapes = Evaluator::new(&self.shapes[side]).eval(rows, &[]);
                let shapes = (0..rows.len()).filter_map(|row| Shape::of(&shapes.peek(row)));
                shapes
                    .filter(|shape| shape.bounds.is_some())
                    .map(|shape| shape.geometry.clone())
                    .collect()
            }
        };
        // The same shapes must give the same plan, in whichever order they come.
        let (mut texts, mut bytes) = (std::collections::BTreeSet::new(), 0);
        for text in parts.iter().map(ToWkt::wkt_string) {
            bytes += text.len();
            texts.insert(text);
            if bytes > MAX_FENCE {
                texts = [read::collection(parts).bounding_rect()?.wkt_string()].into();
                break;
            }
        }
        if texts.is_empty() {
            return Some(Expr::FALSE);
        }
        let fence =
            Value::typed(&format!("GEOMETRYCOLLECTION({})", Vec::from_iter(texts).join(",")), WKT);
        Shape::of(&fence)?;
        let meets = Function::Named(NamedFunction::find(&format!("{GEOF}sfIntersects"))?);
        Some(Expr::call(meets, [self.shapes[1 - side].clone(), Expr::Const(fence)]))
    }
}

/// The local name and the arguments of a call of one of GeoSPARQL's functions.
fn geof_call(expr: &Expr) -> Option<(&str, &[Expr])> {
    let Expr::Call(Function::Named(function), arguments) = expr else { return None };
    Some((function.name().strip_prefix(GEOF).filter(|_| function.is_of_places())?, arguments))
}
