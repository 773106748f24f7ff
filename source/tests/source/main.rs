//! A node, asked as a client asks it.

mod access;
#[cfg(feature = "sqlite")]
mod database;
mod graphs;
mod limits;
mod live;
mod played;
#[cfg(unix)]
mod process;
mod recorded;
mod stages;
mod support;
