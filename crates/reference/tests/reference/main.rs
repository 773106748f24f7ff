//! The reference evaluator against worked examples, and the compiled engine against the reference.

mod added;
mod compare;
mod engines;
mod examples;
mod functions;
mod generate;
mod lasting;
mod native;
mod property;
mod series;
mod shrink;
mod trickle;
