//! Node files and their inputs, through the public interface.

mod cells;
mod follow;
mod formats;
mod graphs;
#[cfg(feature = "http")]
mod http;
mod init;
mod mistakes;
#[cfg(feature = "outside-tests")]
mod mqtt;
mod mutation;
mod nested;
#[cfg(feature = "http")]
mod network;
mod notes;
mod order;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(all(feature = "poll", feature = "http"))]
mod poll;
mod rdf_streams;
mod sections;
mod sink;
mod stdin;
mod support;
mod tables;
mod times;
