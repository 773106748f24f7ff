//! Reads an Eywa node's streams and graphs: files and live inputs, as typed rows.
