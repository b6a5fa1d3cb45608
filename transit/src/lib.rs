//! Gridward's phantom transit regions.
