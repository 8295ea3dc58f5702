"""The networks and inputs that the benchmarks use."""
