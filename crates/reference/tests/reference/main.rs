//! The reference evaluator against worked examples, and the compiled engine against the reference.

mod compare;
mod engines;
mod examples;
mod functions;
mod generate;
mod property;
mod shrink;
mod trickle;
