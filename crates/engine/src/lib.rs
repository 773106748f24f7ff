//! Eywa's incremental engine: rows and progress in, changes out.
