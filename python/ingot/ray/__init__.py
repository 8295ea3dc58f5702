"""Engines on a Ray cluster. Install `ingot-engine[ray]` on each node."""

from ._application import application
from ._predictor import Predictor

__all__ = ["Predictor", "application"]
