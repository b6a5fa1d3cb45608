"""Benchmarks against real OpenSimulator. Start them with `tests/interop/run --bench`."""
