"""Generating text: `ingot.Generator` and `ingot chat`."""
