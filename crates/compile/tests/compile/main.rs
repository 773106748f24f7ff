//! The compiler by itself, against descriptions of a small city's streams and graphs.

mod city;
mod mistakes;
mod plans;
mod splitting;
