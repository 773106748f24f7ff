//! Runs standing queries against Eywa sources: register, run, report.
