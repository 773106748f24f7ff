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

use eywa_model::Diagnostic;

fn diagnostic(eywa_link::LinkError { message, help }: eywa_link::LinkError) -> Diagnostic {
    Diagnostic { message, place: None, help }
}
