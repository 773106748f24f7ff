//! Eywa's wire protocol over ZeroMQ.
