//! Offers the containers of a oneM2M server (a CSE) as streams, over the HTTP binding.
//!
//! A [`Connector`] scans for containers, and gives each to its [`Host`] as a stream. While a
//! stream is read, it subscribes to the container. Notifications only make readings arrive sooner:
//! whatever they miss is fetched, and progress never passes a reading that may still be missing.

mod address;
mod client;
mod clock;
mod connector;
mod content;
mod follow;
mod host;
mod labels;
mod notifications;
mod registration;
mod remembered;
mod resource;
mod sequence;
mod settings;
mod streams;
mod subscription;
mod survey;

pub use connector::Connector;
pub use host::{Host, Offer, StreamOutlet};
pub use settings::{CseSettings, Spec};
