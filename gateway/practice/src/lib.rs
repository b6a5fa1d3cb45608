//! Practice grids and a headless traveller for Gridward's demo and tests.
