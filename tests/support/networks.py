"""Small seeded networks of the kinds that get quantised, with samples for them."""

import numpy as np


def _conv(g, x, channels, filters, kernel, stride=1, group=1):
    depth = channels // group * kernel * kernel
    weights = g.weights(filters, channels // group, kernel, kernel, scale=(2 / depth) ** 0.5)
    window = {"pads": [kernel // 2] * 4, "strides": [stride] * 2, "group": group}
    return g.Conv(x, weights, g.weights(filters, scale=0.1), name=f"conv{len(g.nodes)}", **window)


def classifier(g, batch="n"):
    """A stem, a residual block with a shortcut layer, a depthwise block and a head."""
    x = g.Relu(_conv(g, g.input(batch, 3, 16, 16), 3, 16, 3))
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    shortcut = _conv(g, x, 16, 32, 1, 2)
    x = g.Relu(_conv(g, g.Relu(_conv(g, x, 16, 32, 3, 2)), 32, 32, 3) + shortcut)
    wide = g.Clip(_conv(g, x, 32, 64, 1), 0.0, 6.0)
    x = _conv(g, g.Clip(_conv(g, wide, 64, 64, 3, group=64), 0.0, 6.0), 64, 32, 1) + x
    features = g.Flatten(g.GlobalAveragePool(x))
    return g.model(y=g.Gemm(features, g.weights(10, 32, scale=0.2), transB=1, name="head"))


def feed_forward(g, outlier=1.0):
    """A transformer's feed-forward block, one of whose channels is `outlier` times as large."""
    gains = np.ones(32, np.float32)
    gains[5] = outlier
    x = g.LayerNormalization(g.input("n", "length", 32), gains)
    up = (g.random.standard_normal((32, 64)) / 32**0.5 / gains[:, None]).astype(np.float32)
    hidden = g.Relu(g.MatMul(x, up, name="up") + g.weights(64))
    return g.model(y=g.MatMul(hidden, g.weights(64, 32, scale=0.125), name="down"))


def samples(g, count, **sizes):
    return [g.feed(**{"n": 1, **sizes}) for _ in range(count)]


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def encoder(g, heads=2, depth=24):
    """A transformer layer with a norm ahead of its attention, and one behind."""
    width = heads * depth

    def linear(x, name):
        return g.MatMul(x, g.weights(width, width, scale=width**-0.5), name=name) + g.weights(width)

    def split(x, perm):
        return g.Transpose(g.Reshape(x, [0, 0, heads, depth]), perm=perm)

    x = g.input("n", "length", width)
    gains = np.exp(g.random.standard_normal(width), dtype=np.float32)
    normed = g.LayerNormalization(x, gains)
    q, v = (split(linear(normed, name), [0, 2, 1, 3]) for name in "qv")
    weights = g.Softmax(q @ split(linear(normed, "k"), [0, 2, 3, 1]) * 0.02)
    mixed = g.Reshape(g.Transpose(weights @ v, perm=[0, 2, 1, 3]), [0, 0, width])
    x = g.LayerNormalization(linear(mixed, "out") + x, gains, g.weights(width))
    return g.model(y=linear(x, "last") + x)
