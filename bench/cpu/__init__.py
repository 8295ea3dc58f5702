"""Benchmarks of the CPU back end, and of starting up and serving."""
