//! A node, asked as a client asks it.

mod access;
mod graphs;
mod limits;
mod live;
mod played;
mod recorded;
mod support;
