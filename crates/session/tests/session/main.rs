//! Queries on real nodes, as a program that embeds Eywa sees them.

mod changing;
mod limits;
mod live;
mod members;
mod omq;
mod ontology;
mod places;
mod pushdown;
mod rig;
mod sharing;
mod stages;
mod turnover;
