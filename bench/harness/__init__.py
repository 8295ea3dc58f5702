"""What the benchmarks share: timing, checking, peers and worker processes."""
