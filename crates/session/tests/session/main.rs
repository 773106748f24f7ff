//! Queries on real nodes, as a program that embeds Eywa sees them.

mod changing;
mod late;
mod limits;
mod live;
mod members;
mod neighbours;
mod omq;
mod once;
mod ontology;
mod places;
mod pushdown;
mod restart;
mod rig;
mod rml;
mod series;
mod sharing;
mod stages;
mod stored;
mod turnover;
