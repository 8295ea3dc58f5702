"""Pieces of networks, spelt as PyTorch's exporters spell them."""

import math

import numpy as np


def gelu(g, x, divisor=2**0.5, one=1.0, half=0.5):
    return x * (g.Erf(x / divisor) + one) * half


def tanh_gelu(g, x, cubic=0.044715, power=3.0):
    return 0.5 * x * (1.0 + g.Tanh(math.sqrt(2 / math.pi) * (x + cubic * x**power)))


def layer_norm(g, x, axes=(-1,), variance_axes=None, power=2.0, epsilon=1e-5):
    centred = x - g.ReduceMean(x, list(axes))
    variance = g.ReduceMean(centred**power, list(variance_axes or axes))
    return centred / g.Sqrt(variance + epsilon)


def linear(g, x, inputs, outputs):
    return g.weights(outputs, scale=0.1) + x @ g.weights(inputs, outputs, scale=inputs**-0.5)


def batch_norm(g, x, channels):
    scale, variance = g.positive(channels), g.positive(channels)
    return g.BatchNormalization(x, scale, g.weights(channels), g.weights(channels), variance)


def conv(g, x, inputs, outputs, size=3, stride=1, group=1):
    depth = inputs // group
    weights = g.weights(outputs, depth, size, size, scale=(depth * size * size) ** -0.5)
    return g.Conv(x, weights, strides=[stride] * 2, pads=[size // 2] * 4, group=group)


def encoder(g, width=64, heads=4, layers=2):
    """A small BERT with a padding mask. Its dynamic sizes are "batch" and "length"."""

    def padded(shape):
        return np.arange(shape[1]) < g.random.integers(1, shape[1] + 1, (shape[0], 1))

    ids = g.input("batch", "length", dtype=np.int64, name="ids")
    mask = g.input("batch", "length", dtype=np.int64, name="mask", make=padded)
    batch, length = g.size(ids, 0), g.size(ids, 1)
    positions = g.Slice(np.arange(160)[None], [0], length, [1])
    x = g.Gather(g.weights(10, width), ids) + g.Gather(g.weights(160, width), positions)
    penalty = (1.0 - g.cast(g.Unsqueeze(mask, [1, 2]), np.float32)) * np.finfo(np.float32).min

    def normalised(value):
        return layer_norm(g, value) * g.positive(width) + g.weights(width, scale=0.1)

    def by_head(value, perm):
        shape = g.Concat(batch, length, [heads], [width // heads], axis=0)
        return g.Transpose(g.Reshape(linear(g, value, width, width), shape), perm=perm)

    x = normalised(x)
    for _ in range(layers):
        q, k, v = by_head(x, [0, 2, 1, 3]), by_head(x, [0, 2, 3, 1]), by_head(x, [0, 2, 1, 3])
        mixed = g.Softmax(q @ k / math.sqrt(width // heads) + penalty, axis=-1) @ v
        mixed = g.Transpose(mixed, perm=[0, 2, 1, 3])
        mixed = g.Reshape(mixed, g.Concat(batch, length, [width], axis=0))
        x = normalised(linear(g, mixed, width, width) + x)
        x = normalised(linear(g, gelu(g, linear(g, x, width, 2 * width)), 2 * width, width) + x)
    return x, g.Tanh(linear(g, g.Gather(x, 0, axis=1), width, width))


def _residual_block(g, x, channels):
    y = g.Relu(batch_norm(g, conv(g, x, channels, channels), channels))
    return g.Relu(batch_norm(g, conv(g, y, channels, channels), channels) + x)


def _inverted_block(g, x, channels):
    wide = 3 * channels
    y = g.Clip(batch_norm(g, conv(g, x, channels, wide, 1), wide), 0.0, 6.0)
    y = batch_norm(g, conv(g, y, wide, wide, 5, group=wide), wide)
    y = y * g.Sigmoid(y)
    squeezed = g.Relu(conv(g, g.GlobalAveragePool(y), wide, 6, 1))
    return x + conv(g, y * g.Sigmoid(conv(g, squeezed, 6, wide, 1)), wide, channels, 1)


def _convnext_block(g, x, channels):
    y = g.Transpose(conv(g, x, channels, channels, 7, group=channels), perm=[0, 2, 3, 1])
    y = g.LayerNormalization(y, g.positive(channels), g.weights(channels))
    y = linear(g, gelu(g, linear(g, y, channels, 2 * channels)), 2 * channels, channels)
    return g.positive(channels, 1, 1) * g.Transpose(y, perm=[0, 3, 1, 2]) + x


def _dense_block(g, x, channels):
    joined = g.Concat(x, conv(g, g.Relu(batch_norm(g, x, channels)), channels, 8, group=2), axis=1)
    y = conv(g, g.Relu(batch_norm(g, joined, channels + 8)), channels + 8, channels, 1)
    return g.AveragePool(y, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)


IMAGE_BLOCKS = {
    "residual": _residual_block,
    "inverted": _inverted_block,
    "convnext": _convnext_block,
    "dense": _dense_block,
}


def classifier(g, block=_residual_block, channels=24):
    """A stem, one block and a head. Its dynamic sizes are "batch", "height" and "width"."""
    x = g.input("batch", 3, "height", "width", name="image")
    x = g.Relu(batch_norm(g, conv(g, x, 3, channels, 7, stride=2), channels))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    features = block(g, x, channels)
    pooled = g.Flatten(g.GlobalAveragePool(features))
    return features, g.Gemm(pooled, g.weights(10, channels), g.weights(10), transB=1)
