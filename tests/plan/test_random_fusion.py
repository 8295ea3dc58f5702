"""Random graphs of what the schedule's passes fuse, against ONNX Runtime.

Views, joins, element-wise work, layers and reductions read each other's results several times.
INGOT_RANDOM_GRAPHS asks for more graphs.
"""

import math
import os
import random

import onnx
import pytest

from support.graphs import Graph
from support.targets import assert_close, onnx_runtime

COUNT = int(os.environ.get("INGOT_RANDOM_GRAPHS", "150"))
MOST_ELEMENTS = 100_000


class FusibleGraph:
    """Each `add_*` method takes a value and its shape, and returns another such pair."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.g = Graph(seed=seed)
        sizes = [1, 2, 3, 4, 6, 8, 16, 33]
        shape = [self.random.choice(sizes) for _ in range(self.random.randint(2, 4))]
        self.batch = shape[0]
        declared = ["n", *shape[1:]] if self.random.random() < 0.4 else shape
        self.values = [(self.g.input(*declared), shape)]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        steps += [self.add_binary, self.add_binary, self.add_unary, self.add_reduction]
        length = self.random.randint(4, 18)
        while len(self.values) < length:
            source = self.random.choice(self.values[-self.random.choice([1, 4]) :])
            result = self.random.choice(steps)(*source)
            if math.prod(result[1]) <= max(MOST_ELEMENTS, math.prod(source[1])):
                self.values.append(result)
        self.outputs = {"last": self.values[-1][0]}
        for name in ["second", "third"][: self.random.randint(0, 2)]:
            self.outputs[name] = self.random.choice(self.values[1:-1])[0]

    def axis_of(self, shape):
        return self.random.randrange(len(shape))

    def add_unary(self, x, shape):
        return self.g.node(self.random.choice(["Tanh", "Sigmoid", "Neg", "Relu"]), x), shape

    def add_binary(self, x, shape):
        def broadcasts(other):
            return len(other) == len(shape) and all(
                1 in (a, b) or a == b for a, b in zip(shape, other, strict=True)
            )

        if self.random.random() < 0.7:
            y, other = self.random.choice([pair for pair in self.values if broadcasts(pair[1])])
        else:
            other = [self.random.choice([size, 1]) for size in shape]
            y = self.random.choice([self.g.input, self.g.weights])(*other)
        result = self.g.node(self.random.choice(["Add", "Mul", "Max"]), x, y)
        return result, [max(sizes) for sizes in zip(shape, other, strict=True)]

    def add_transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        return self.g.Transpose(x, perm=order), [shape[axis] for axis in order]

    def add_reshape(self, x, shape):
        shuffled = self.random.sample(shape, len(shape))
        return self.g.Reshape(x, shuffled), shuffled

    def add_slice(self, x, shape):
        axis = self.axis_of(shape)
        half = shape[axis] // 2
        begin, end = self.random.choice([(half, shape[axis]), (0, shape[axis] - half)])
        return self.g.Slice(x, [begin], [end], [axis]), resized(shape, axis, end - begin)

    def add_concat(self, x, shape):
        axis = self.axis_of(shape)
        y = self.random.choice([value for value, other in self.values if other == shape])
        return self.g.Concat(x, y, axis=axis), resized(shape, axis, 2 * shape[axis])

    def add_pad(self, x, shape):
        axis = self.axis_of(shape)
        mode = self.random.choice(["constant", "edge"])
        padded = self.g.Pad(x, [1, 1], None, [axis], mode=mode)
        return padded, resized(shape, axis, shape[axis] + 2)

    def add_gather(self, x, shape):
        axis = self.axis_of(shape)
        indices = self.random.choices(range(shape[axis]), k=shape[axis])
        return self.g.Gather(x, indices, axis=axis), shape

    def add_reduction(self, x, shape):
        axes = self.random.sample(range(len(shape)), self.random.randint(1, len(shape) - 1))
        result = self.g.node(self.random.choice(["ReduceMean", "ReduceMax"]), x, axes)
        return result, [1 if axis in axes else size for axis, size in enumerate(shape)]

    def add_softmax(self, x, shape):
        return self.g.Softmax(x, axis=self.axis_of(shape)), shape

    def add_layer_norm(self, x, shape):
        scale, bias = self.g.positive(shape[-1]), self.g.weights(shape[-1])
        return self.g.LayerNormalization(x, scale, bias, epsilon=0.1), shape

    def add_linear(self, x, shape):
        filters = self.random.choice([shape[-1], 6, 8])
        weights = self.g.weights(shape[-1], filters, scale=shape[-1] ** -0.5)
        return x @ weights, resized(shape, len(shape) - 1, filters)

    def add_product(self, x, shape):
        y = self.random.choice([value for value, other in self.values if other == shape])
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        product = x @ self.g.Transpose(y, perm=order) * (1 / shape[-1])
        return self.g.Tanh(product), resized(shape, len(shape) - 1, shape[-2])


def resized(shape, axis, size):
    return [*shape[:axis], size, *shape[axis + 1 :]]


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_fusion(exact_target, seed):
    graph = FusibleGraph(seed)
    model = graph.g.model(**graph.outputs)
    print(onnx.printer.to_text(model.graph).partition("{\n")[2])
    feed = graph.g.feed(n=graph.batch)
    outputs = exact_target.build(model).run(feed)
    for name, values in onnx_runtime(model)(feed).items():
        assert_close(outputs[name], values, 1e-4, name, least_scale=1)
