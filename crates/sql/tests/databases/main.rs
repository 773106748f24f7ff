//! Scans of real databases.

#[cfg(any(feature = "sqlite", feature = "outside-tests"))]
mod city;
#[cfg(feature = "outside-tests")]
mod login;
#[cfg(feature = "outside-tests")]
mod postgres;
#[cfg(feature = "sqlite")]
mod results;
#[cfg(feature = "outside-tests")]
mod server;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlite")]
mod wal;
