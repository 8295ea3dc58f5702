"""Products with weights that are quantised in blocks."""

import ml_dtypes
import numpy as np

from support.rule_outcomes import FIRES, IGNORES

DEPTH, COLUMNS, BLOCK = 72, 70, 16
BLOCKS = -(-DEPTH // BLOCK)


def n_bit_product(g, x=None, bits=4, zero_points=None, scale=0.1):
    """`zero_points` is None, "packed" or "real"."""

    def random_bytes(*shape):
        return g.random.integers(256, size=shape, dtype=np.uint8)

    offsets = {
        None: None,
        "packed": random_bytes(COLUMNS, -(-BLOCKS * bits // 8)),
        "real": np.float32(g.random.uniform(0, 2**bits, (COLUMNS, BLOCKS))),
    }
    inputs = [
        x or g.input("n", DEPTH),
        random_bytes(COLUMNS, BLOCKS, BLOCK * bits // 8),
        np.float32(scale * g.random.uniform(0.5, 1, (COLUMNS, BLOCKS))),
        offsets[zero_points],
    ]
    attributes = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": BLOCK}
    return g.node("MatMulNBits", *inputs, domain="com.microsoft", **attributes)


def siblings(g, bits):
    x = g.input("n", DEPTH)
    first = n_bit_product(g, x, zero_points="packed") + g.weights(COLUMNS)
    return [g.Transpose(first), g.Transpose(n_bit_product(g, x, bits, "packed"))]


def dequantised(g, dtype, shape=(DEPTH, COLUMNS), axis=0, has_zero_points=False):
    g.opset = 21
    limits = ml_dtypes.iinfo(dtype)
    per_block = list(shape)
    per_block[axis] = -(-shape[axis] // BLOCK)

    def codes(sizes):
        return g.random.integers(limits.min, limits.max + 1, sizes).astype(dtype)

    zero_points = codes(per_block) if has_zero_points else None
    return g.DequantizeLinear(
        codes(shape), g.positive(*per_block), zero_points, axis=axis, block_size=BLOCK
    )


def product(g, dtype, **options):
    return g.input("n", DEPTH) @ dequantised(g, dtype, **options)


def gemm(g):
    weights = dequantised(g, ml_dtypes.uint4, (COLUMNS, DEPTH), axis=1, has_zero_points=True)
    return g.Gemm(g.input("n", DEPTH), weights, g.weights(COLUMNS), transB=1)


CASES = {
    "recognize-block-quantized-matmul": {
        "int4": (FIRES, lambda g: product(g, ml_dtypes.int4)),
        "uint4": (FIRES, lambda g: product(g, ml_dtypes.uint4)),
        "int8 with zero points": (FIRES, lambda g: product(g, np.int8, has_zero_points=True)),
        "transposed": (FIRES, gemm),
        "blocks of columns": (IGNORES, lambda g: product(g, np.int8, axis=1)),
        "int16": (IGNORES, lambda g: product(g, np.int16)),
    },
}
