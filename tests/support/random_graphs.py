"""Seeded random graphs, rich in views, broadcasts, dynamic sizes and near misses of the rewrites.

A graph grows one piece at a time. Working out shapes here would repeat the rules under test, so
ONNX Runtime runs each candidate instead, and a piece that it rejects is taken out again.
"""

import random

import numpy as np

from . import blocks
from .graphs import INT64_MAX, INT64_MIN, Graph
from .targets import onnx_runtime

# No static size is 7 or 11, so those in the first run tell which axes are dynamic.
SIZES = [{"n": 7, "m": 11}, {"n": 1, "m": 1}, {"n": 4, "m": 4}, {"n": 0, "m": 2}]
MOST_ELEMENTS = 50000


class RandomGraph:
    def __init__(self, seed):
        self.g = Graph(opset=20, seed=seed)
        self._random = random.Random(seed)
        self._shapes = {}
        self._static = {}
        shape = [self._pick("n", "m", 1, 2, 4, 4, 6) for _ in range(self._pick(2, 3, 4, 4))]
        shape[self._axis(shape)] = self._pick("n", 4, 17, 32)
        self._inputs = [self.g.input(*shape), self.g.input(*self._thinned(shape))]
        self._feeds = [self.g.feed(**size) for size in SIZES[:3]]
        self._values = []
        for value in self._inputs:
            self._keep(value)
        pieces = [getattr(self, name) for name in dir(self) if name.startswith("piece_")]
        for _ in range(self._random.randint(2, 14)):
            self._try(self._random.choice(pieces))
        extra = self._random.sample(self._values, self._pick(0, 0, 1, 2) % len(self._values))
        self.outputs = list(dict.fromkeys([self._values[-1], *extra]))

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _thinned(self, shape):
        """A shape that broadcasts to `shape`."""
        return [self._pick(size, size, 1) for size in shape][self._pick(0, 0, 1, 2) :]

    def _keep(self, value):
        run = onnx_runtime(self.g.model(value))
        results = [run(feed)[value.name] for feed in self._feeds[::2]]
        largest = max(np.abs(result).max(initial=0) for result in results)
        are_sized = all(0 < result.size < MOST_ELEMENTS for result in results)
        if not (largest < 100 and are_sized and results[0].ndim < 7):
            raise ValueError("out of bounds")
        self._shapes[value] = results[0].shape
        pairs = zip(results[0].shape, results[1].shape, strict=True)
        self._static[value] = [a if a == b else None for a, b in pairs]
        self._values.append(value)

    def _try(self, piece):
        node_count = len(self.g.nodes)
        x = self._pick(*self._values[-1:] * 3, *self._values[-3:], self._pick(*self._values))
        try:
            self._keep(piece(x, self._static[x]))
        except Exception:  # noqa: BLE001 (ONNX Runtime's errors share no base.)
            del self.g.nodes[node_count:]

    def _axis(self, shape):
        return self._random.randrange(-len(shape), len(shape))

    def _perm(self, shape):
        return self._random.sample(range(len(shape)), len(shape))

    def _constant_for(self, shape):
        sizes = [size or 1 for size in shape]
        along_one = [1] * len(sizes)
        if sizes:
            axis = self._pick(-1, -1, min(1, len(sizes) - 1), self._axis(shape))
            along_one[axis] = sizes[axis]
        kinds = [0.0, 1.0, 0.5, [[2.0]], self._thinned(sizes), along_one, along_one, sizes[-1:]]
        index = self._random.randrange(len(kinds))
        return kinds[index] if index < 4 else self.g.weights(*kinds[index])

    def _partner(self, x):
        def fits(other):
            pairs = zip(self._shapes[x][::-1], self._shapes[other][::-1], strict=False)
            return all(a == b or 1 in (a, b) for a, b in pairs)

        return self._pick(*filter(fits, self._values))

    def piece_unary(self, x, shape):
        names = ["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Elu", "Gelu", "HardSwish", "Sin"]
        return self.g.node(self._pick(*names, "Softplus", "LeakyRelu", "Identity"), x)

    def piece_binary(self, x, shape):
        operands = self._random.sample([x, self._partner(x)], 2)
        return self.g.node(self._pick("Add", "Add", "Mul", "Sub", "Max", "Min"), *operands)

    def piece_affine(self, x, shape):
        for _ in range(self._pick(1, 2, 3)):
            operands = self._random.sample([x, self._constant_for(shape)], 2)
            x = self.g.node(self._pick("Add", "Add", "Mul", "Mul", "Sub"), *operands)
        return x

    def piece_where(self, x, shape):
        # Only an input is compared, as rounding could tip any other value over.
        is_positive = self.g.Greater(self._pick(*self._inputs), 0.0)
        return self.g.Where(is_positive, x, self._pick(self._partner(x), -2.0))

    def piece_transpose(self, x, shape):
        return self.g.Transpose(x, perm=self._perm(shape))

    def piece_reshape(self, x, shape):
        axis = self._random.randrange(len(shape))
        before = [self.g.size(x, i) for i in range(axis)]
        after = [self.g.size(x, i) for i in range(axis + 1, len(shape))]
        parts = self._pick([*before, [2], [-1], *after], [*before, [-1], *after[1:]])
        return self.g.Reshape(x, self.g.Concat(*parts, axis=0), allowzero=self._pick(0, 1))

    def piece_flatten_around(self, x, shape):
        flat = self.g.Flatten(x, axis=self._pick(-1, self._axis(shape)))
        inner = self._pick(
            self.g.Tanh, self.g.Transpose, lambda v: v @ self.g.weights(shape[-1], shape[-1])
        )
        return self.g.Reshape(inner(flat), self.g.Shape(x), allowzero=1)

    def piece_unit_axis(self, x, shape):
        if 1 in shape and self._pick(True, False):
            return self.g.Squeeze(x, [shape.index(1)])
        return self.g.Unsqueeze(x, [self._axis([*shape, 1])])

    def piece_expand(self, x, shape):
        own = [self._pick(1, 3) if size == 1 else 1 for size in shape]
        return self.g.Expand(x, self._pick(own, [2, *own], self.g.Shape(self._partner(x))))

    def piece_slice(self, x, shape):
        step = self._pick(1, 1, 2, -1, -3)
        start = self._pick(0, 1, -2, 2) if step > 0 else self._pick(-1, 3, INT64_MAX)
        half = self.g.size(self._inputs[0], 0) / 2
        end = self._pick([INT64_MAX], [-1], [3], half) if step > 0 else [self._pick(INT64_MIN, 0)]
        return self.g.Slice(x, [start], end, [self._axis(shape)], [step])

    def piece_split(self, x, shape):
        parts = self.g.Split(x, axis=self._axis(shape), num_outputs=2, outputs=2)
        return self._pick(lambda a, b: a * self.g.Sigmoid(b), lambda a, b: b)(*parts)

    def piece_concat(self, x, shape):
        parts = [self._pick(x, self.g.Tanh(x), self._partner(x)) for _ in range(self._pick(1, 2))]
        return self.g.Concat(*parts, x, axis=self._axis(shape))

    def piece_gather(self, x, shape):
        indices = self._pick(0, -1, [1], [0, -1, 0], [[0], [-1]])
        return self.g.Gather(x, indices, axis=self._axis(shape))

    def piece_pad(self, x, shape):
        pads = [self._pick(0, 1, 2) for _ in range(2)]
        mode = self._pick("constant", "constant", "edge")
        return self.g.Pad(x, pads, self._pick(None, 1.5), [self._axis(shape)], mode=mode)

    def piece_reduce(self, x, shape):
        axes = self._perm(shape)[: self._pick(1, 1, 2)]
        op_types = ["ReduceSum", "ReduceMax", "ReduceMin"]
        can_be_empty = any(shape[axis] is None for axis in axes)  # Then the mean is undefined.
        op_type = self._pick(*op_types, "ReduceSum" if can_be_empty else "ReduceMean")
        return self.g.node(op_type, x, axes, keepdims=self._pick(0, 1, 1))

    def piece_along_an_axis(self, x, shape):
        axis = self._axis(shape)
        if self._pick(True, False, False):
            flags = {"exclusive": self._pick(0, 1), "reverse": self._pick(0, 1)}
            return self.g.CumSum(x, axis, **flags)
        return self.g.node(self._pick("Softmax", "LogSoftmax"), x, axis=axis)

    def piece_linear(self, x, shape):
        width = self._pick(shape[-1], shape[-1], 1, 5, 32)
        y = x @ self.g.weights(shape[-1], width, scale=shape[-1] ** -0.5)
        return self._pick(self.piece_affine, lambda y, _: y)(y, [*shape[:-1], width])

    def piece_product(self, x, shape):
        other = self._partner(x)
        perm = list(range(len(self._shapes[other])))
        perm[-2:] = perm[:-3:-1]
        turned = self.g.Transpose(other, perm=perm)
        return self._pick(lambda: x @ turned, lambda: turned @ x)() * 0.25

    def piece_conv(self, x, shape):
        spatial = len(shape) - 2
        group = self._pick(1, 1, 2, shape[1])
        filters = self._pick(shape[1], 3 * group, 16 * group)
        kernel = [self._pick(1, 2, 3, 3) for _ in range(spatial)]
        if self._pick(True, False, False):
            pads = [self._pick(0, 1, 1) for _ in range(2 * spatial)]
            x = self.g.Pad(x, pads, self._pick(0.0, 0.0, 1.0), list(range(2, len(shape))))
        window = self._window(kernel)
        if "pads" in window:
            window["dilations"] = [self._pick(1, 1, 2) for _ in kernel]
        weights = self.g.weights(filters, shape[1] // group, *kernel, scale=0.2)
        bias = self._pick(None, self.g.weights(filters))
        y = self.g.Conv(x, weights, bias, group=group, **window)
        finish = self._pick(self.piece_affine, self.piece_batch_norm, self.piece_unary)
        return finish(y, [None, filters] + [None] * spatial)

    def _window(self, kernel):
        pads = [self._random.randrange(size) for size in kernel * 2]
        padding = self._pick({"pads": pads}, {"pads": pads}, {"auto_pad": "SAME_LOWER"})
        return {"strides": [min(size, self._pick(1, 1, 2)) for size in kernel], **padding}

    def piece_pool(self, x, shape):
        kernel = [min(size or 3, self._pick(1, 2, 3)) for size in shape[2:]]
        window = {"kernel_shape": kernel, **self._window(kernel)}
        if "pads" in window:
            window["ceil_mode"] = self._pick(0, 1)
        if self._pick(True, False):
            return self.g.MaxPool(x, **window)
        return self.g.AveragePool(x, count_include_pad=self._pick(0, 1), **window)

    def piece_batch_norm(self, x, shape):
        return blocks.batch_norm(self.g, x, shape[1])

    def piece_layer_norm(self, x, shape):
        axes = self._pick((-1,), (-1,), (-2, -1), (self._axis(shape),))
        variance_axes = self._pick(axes, axes, axes, (-1,))
        y = blocks.layer_norm(self.g, x, axes, variance_axes, epsilon=0.1)
        return self.piece_affine(y, shape)

    def piece_gelu(self, x, shape):
        if self._pick(True, False):
            return blocks.tanh_gelu(self.g, x, cubic=self._pick(0.044715, 0.044715, 0.2))
        return blocks.gelu(self.g, x, self._pick(2**0.5, 2**0.5, 2.0), self._pick(1.0, 1.0, 0.5))

    def piece_attention(self, x, shape):
        def projected():
            if shape[-1] is None or self._pick(True, False):
                return self._pick(x, x, self._partner(x))
            y = blocks.linear(self.g, x, shape[-1], shape[-1])
            return self.g.Slice(y, [0], [self._pick(INT64_MAX, -1)], [0])

        perm = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        scores = projected() @ self.g.Transpose(projected(), perm=perm) * self._pick(0.2, -0.1)
        if self._pick(True, False):
            by_row = self.g.ReduceMean(x, [-1])
            scores = scores + self._pick(by_row, self.g.Transpose(by_row, perm=perm), 1.0)
        return self.g.Softmax(scores, axis=self._pick(-1, -1, -1, -2)) @ projected()

    def piece_resize(self, x, shape):
        scales = [1.0, 1.0, *(self._pick(1.0, 2.0, 2.0, 3.0) for _ in shape[2:])]
        mode = self._pick("nearest", "linear")
        coordinates = self._pick("asymmetric", "half_pixel")
        return self.g.Resize(
            x, None, np.float32(scales), mode=mode, coordinate_transformation_mode=coordinates
        )

    def piece_conv_transpose(self, x, shape):
        kernel = [self._pick(1, 2, 3, 4) for _ in shape[2:]]
        group = self._pick(1, 1, shape[1])
        weights = self.g.weights(shape[1], self._pick(1, 3, 16), *kernel, scale=0.2)
        strides = [self._pick(1, 2, 2) for _ in kernel]
        pads = [self._random.randrange(size) // 2 for size in kernel * 2]
        y = self.g.ConvTranspose(x, weights, group=group, strides=strides, pads=pads)
        return self.piece_unary(y, shape)

    def piece_depth_to_space(self, x, shape):
        return self.g.DepthToSpace(x, blocksize=2, mode=self._pick("DCR", "CRD"))

    def piece_tile(self, x, shape):
        return self.g.Tile(x, [self._pick(1, 1, 2) for _ in shape])

    def piece_einsum(self, x, shape):
        equation = self._pick("...ij,...kj->...ik", "...ij,...ij->...i", "...ij,...ij->...ji")
        return self.g.Einsum(x, self.g.Tanh(x), equation=equation) * 0.25

    def piece_largest(self, x, shape):
        return self.g.TopK(x, [1], axis=self._axis(shape), largest=self._pick(0, 1), outputs=2)[0]

    def piece_instance_norm(self, x, shape):
        scale, bias = self.g.weights(shape[1]), self.g.weights(shape[1])
        return self.g.InstanceNormalization(x, scale, bias, epsilon=0.1)

    def piece_softmax_by_hand(self, x, shape):
        axis = self._axis(shape)
        powers = self.g.Exp(x - self.g.ReduceMax(x, [axis]))
        return powers / self.g.ReduceSum(powers, [self._pick(axis, axis, self._axis(shape))])
