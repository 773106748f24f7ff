//! The functions that a query calls by name, and that evaluate all their arguments.
//!
//! To add one, write it for single values, and give it a line in the `functions` of its file. The
//! parser, the planner, `explain`, the sources and the reference then all know it.

mod casts;
mod chance;
mod dates;
mod hashes;
mod math;
mod numbers;
mod strings;
mod terms;
mod zones;

pub(crate) use casts::to_decimal;
pub(crate) use chance::uuid_layout;
pub use dates::ROW_ORDER;
pub(crate) use dates::{on_pair_of_columns, seconds_between};
pub(crate) use strings::{NewString, StringLiteral};
pub(crate) use zones::read_wall_clock;
pub use zones::time_zone;

use crate::evaluator::lift;
use crate::registry::known_by_name;
use crate::{Registered, find_registered};
use eywa_data::{Value, Vector};
use std::ops::RangeInclusive;
use std::sync::Arc;

pub(crate) fn native() -> impl Iterator<Item = Definition> {
    let files = [
        casts::functions(),
        chance::functions(),
        dates::functions(),
        hashes::functions(),
        math::functions(),
        numbers::functions(),
        strings::functions(),
        terms::functions(),
        zones::functions(),
        #[cfg(feature = "places")]
        crate::places::functions(),
    ];
    files.into_iter().flatten()
}

type OnValues = dyn Fn(&[&Value]) -> Option<Value> + Send + Sync;
type OnColumn = dyn Fn(&Vector) -> Vector + Send + Sync;
type OnStrings = dyn Fn(&Vector, &[&Value]) -> Vector + Send + Sync;
type WithSetting = dyn Fn(&Vector, &Value) -> Option<Vector> + Send + Sync;

/// A function is only called with arguments that have values. Its `None` is an error.
pub(crate) struct Definition {
    name: String,
    arity: RangeInclusive<usize>,
    on_values: Box<OnValues>,
    on_column: Option<Box<OnColumn>>,
    with_setting: Option<Box<WithSetting>>,
    on_strings: Option<Box<OnStrings>>,
    is_volatile: bool,
    has_pattern: bool,
    is_native: bool,
    is_of_places: bool,
}

impl Definition {
    pub fn new(
        name: &str,
        arity: RangeInclusive<usize>,
        function: impl Fn(&[&Value]) -> Option<Value> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            arity,
            on_values: Box::new(function),
            on_column: None,
            with_setting: None,
            on_strings: None,
            is_volatile: false,
            has_pattern: false,
            is_native: true,
            is_of_places: false,
        }
    }

    fn unary(
        name: &str,
        function: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, 1..=1, move |arguments| function(arguments[0]))
    }

    fn binary(name: &str, function: fn(&Value, &Value) -> Option<Value>) -> Self {
        Self::new(name, 2..=2, move |arguments| function(arguments[0], arguments[1]))
    }

    /// A function of one argument that makes no text, and is quicker to work out than to look up.
    /// It is compiled into a loop for each type of column.
    fn quick(
        name: &str,
        function: impl Fn(&Value) -> Option<Value> + Copy + Send + Sync + 'static,
    ) -> Self {
        let on_column = Box::new(move |column: &Vector| lift(column, function));
        Self { on_column: Some(on_column), ..Self::unary(name, function) }
    }

    /// A quick function of two arguments, of which the second is mostly a constant. `prepare` makes
    /// a function of the first from it, once for each batch.
    fn with_setting<F: Fn(&Value) -> Option<Value>>(
        name: &str,
        prepare: impl Fn(&Value) -> Option<F> + Copy + Send + Sync + 'static,
    ) -> Self {
        let on_column = move |column: &Vector, with: &Value| Some(lift(column, prepare(with)?));
        let on_values = move |arguments: &[&Value]| prepare(arguments[1])?(arguments[0]);
        Self { with_setting: Some(Box::new(on_column)), ..Self::new(name, 2..=2, on_values) }
    }

    /// The function that is this one with one argument, and `binary` with two.
    fn or(self, binary: Self) -> Self {
        let forms = [self.on_values, binary.on_values];
        Self {
            arity: 1..=2,
            on_values: Box::new(move |arguments| forms[arguments.len() - 1](arguments)),
            with_setting: binary.with_setting,
            ..self
        }
    }

    /// A function of no arguments that gives another value each time.
    fn volatile(name: &str, function: fn() -> Value) -> Self {
        Self { is_volatile: true, ..Self::new(name, 0..=0, move |_| Some(function())) }
    }

    /// `all` gives its results for a list of strings as the first argument, and the other arguments.
    fn with_loop_over_strings(
        self,
        all: impl Fn(&Vector, &[&Value]) -> Vector + Send + Sync + 'static,
    ) -> Self {
        Self { on_strings: Some(Box::new(all)), ..self }
    }

    fn with_pattern(self) -> Self {
        Self { has_pattern: true, ..self }
    }

    #[cfg(feature = "places")]
    pub fn of_places(self) -> Self {
        Self { is_of_places: true, ..self }
    }

    pub fn of_a_program(self) -> Self {
        Self { is_native: false, ..self }
    }
}

/// A function of the registry.
#[derive(Clone)]
pub struct NamedFunction(Arc<Definition>);

known_by_name!(NamedFunction, Registered::Function(function) => function);

impl From<Definition> for NamedFunction {
    fn from(definition: Definition) -> Self {
        Self(Arc::new(definition))
    }
}

impl NamedFunction {
    /// The function with this keyword or IRI.
    pub fn find(name: &str) -> Option<Self> {
        match find_registered(name)? {
            Registered::Function(function) => Some(function),
            Registered::Aggregate(_) => None,
        }
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// How many arguments it takes.
    pub fn arity(&self) -> RangeInclusive<usize> {
        self.0.arity.clone()
    }

    pub fn is_volatile(&self) -> bool {
        self.0.is_volatile
    }

    /// Whether every source has it. One that a program has added is known only there.
    pub fn is_native(&self) -> bool {
        self.0.is_native
    }

    /// Whether a source has it only if it was built with the feature `places`.
    pub fn is_of_places(&self) -> bool {
        self.0.is_of_places
    }

    /// Whether it compiles a regular expression, which a source limits.
    pub fn has_pattern(&self) -> bool {
        self.0.has_pattern
    }

    /// It is an error if an argument has no value, or all together pass [`Value::MAX_TEXT`].
    #[inline]
    pub fn apply(&self, arguments: &[&Value]) -> Value {
        let can_apply = self.0.arity.contains(&arguments.len())
            && arguments.iter().all(|argument| argument.is_bound())
            && arguments.iter().map(|argument| argument.memory()).sum::<usize>() <= Value::MAX_TEXT;
        if can_apply { (self.0.on_values)(arguments).into() } else { Value::Null }
    }

    /// The results for a column and one value, if it has a loop for them.
    pub(crate) fn on_column_with(&self, column: &Vector, setting: &Value) -> Option<Vector> {
        self.0.with_setting.as_ref()?(column, setting)
    }

    /// The results for a list of strings and some values, if it has a loop for them.
    pub(crate) fn on_strings(&self, strings: &Vector, rest: &[&Value]) -> Option<Vector> {
        let on_strings = self.0.on_strings.as_ref()?;
        self.0.arity.contains(&(1 + rest.len())).then(|| on_strings(strings, rest))
    }

    pub(crate) fn on_column(&self) -> Option<&OnColumn> {
        self.0.on_column.as_deref()
    }
}
