"""The HTTP server behind `ingot serve` and `ingot.ray.application`."""
