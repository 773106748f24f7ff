//! A node, asked as a client asks it.

mod access;
#[cfg(feature = "sqlite")]
mod database;
mod edits;
mod graphs;
mod history;
mod limits;
mod live;
mod neighbours;
mod played;
#[cfg(unix)]
mod process;
mod recorded;
mod stages;
mod support;
