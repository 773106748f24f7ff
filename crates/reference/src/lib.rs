//! Eywa's reference evaluator: each window as triples, asked with Oxigraph.
