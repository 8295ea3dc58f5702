"""Each rewrite with cases that fire, and with a near miss for each of its guards.

Either way the outputs must be those of the graph as written.
"""

import re

import ingot
import numpy as np
import pytest

from support import attention_cases, block_weight_cases, blocks, rotary_cases
from support.graphs import Graph
from support.rule_outcomes import FIRES, IGNORES
from support.targets import CPU


def image(g):
    return g.input("n", 4, 6, 6)


def conv(g, x=None, **attributes):
    return g.Conv(x or image(g), g.weights(6, 4, 3, 3), **attributes)


def four_channels(g):
    """An image whose number of channels only a run knows."""
    return g.Slice(g.input("n", 5, 6, 6), [0], g.given([4], np.int64), [1])


def coded(g, x):
    return g.DequantizeLinear(g.QuantizeLinear(x, 0.125, np.int8(0)), 0.125, np.int8(0))


def coded_weights(g):
    return g.DequantizeLinear(g.random.integers(-100, 100, (5, 6), np.int8), 0.01, np.int8(0))


def softmax(g, is_log=False, sum_axis=2):
    x = g.input("n", 6, 6)
    shifted = x - g.ReduceMax(x, [2])
    powers = g.Exp(shifted)
    total = g.ReduceSum(powers, [sum_axis])
    return shifted - g.Log(total) if is_log else powers / total


def factored_gelu(g):
    x = g.input("n", 8)
    return x * 0.5 * (1.0 + g.Tanh(0.79788456 * x * (1.0 + 0.044715 * x * x)))


def product(g):
    return g.input("n", 6, 6) @ g.weights(6, 6)


def twice(value, first, second):
    return [first(value), second(value)]


def with_inner_output(inner, finish):
    return [inner, finish(inner)]


def gated(g, y, axis, sizes=(3, 3), finish=None):
    values, gates = g.Split(y, list(sizes), axis=axis, outputs=2)
    return (finish(values) if finish else values) * g.Sigmoid(gates)


def gated_by_slices(g):
    y = product(g) + g.weights(6)
    return g.Slice(y, [3], [6], [2]) * g.Tanh(g.Slice(y, [0], [3], [2]))


def tiled_product(g, repeats=(2, 1, 1), rows=4, finish=None):
    tiled = g.Tile(g.input(3, 4, 4), list(repeats))
    return g.input(3 * repeats[0], "n", rows) @ (finish(tiled) if finish else tiled)


def projections(g, finish):
    x = g.input("n", 8)
    return [finish(blocks.linear(g, x, 8, 8)), finish(x @ g.weights(8, 16))]


def projections_rewritten_in_one_pass(g):
    x = g.input("n", 8)
    first = g.Transpose(x @ g.weights(8, 8) * 0.5)
    return [g.Relu(first), *(g.Transpose(x @ g.weights(8, 8)) for _ in range(2))]


def range_test(g, start, delta=1, bound=0):
    count = g.Gather(g.Shape(g.input("n")), 0)
    return g.GreaterOrEqual(g.Unsqueeze(g.Range(start, count * delta, delta), [0]), bound)


def padded_conv(g, pads=(0, 0, 1, 2, 0, 0, 0, 1), fill=None, mode="constant", **attributes):
    return conv(g, g.Pad(image(g), list(pads), fill, mode=mode), **attributes)


def conv_padded_by_its_batch(g):
    x = image(g)
    return conv(g, g.Pad(x, g.Concat([0] * 7, g.size(x, 0), axis=0)))


def same_conv_of_dynamic_size(g):
    x = g.Pad(g.input(1, 4, "n", 6), [0, 0, 1, 1] * 2)
    return conv(g, x, auto_pad="SAME_LOWER", strides=[2, 2])


def wrapped_transpose(g, flat=(-1, 4, 4), perm=(0, 2, 1), back=(2, 3, 4, 4)):
    inner = g.Transpose(g.Reshape(g.input(2, 3, 4, 4), list(flat)), perm=list(perm))
    return g.Reshape(inner, list(back))


def transposed_product(g, perm=(0, 2, 1)):
    return g.Transpose(product(g), perm=list(perm))


def layer_norm_in_doubles(g):
    x = g.input("n", 8, dtype=np.float64)
    return blocks.layer_norm(g, x, power=np.float64(2), epsilon=np.float64(1e-5))


def norm(g, **options):
    return g.LayerNormalization(g.input("n", 6, 6), g.positive(6), g.weights(6), **options)


def norm_by_mean_of_squares(g, square_axes=(1,)):
    x = image(g)
    mean = g.ReduceMean(x, [1])
    variance = g.Max(g.ReduceMean(x * x, list(square_axes)) - mean * mean, 0.0)
    return (x - mean) * g.Reciprocal(g.Sqrt(variance + 0.1))


def unbiased_norm(g):
    x = image(g)
    centred = x - g.ReduceMean(x, [-3])
    variance = g.ReduceMean(centred * centred, [1]) * 4.0 / 3.0
    return (x - g.ReduceMean(x, [1])) / g.Sqrt(variance + 0.1)


def group_norm_by_means(g):
    def mean(x):
        of_groups = g.ReduceMean(g.Reshape(g.ReduceMean(x, [2, 3]), [-1, 2, 2]), [2])
        return g.Reshape(g.Expand(of_groups, [1, 2, 2]), [-1, 4, 1, 1])

    x = image(g)
    centred = x - mean(x)
    return centred * g.Reciprocal(g.Sqrt(mean(centred * centred) + 0.1))


def mean_square(g, x, axis=-1):
    return g.ReduceMean(x**2.0, [axis]) + 0.1


def rms_norm(g, x):
    return x * g.Reciprocal(g.Sqrt(mean_square(g, x)))


def instance_norm(g, x):
    return g.InstanceNormalization(x, g.positive(2), g.weights(2))


def instance_norm_by_means(g, x):
    return blocks.layer_norm(g, x) * np.ones((2, 1), np.float32) + np.zeros((2, 1), np.float32)


def grouped(g, x, normalise):
    return g.Reshape(normalise(g, g.Reshape(x, [0, 2, -1])), g.Shape(x))


def in_floats(g, normalise):
    return g.cast(normalise(g, g.cast(g.input("n", 8, dtype=np.float16), np.float32)), np.float16)


def flatten_by_shape(g):
    x = g.input("n", 4, "m")
    return g.Reshape(x, g.Concat(g.size(x, 0) * g.size(x, 1), [-1], axis=0))


def found(g):
    return g.NonZero(g.input("n", 4) + 10.0)


# Each case is (what happens, or the reason for declining; a function that gives the outputs).
CASES = {
    "remove-dead-nodes": {
        "unused": (FIRES, lambda g: twice(g.input(4), g.Exp, g.Relu)[1]),
        "all used": (IGNORES, lambda g: twice(g.input(4), g.Exp, g.Relu)),
    },
    "fold-constants": {
        "small": (FIRES, lambda g: g.input(4) + g.Exp(g.weights(4))),
        "large": (FIRES, lambda g: g.input(2, 64) @ g.Transpose(g.weights(48, 64))),
        "growing": ("far larger", lambda g: g.input(600) + g.weights(600, 1) * g.weights(1, 600)),
    },
    "fold-shape-arithmetic": {
        "of inputs": (FIRES, flatten_by_shape),
        "of data": (IGNORES, lambda g: g.Shape(found(g))),
    },
    "remove-no-ops": {
        "plus zero": (FIRES, lambda g: g.Relu(0.0 + g.input("n"))),
        "times one": (FIRES, lambda g: g.input("n") * 1.0 / 1.0),
        "and true": (FIRES, lambda g: g.And(g.input("n", dtype=bool), True)),
        "same type": (FIRES, lambda g: g.cast(g.input("n"), np.float32)),
        "whole slice": (FIRES, lambda g: g.Slice(g.input("n", 4), [0], [2**63 - 1])),
        "same order": (FIRES, lambda g: g.Transpose(g.input(3, 3), perm=[0, 1])),
        "no padding": (FIRES, lambda g: g.Pad(g.input("n", 4), [0] * 4)),
        "padding that shifts": (IGNORES, lambda g: g.Pad(g.input(4), [1, -1])),
        "lone part": (FIRES, lambda g: g.Concat(g.input("n"), axis=0)),
        "zero that broadcasts": (IGNORES, lambda g: g.input(3) + [[0.0]]),
        "one over": (IGNORES, lambda g: g.Div(1.0, g.input(3))),
        "zero minus": (IGNORES, lambda g: 0.0 - g.input(3)),
        "other type": (IGNORES, lambda g: g.cast(g.input("n"), np.float16)),
        "square transpose": (IGNORES, lambda g: g.Transpose(g.input(3, 3))),
        "reversal": (IGNORES, lambda g: g.Slice(g.input(4), [-1], [-9], [0], [-1])),
    },
    "merge-repeated-nodes": {
        "twins": (FIRES, lambda g: twice(g.input("n"), lambda x: x + 2.0, lambda x: x + 2.0)),
        "other constant": (
            IGNORES,
            lambda g: twice(g.input("n"), lambda x: x + 2.0, lambda x: x + 3.0),
        ),
        "other order": (
            IGNORES,
            lambda g: twice(g.input("n"), lambda x: x - 2.0, lambda x: 2.0 - x),
        ),
        "other attribute": (
            IGNORES,
            lambda g: twice(g.input(3, 3), g.Softmax, lambda x: g.Softmax(x, axis=0)),
        ),
        "sized by data": (IGNORES, lambda g: twice(g.input("n"), g.NonZero, g.NonZero)),
    },
    "fold-range-comparison": {
        "from zero": (FIRES, lambda g: range_test(g, 0)),
        "from below zero": ("may hold negative", lambda g: range_test(g, -2)),
        "downwards": ("may hold negative", lambda g: range_test(g, 1, delta=-1)),
        "other bound": (IGNORES, lambda g: range_test(g, 0, bound=1)),
    },
    "merge-reshapes": {
        "chain": (FIRES, lambda g: g.Unsqueeze(g.Flatten(image(g)), [1])),
        "sized by data": (IGNORES, lambda g: g.Unsqueeze(g.Flatten(found(g), axis=0), [1])),
    },
    "merge-transposes": {
        "chain": (
            FIRES,
            lambda g: g.Transpose(g.Transpose(g.input(3, 3, 3), perm=[1, 2, 0]), perm=[0, 2, 1]),
        ),
        "work between": (IGNORES, lambda g: g.Transpose(g.Softmax(g.Transpose(g.input(3, 3))))),
    },
    "unwrap-transpose": {
        "last two axes": (FIRES, wrapped_transpose),
        "merged axis moved": (
            FIRES,
            lambda g: wrapped_transpose(g, perm=(1, 0, 2), back=(4, 2, 3, 4)),
        ),
        "other axes": (IGNORES, lambda g: wrapped_transpose(g, perm=(1, 0, 2))),
        "other matrices": (IGNORES, lambda g: wrapped_transpose(g, flat=(-1, 2, 8))),
        "split otherwise": (FIRES, lambda g: wrapped_transpose(g, back=(3, 2, 4, 4))),
    },
    "expand-after-elementwise": {
        "unary": (FIRES, lambda g: g.Exp(g.Expand(g.input("n", 1), [2, 1, 5]))),
        "absorbed": (FIRES, lambda g: g.Expand(g.input(5), [4, 5]) + g.input(4, 1)),
        "sized by data": (IGNORES, lambda g: g.Exp(g.Expand(g.input(1), g.given([5], np.int64)))),
    },
    "recognize-gelu": {
        "erf": (FIRES, lambda g: blocks.gelu(g, g.input("n", 8))),
        "tanh": (FIRES, lambda g: blocks.tanh_gelu(g, g.input("n", 8))),
        "factored": (FIRES, factored_gelu),
        "other divisor": ("not Gelu's", lambda g: blocks.gelu(g, g.input(8), divisor=1.4)),
        "other cubic": ("not Gelu's", lambda g: blocks.tanh_gelu(g, g.input(8), cubic=0.05)),
        "other power": ("not Gelu's", lambda g: blocks.tanh_gelu(g, g.input(8), power=2.0)),
        "other input": ("not Gelu's", lambda g: g.input(8) * (g.Erf(g.input(8)) + 1.0) * 0.5),
        "other offset": (IGNORES, lambda g: blocks.gelu(g, g.input(8), one=2.0)),
        "other factor": (IGNORES, lambda g: blocks.gelu(g, g.input(8), half=0.6)),
        "factor that broadcasts": (IGNORES, lambda g: blocks.gelu(g, g.input(8), half=[[0.5]])),
    },
    "recognize-softmax": {
        "plain": (FIRES, softmax),
        "log": (FIRES, lambda g: softmax(g, is_log=True)),
        "two axes": ("same axis", lambda g: softmax(g, sum_axis=1)),
    },
    "recognize-layer-norm": {
        "last axis": (FIRES, lambda g: blocks.layer_norm(g, g.input("n", 8))),
        "two axes": (FIRES, lambda g: blocks.layer_norm(g, image(g), (2, 3), epsilon=0.1)),
        "middle axis": (FIRES, lambda g: blocks.layer_norm(g, image(g), (2,))),
        "axes with a gap": (FIRES, lambda g: blocks.layer_norm(g, image(g), (1, 3))),
        "unlike axes": (IGNORES, lambda g: blocks.layer_norm(g, image(g), (3,), (2,))),
        "dynamic image": (FIRES, lambda g: blocks.layer_norm(g, g.input(2, 3, "n", 4), (2, 3))),
        "mean of squares": (FIRES, norm_by_mean_of_squares),
        "mean of other squares": (IGNORES, lambda g: norm_by_mean_of_squares(g, (2,))),
        "unbiased variance": (FIRES, unbiased_norm),
        "means of groups": (FIRES, group_norm_by_means),
        "dynamic axis": ("are dynamic", lambda g: blocks.layer_norm(g, g.input(2, "n"))),
        "doubles": ("double precision", layer_norm_in_doubles),
        "other power": (IGNORES, lambda g: blocks.layer_norm(g, image(g), power=4.0)),
        "many epsilons": (IGNORES, lambda g: blocks.layer_norm(g, image(g), epsilon=g.positive(6))),
    },
    "recognize-rms-norm": {
        "reciprocal": (FIRES, lambda g: rms_norm(g, g.input("n", 8))),
        "division": (FIRES, lambda g: (x := image(g)) / g.Sqrt(mean_square(g, x, 1))),
        "power": (FIRES, lambda g: (x := image(g)) * mean_square(g, x) ** -0.5),
        "other power": (IGNORES, lambda g: (x := image(g)) * mean_square(g, x) ** 0.5),
        "other tensor": (IGNORES, lambda g: image(g) / g.Sqrt(mean_square(g, image(g)))),
        "dynamic axis": ("are dynamic", lambda g: rms_norm(g, g.input(2, "n"))),
    },
    "recognize-group-norm": {
        "as PyTorch writes it": (FIRES, lambda g: grouped(g, image(g), instance_norm)),
        "dynamic image": (FIRES, lambda g: grouped(g, g.input("n", 4, "m", 3), instance_norm)),
        "with means": (FIRES, lambda g: grouped(g, image(g), instance_norm_by_means)),
        "across channels": (
            "not whole groups",
            lambda g: grouped(g, g.input("n", 3, 4), instance_norm),
        ),
    },
    "fold-affine-into-group-norm": {
        "by channel": (FIRES, lambda g: g.weights(2, 1) * instance_norm(g, g.input("n", 2, 5))),
        "scalar": (FIRES, lambda g: instance_norm(g, g.input("n", 2, 5)) + 0.5),
        "by column": (
            "more than the channels",
            lambda g: instance_norm(g, g.input("n", 2, 2)) * g.weights(2),
        ),
    },
    "fold-casts-into-norm": {
        "bare": (FIRES, lambda g: in_floats(g, rms_norm)),
        "scaled": (
            "lose digits",
            lambda g: in_floats(g, lambda g, x: rms_norm(g, x) * g.positive(8)),
        ),
    },
    "fold-affine-into-layer-norm": {
        "one plus weight": (FIRES, lambda g: rms_norm(g, image(g)) * (1.0 + g.weights(6))),
        "bias of an RMS norm": (IGNORES, lambda g: rms_norm(g, image(g)) + g.weights(6)),
        "scale and shift": (FIRES, lambda g: g.positive(6) * norm(g) + g.weights(6)),
        "scalars": (FIRES, lambda g: (blocks.layer_norm(g, image(g)) + 0.5) * 3.0),
        "other axis": ("not normalised", lambda g: norm(g) * g.positive(6, 1)),
        "computed scale": (IGNORES, lambda g: norm(g) * g.input(6)),
        "visible": (IGNORES, lambda g: with_inner_output(norm(g), lambda y: y * 2.0)),
    },
    "fold-scale-into-weights": {
        "batch norm": (FIRES, lambda g: blocks.batch_norm(g, conv(g), 6)),
        "groups": (FIRES, lambda g: blocks.conv(g, image(g), 4, 6, group=2) * g.weights(6, 1, 1)),
        "product with bias": (FIRES, lambda g: g.weights(6) * (product(g) + g.weights(6))),
        "by column": ("more than the channels", lambda g: conv(g, pads=[1] * 4) * g.weights(6)),
        "by row": ("more than the channels", lambda g: product(g) * g.weights(6, 1)),
        "higher rank": ("more than the channels", lambda g: product(g) * g.weights(1, 1, 1, 6)),
        "infinite": ("not be finite", lambda g: g.input("n", 2) @ np.ones((2, 2), "f") * np.inf),
        "visible": (IGNORES, lambda g: with_inner_output(conv(g), lambda y: y * 2.0)),
        "computed weights": (IGNORES, lambda g: g.input(3, 3) @ g.input(3, 3) * 2.0),
    },
    "fold-bias": {
        "convolution": (FIRES, lambda g: conv(g) + g.weights(1, 6, 1, 1) + 0.5),
        "second bias": (FIRES, lambda g: product(g) + g.weights(6) + g.weights(1, 6)),
        "by column": ("more than the channels", lambda g: conv(g, pads=[1] * 4) + g.weights(6)),
        "visible": (IGNORES, lambda g: with_inner_output(conv(g), lambda y: y + 2.0)),
    },
    "fold-pad-into-conv": {
        "uneven": (FIRES, padded_conv),
        "on top of pads": (FIRES, lambda g: padded_conv(g, strides=[2, 1], auto_pad="SAME_UPPER")),
        "other fill": ("not constant zero", lambda g: padded_conv(g, fill=1.0)),
        "reflection": (IGNORES, lambda g: padded_conv(g, mode="reflect")),
        "crop": (FIRES, lambda g: padded_conv(g, (0, 0, -1, 1, 0, 0, 1, 1))),
        "batch": ("pads the batch", lambda g: padded_conv(g, (1, 0, 1, 1, 0, 0, 1, 1))),
        "dynamic amounts": ("amounts are dynamic", conv_padded_by_its_batch),
        "dynamic padding": ("own padding is dynamic", same_conv_of_dynamic_size),
    },
    "merge-parallel-matmuls": {
        "with and without bias": (FIRES, lambda g: projections(g, g.Transpose)),
        "one just rewritten": (FIRES, projections_rewritten_in_one_pass),
        "block-quantised": (FIRES, lambda g: block_weight_cases.siblings(g, bits=4)),
        "of other widths": (IGNORES, lambda g: block_weight_cases.siblings(g, bits=8)),
        "with epilogues": (IGNORES, lambda g: projections(g, g.Relu)),
        "as outputs": (IGNORES, lambda g: projections(g, lambda y: y)),
    },
    "split-gated-layer": {
        "product": (FIRES, lambda g: gated(g, product(g), 2)),
        "slices": (FIRES, gated_by_slices),
        "convolution": (FIRES, lambda g: gated(g, conv(g) + g.weights(6, 1, 1), 1)),
        "groups": ("has groups", lambda g: gated(g, blocks.conv(g, image(g), 4, 6, group=2), 1)),
        "small": ("is small", lambda g: gated(g, g.input(2, 6) @ g.weights(6, 6), 1)),
        "unequal parts": (IGNORES, lambda g: gated(g, product(g), 2, sizes=(5, 1))),
        "rows": (IGNORES, lambda g: gated(g, product(g), 1)),
        "other work": (IGNORES, lambda g: gated(g, product(g), 2, finish=g.Softmax)),
    },
    "broadcast-tiled-matrices": {
        "tiled": (FIRES, tiled_product),
        "transposed": (
            FIRES,
            lambda g: tiled_product(g, finish=lambda x: g.Transpose(x, perm=[0, 2, 1])),
        ),
        "tiled rows": ("whole matrices", lambda g: tiled_product(g, (2, 2, 1), rows=8)),
    },
    "outer-product-as-mul": {
        "stacks": (FIRES, lambda g: g.input(2, 5, 1) @ g.input(3, 1, 1, 4)),
        "inner size 2": (IGNORES, lambda g: g.input(5, 2) @ g.input(2, 4)),
        "vector": (IGNORES, lambda g: g.input(5, 1) @ g.input(1)),
    },
    "reshape-before-matmul": {
        "leading axes": (FIRES, lambda g: g.Reshape(product(g) + g.weights(6), [-1, 2, 6])),
        "last axis": (IGNORES, lambda g: g.Reshape(product(g), [-1, 3])),
        "bias by row": (IGNORES, lambda g: g.Reshape(product(g) + g.weights(6, 1), [-1, 2, 6])),
    },
    "transpose-after-elementwise": {
        "unary": (FIRES, lambda g: g.Tanh(transposed_product(g))),
        "lower rank": (FIRES, lambda g: transposed_product(g, (2, 0, 1)) - g.weights(6)),
        "both transposed": (FIRES, lambda g: transposed_product(g) - transposed_product(g)),
        "one of two products": (IGNORES, lambda g: transposed_product(g) - product(g)),
        "of an input": (IGNORES, lambda g: g.Tanh(g.Transpose(g.input(3, 3)))),
        "broadcast": (IGNORES, lambda g: transposed_product(g) - g.input(2, 1, 1, 1)),
    },
    "transpose-quantized-weights": {
        "gemm": (FIRES, lambda g: g.Gemm(coded(g, g.input("n", 6)), coded_weights(g), transB=1)),
        "wide input": (IGNORES, lambda g: g.Gemm(g.input("n", 6), coded_weights(g), transB=1)),
    },
    "conv-transpose-to-conv": {
        "strided": (
            FIRES,
            lambda g: g.ConvTranspose(image(g), g.weights(4, 3, 3, 3), strides=[2, 2]),
        ),
    },
    "fix-conv-channels": {
        "dynamic": (FIRES, lambda g: conv(g, four_channels(g))),
        "static": (IGNORES, conv),
    },
    "fix-linear-channels": {
        "dynamic": (
            FIRES,
            lambda g: g.MatMul(g.Transpose(four_channels(g), perm=[0, 2, 3, 1]), g.weights(4, 3)),
        ),
        "static": (IGNORES, lambda g: g.MatMul(image(g), g.weights(6, 3))),
    },
    "stack-conv-depth": {
        "four axes": (
            FIRES,
            lambda g: g.Conv(g.input("n", 2, 4, 3, 5, 5), g.weights(3, 2, 2, 2, 3, 3)),
        ),
        "volume": (IGNORES, lambda g: g.Conv(g.input("n", 2, 4, 5, 5), g.weights(3, 2, 2, 3, 3))),
        "image": (IGNORES, conv),
    },
    "unfold-conv": {
        "computed weights": (FIRES, lambda g: g.Conv(image(g), g.input(6, 4, 3, 3))),
        "constant weights": (IGNORES, conv),
    },
    "resize-bytes-as-floats": {
        "bytes": (
            FIRES,
            lambda g: g.Resize(g.input("n", 1, 3, 3, dtype=np.uint8), None, [1.0, 1, 2, 2]),
        ),
    },
}
CASES |= attention_cases.CASES | block_weight_cases.CASES | rotary_cases.CASES
ALL_CASES = [(rule, case) for rule, cases in CASES.items() for case in cases]
SIZES = [{"n": n, "also_n": n, "m": m} for n, m in [(3, 5), (1, 1), (6, 6)]]


def check(target, make_outputs, **options):
    g = Graph()
    outputs = make_outputs(g)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    return target.check(g, *outputs, sizes=SIZES, **options).inspect()


@pytest.mark.parametrize(("rule", "case"), ALL_CASES)
def test_rule(target, rule, case):
    outcome, make_outputs = CASES[rule][case]
    report = check(target, make_outputs)
    assert (rule in report["rewrites"]) == (outcome == FIRES)
    if outcome not in (FIRES, IGNORES):
        declined = report["declined_rewrites"]
        assert any(line.startswith(rule) and outcome in line for line in declined), declined


@pytest.mark.parametrize("rule", CASES)
def test_any_case_survives_one_rule_being_off(rule):
    for outcome, make_outputs in CASES[rule].values():
        # Switching off a rule that does not fire changes nothing.
        for fired in check(CPU, make_outputs)["rewrites"] if outcome == FIRES else []:
            assert fired not in check(CPU, make_outputs, disabled_rewrites=[fired])["rewrites"]


def test_every_rule_has_cases(g):
    with pytest.raises(ingot.Error, match='no rewrite called "typo"') as error:
        CPU.build(g.model(g.Relu(g.input(1))), disabled_rewrites=["typo"])
    assert set(re.split(", ", str(error.value).partition("there are ")[2])) == {
        *CASES,
        "fold-upsampling-into-conv",  # It is for GPUs alone, and has test_upsampling.py.
        "split-conv-by-columns",  # Likewise, with test_few_filters.py.
        "recognize-embedding-bag",  # It needs a Loop, and is in test_device_kernels.py.
    }


def test_a_rule_fires_once_where_dead_nodes_stay():
    def activated(g):
        return g.Relu(g.ConvTranspose(image(g), g.weights(4, 3, 3, 3), strides=[2, 2]))

    report = check(CPU, activated, disabled_rewrites=["remove-dead-nodes"])
    assert report["rewrites"]["conv-transpose-to-conv"] == 1
