//! The `eywa` command as users run it, with real processes and sockets.

mod api;
mod commands;
mod folders;
mod health;
mod mistakes;
mod network;
mod outputs;
#[cfg(feature = "outside-tests")]
mod outside;
mod service;
mod state;
mod support;
mod tables;
mod workers;
