"""The operators that ONNX Runtime's optimiser and quantiser leave in encoders, against it."""

import numpy as np
import pytest

WIDTH, HEADS = 32, 2
SIZES = [{"n": 2, "length": 7}, {"n": 1, "length": 1}]


def contributed(g, op_type, *inputs, **attributes):
    return g.node(op_type, *inputs, domain="com.microsoft", **attributes)


def states(g):
    return g.input("n", "length", WIDTH)


def integers(g, below):
    return g.input("n", "length", dtype=np.int32, make=lambda s: g.random.integers(below, size=s))


def padding_mask(g):
    def make(shape):
        return np.arange(shape[1]) < np.maximum(shape[1] - 3 * np.arange(shape[0]), 1)[:, None]

    return g.input("n", "length", dtype=np.int32, make=make)


def codes(g, *shape):
    return g.random.integers(128, size=shape, dtype=np.uint8)


def attention(g, mask, **attributes):
    weights, bias = g.weights(WIDTH, 3 * WIDTH, scale=0.2), g.weights(3 * WIDTH)
    return contributed(
        g, "Attention", states(g), weights, bias, mask, num_heads=HEADS, **attributes
    )


def embedding(g):
    tables = [g.weights(rows, WIDTH) for rows in (20, 10, 2)]
    inputs = integers(g, 20), integers(g, 2), *tables, g.positive(WIDTH), g.weights(WIDTH)
    return contributed(g, "EmbedLayerNormalization", *inputs, padding_mask(g), outputs=2)


def quantised_embedding(g):
    tables = [codes(g, *shape, WIDTH) for shape in ([20], [10], [2], [], [])]
    scales = [np.float32(0.01 * number) for number in range(1, 6)]
    zero_points = [g.constant(10 * number, np.uint8) for number in range(5)]
    inputs = integers(g, 20), integers(g, 2), *tables, padding_mask(g), *scales, *zero_points
    return contributed(g, "QEmbedLayerNormalization", *inputs, outputs=2)


def multi_head_attention(g):
    inputs = states(g), states(g), states(g), g.weights(3 * WIDTH), padding_mask(g)
    return contributed(g, "MultiHeadAttention", *inputs, num_heads=HEADS)


def causal_cross_attention(g, queries, keys, past=0):
    inputs = [g.input("n", length, WIDTH) for length in (queries, keys, keys)]
    inputs += [None, None, g.input(1, HEADS, queries, past + keys)] if not past else [None] * 3
    inputs += [g.input("n", HEADS, past, WIDTH // HEADS) for _ in range(2 if past else 0)]
    attributes = {"num_heads": HEADS, "unidirectional": 1, "outputs": 3 if past else 1}
    return contributed(g, "MultiHeadAttention", *inputs, **attributes)


def skip_norm(g, op_type, vectors):
    parameters = [g.weights(WIDTH) for _ in range(vectors)]
    return contributed(g, op_type, states(g), states(g), *parameters, epsilon=1e-5)


def four_bit_product(g):
    packed, scales = codes(g, 8, 2, 8), g.positive(16)
    return contributed(
        g, "MatMulNBits", states(g), packed, scales, K=WIDTH, N=8, bits=4, block_size=16
    )


CASES = {
    "attention": lambda g: attention(g, padding_mask(g)),
    "attention_by_lengths": lambda g: attention(g, g.ReduceSum(padding_mask(g), [1], keepdims=0)),
    "attention_causal": lambda g: attention(g, None, unidirectional=1),
    "multi_head_attention": multi_head_attention,
    "causal_with_more_keys": lambda g: causal_cross_attention(g, 3, 5),
    "causal_with_any_queries": lambda g: causal_cross_attention(g, "length", 5),
    "causal_with_past": lambda g: causal_cross_attention(g, 3, 5, past=2),
    "embedding": embedding,
    "quantised_embedding": quantised_embedding,
    "skip_norm": lambda g: skip_norm(g, "SkipLayerNormalization", 3),
    "skip_simplified_norm": lambda g: skip_norm(g, "SkipSimplifiedLayerNormalization", 2),
    "bias_gelu": lambda g: contributed(g, "BiasGelu", states(g), g.weights(WIDTH)),
    "fast_gelu": lambda g: contributed(g, "FastGelu", states(g), g.weights(WIDTH)),
    "gelu": lambda g: contributed(g, "Gelu", states(g)),
    "quick_gelu": lambda g: contributed(g, "QuickGelu", states(g), alpha=1.5),
    "fused_product": lambda g: contributed(
        g, "FusedMatMul", states(g), states(g), transB=1, alpha=0.1
    ),
    "four_bit_product": four_bit_product,
}


@pytest.mark.parametrize("name", CASES)
def test_it_matches_onnx_runtime(exact_target, g, name):
    outputs = CASES[name](g)
    exact_target.check(g, *(outputs if isinstance(outputs, list) else [outputs]), sizes=SIZES)


@pytest.mark.parametrize("skip_shape", [None, ("n", 3, 2, 8), ("n", 1, 1, 8), ("n", 8)])
def test_group_norms_match_their_definition(exact_target, g, skip_shape):
    """ONNX Runtime has these for GPUs only."""
    scale, shift, bias = g.random.standard_normal((3, 8)).astype(np.float32)
    inputs = [g.input("n", 3, 2, 8), scale, shift]
    if skip_shape:
        inputs += [g.input(*skip_shape, name="skip"), bias]
    op_type = "SkipGroupNorm" if skip_shape else "GroupNorm"
    y = contributed(g, op_type, *inputs, groups=2, activation=1)
    feed = g.feed()
    total = feed["x"]
    if skip_shape:
        skip = feed["skip"]
        total = total + (skip if skip.ndim == 4 else skip[:, None, None]) + bias
    groups = total.reshape(3, 6, 2, 4)
    centred = groups - groups.mean((1, 3), keepdims=True)
    normal = centred / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    scaled = normal.reshape(total.shape) * scale + shift
    actual = exact_target.build(g.model(y=y)).run(feed)["y"]
    np.testing.assert_allclose(actual, scaled / (1 + np.exp(-scaled)), atol=1e-5)
