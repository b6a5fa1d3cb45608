//! Hypergrid wire formats for Gridward.
