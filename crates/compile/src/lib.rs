//! Translates RSP-QL through S2SML mappings into plans over rows.
