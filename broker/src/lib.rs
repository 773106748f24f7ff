//! An Eywa broker: forwards requests to sources by topic.
