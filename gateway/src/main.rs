//! The `gridward` binary.

fn main() {}
