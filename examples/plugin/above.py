"""A plugin in Python whose output's size depends on the data, in a network written in code."""

import ingot
import numpy as np
from ingot.plugin import Plugin, TensorType, found_size


class Above(Plugin):
    """The elements of a list that are above a threshold."""

    threshold: float = 0.0

    def infer(self, x: TensorType) -> TensorType:
        if len(x.shape) != 1:
            raise ValueError("the input must be a list")
        return TensorType(x.dtype, [found_size(x.shape[0])])

    def run(self, x: np.ndarray) -> np.ndarray:
        return x[x > self.threshold]


network = ingot.Network(plugins=[Above])
numbers = network.add_input("x", np.float32, ["n"])
network.add_output("y", network.add("Sqrt", network.add("Above", numbers, threshold=0.5)))
engine = ingot.build(network)
print(engine.run({"x": np.array([4, -1, 0.25, 9], np.float32)})["y"])
