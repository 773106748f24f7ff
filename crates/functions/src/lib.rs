//! Eywa's expressions, and the registry of its functions and aggregates.
//!
//! Each function is written once, for single values. An [`Evaluator`] lifts an [`Expr`] over
//! columns, and [`Aggregate::accumulators`] lifts an [`Accumulator`] over columns and groups.
//! Whatever a query calls by name is in the registry, where [`find_registered`] finds it.

mod aggregate;
mod evaluator;
mod expr;
mod list;
mod nesting;
mod operators;
#[cfg(feature = "places")]
mod places;
mod registry;
mod scalar;

pub use aggregate::{
    Accumulator, Accumulators, Aggregate, AggregateFunction, Goes, Moment, NamedAggregate, Spread,
    halves, of_one_row, skipped,
};
pub use evaluator::{Evaluator, Filter};
pub use expr::{Expr, Function, KeySet, POSITION, Pattern, Template};
pub use list::list_items;
pub use nesting::{MAX_NESTING, nested};
pub use operators::{Arithmetic, Comparison};
#[cfg(feature = "places")]
pub use places::{ShapeIndex, SpatialTest};
pub use registry::{
    KEYWORD_NAMESPACE, PRIVATE_NAMESPACE, Registered, all_registered, find_registered,
    register_aggregate, register_function,
};
pub use scalar::{NamedFunction, ROW_ORDER, time_zone};

/// Whether this program has `POINT` and GeoSPARQL's functions.
pub const HAS_PLACES: bool = cfg!(feature = "places");
