//! Scans of real databases.

#[cfg(any(feature = "sqlite", feature = "outside-tests"))]
mod city;
#[cfg(feature = "outside-tests")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
