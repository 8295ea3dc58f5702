"""Ingot's benchmarks. Run one from the repository's root, as in `python -m bench.cpu.speed`."""
