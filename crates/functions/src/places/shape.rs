//! A shape that has been read, and its relations to others.

use super::{GEO_JSON, SpatialRelation, WKT, read};
use eywa_data::{Literal, Value};
use geo::coordinate_position::CoordPos;
use geo::{
    BoundingRect, CoordinatePosition, Geometry, HasDimensions, Intersects, Polygon, Rect, Relate,
    Validation,
};
use rstar::RTree;
use rstar::primitives::{GeomWithData, Rectangle};
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Weak};

/// A literal of up to this many bytes is read again sooner than it is looked up.
const SHORT: usize = 56;

/// A collection with more members than this is searched through an index.
const FEW_MEMBERS: usize = 8;

/// Boxes, each with the number of what it holds.
pub(super) type Boxes = RTree<GeomWithData<Rectangle<[f64; 2]>, u32>>;

pub(super) struct Shape {
    pub geometry: Geometry,
    /// An empty shape has none.
    pub bounds: Option<Rect>,
    members: OnceCell<Boxes>,
    is_valid: OnceCell<bool>,
}

/// The shapes of the literals that this thread has met, by the literals' addresses. A weak pointer
/// keeps an address from being used again, and tells when the literal has gone.
#[derive(Default)]
struct KnownShapes {
    by_address: foldhash::HashMap<usize, (Weak<Literal>, Option<Rc<Shape>>)>,
    /// The bytes of text that they were read from, and how many there may be before the next sweep.
    bytes: usize,
    allowance: usize,
}

thread_local! {
    static KNOWN: RefCell<KnownShapes> = RefCell::default();
}

impl KnownShapes {
    fn make_room(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.bytes > self.allowance {
            self.bytes = bytes;
            self.by_address.retain(|_, (literal, _)| {
                literal
                    .upgrade()
                    .map(|alive| self.bytes += Value::Literal(alive).memory())
                    .is_some()
            });
            self.allowance = 2 * self.bytes + (64 << 10);
        }
    }
}

pub(super) fn boxed(bounds: Rect, number: u32) -> GeomWithData<Rectangle<[f64; 2]>, u32> {
    GeomWithData::new(Rectangle::from_corners(bounds.min().into(), bounds.max().into()), number)
}

/// The numbers of the boxes that meet `bounds`.
pub(super) fn meeting(boxes: &Boxes, bounds: Rect) -> impl Iterator<Item = u32> {
    let envelope = rstar::AABB::from_corners(bounds.min().into(), bounds.max().into());
    boxes.locate_in_envelope_intersecting(envelope).map(|found| found.data)
}

impl Shape {
    /// `None` unless the value is a literal with a well-formed shape.
    pub fn of(value: &Value) -> Option<Rc<Self>> {
        let (Value::Literal(literal), text) = (value, value.text()?) else { return None };
        let parse = || {
            let geometry = match value.datatype()? {
                WKT => read::wkt(&text)?,
                GEO_JSON => read::geo_json(&text)?,
                _ => return None,
            };
            let (bounds, members, is_valid) =
                (geometry.bounding_rect(), OnceCell::new(), OnceCell::new());
            Some(Rc::new(Self { geometry, bounds, members, is_valid }))
        };
        if text.len() <= SHORT && text.starts_with("POINT(") {
            return parse();
        }
        KNOWN.with_borrow_mut(|known| {
            let address = Arc::as_ptr(literal).addr();
            if let Some((_, shape)) = known.by_address.get(&address) {
                return shape.clone();
            }
            let shape = parse();
            known.make_room(value.memory());
            known.by_address.insert(address, (Arc::downgrade(literal), shape.clone()));
            shape
        })
    }

    pub fn meets(&self, other: &Self) -> bool {
        let (Some(own), Some(theirs)) = (self.bounds, other.bounds) else { return false };
        match (&self.geometry, &other.geometry) {
            _ if !own.intersects(&theirs) => false,
            (_, Geometry::GeometryCollection(all)) if all.len() > FEW_MEMBERS => {
                let boxes = other.members.get_or_init(|| {
                    let boxes = all
                        .iter()
                        .zip(0..)
                        .filter_map(|(one, at)| Some(boxed(one.bounding_rect()?, at)));
                    RTree::bulk_load(boxes.collect())
                });
                meeting(boxes, own).any(|at| all[at as usize].intersects(&self.geometry))
            }
            (own, theirs) => own.intersects(theirs),
        }
    }

    /// `None` where the relation is not defined, as for a polygon whose edges cross.
    pub fn relates(&self, relation: SpatialRelation, other: &Self) -> Option<bool> {
        let apart =
            self.bounds.zip(other.bounds).is_none_or(|(own, theirs)| !own.intersects(&theirs));
        match relation {
            SpatialRelation::Intersects => return Some(self.meets(other)),
            SpatialRelation::Disjoint => return Some(!self.meets(other)),
            _ if apart => return Some(false),
            SpatialRelation::Contains => return other.relates(SpatialRelation::Within, self),
            SpatialRelation::Within if let Some(is_inside) = other.has_inside(self) => {
                return Some(is_inside);
            }
            _ => {}
        }
        let is_valid = |shape: &Self| *shape.is_valid.get_or_init(|| can_relate(&shape.geometry));
        let matrix =
            (is_valid(self) && is_valid(other)).then(|| self.geometry.relate(&other.geometry))?;
        Some(match relation {
            SpatialRelation::Equals => matrix.is_equal_topo(),
            SpatialRelation::Touches => matrix.is_touches(),
            SpatialRelation::Crosses => matrix.is_crosses(),
            SpatialRelation::Overlaps => matrix.is_overlaps(),
            _ => matrix.is_within(),
        })
    }

    /// For a point in an area, the commonest question, which needs no matrix of intersections.
    fn has_inside(&self, point: &Self) -> Option<bool> {
        let Geometry::Point(point) = point.geometry else { return None };
        let has_it = |area: &Polygon| area.coordinate_position(&point.0) == CoordPos::Inside;
        match &self.geometry {
            Geometry::Polygon(area) => Some(has_it(area)),
            Geometry::MultiPolygon(areas) => Some(areas.iter().any(has_it)),
            _ => None,
        }
    }
}

/// Whether the shape is valid, and its members, if it is a collection, lie apart and have one
/// dimension. Otherwise `geo` panics, or takes a collection's points for parts of its lines.
fn can_relate(geometry: &Geometry) -> bool {
    let Geometry::GeometryCollection(all) = geometry else { return geometry.is_valid() };
    let is_apart =
        |(at, one): (usize, &Geometry)| all.0[..at].iter().all(|other| !one.intersects(other));
    let is_alike = |one: &Geometry| one.is_empty() || one.dimensions() == all.dimensions();
    all.iter().all(|one| is_alike(one) && can_relate(one)) && all.iter().enumerate().all(is_apart)
}
