//! An RDF stream processor that runs RSP-QL on flat rows, beside the sensors.
