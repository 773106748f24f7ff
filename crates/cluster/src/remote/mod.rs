//! Workers on other machines.
//!
//! A client has a link to each worker, and each worker one to each other worker of a crew. A crew
//! begins once all those links are up, and is lost as soon as one of them goes down, since a link
//! loses frames only then.

mod client;
mod crew;
mod keepers;
mod pipe;
mod relay;
mod server;
mod shelves;
mod wire;

pub use client::Cluster;
pub use keepers::RemoteKeepers;
pub use server::{WorkerOptions, WorkerServer};

pub(crate) use shelves::ShelfThread;

use eywa_link::Address;
use eywa_model::Diagnostic;

/// Which of the `workers` has this one's host and port. It may have been given another key since.
fn place_of(workers: &[String], worker: &str) -> Option<usize> {
    let place = |name: &str| name.parse::<Address>().ok().map(|own| own.to_string());
    let same_place = || workers.iter().position(|own| place(own) == place(worker));
    workers.iter().position(|own| own == worker).or_else(same_place)
}

fn diagnostic(eywa_link::LinkError { message, help }: eywa_link::LinkError) -> Diagnostic {
    Diagnostic { message, place: None, help }
}
