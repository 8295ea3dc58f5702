"""Checks of Ingot's results on whole models, on either device."""
