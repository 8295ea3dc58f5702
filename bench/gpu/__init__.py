"""Benchmarks of the CUDA back end."""
