//! All of Eywa's HTTP: one server, one guard, one client, the TLS settings and the metrics.
//!
//! A [`BoundServer`] serves an `axum` router behind a [`Guard`], within [`ServerLimits`]. A [`Monitor`] is
//! such a server for `/health` and `/metrics`. The feature `tls` adds TLS on `rustls`, and `client`
//! adds the client. A broker needs neither.

mod address;
mod body;
#[cfg(feature = "client")]
mod client;
mod guard;
mod metrics;
mod monitor;
mod server;
#[cfg(feature = "tls")]
pub mod tls;

pub use address::{is_loopback, listen_address};
pub use body::read_body;
#[cfg(feature = "client")]
pub use client::{Client, Proxy, retry_after, root_cause};
pub use guard::{Access, AccessToken, Guard, Refusal, WeakToken};
pub use metrics::{MetricLabels, Metrics, Sample};
pub use monitor::Monitor;
pub use server::{BoundServer, Exposed, ServerLimits, check_exposure};
