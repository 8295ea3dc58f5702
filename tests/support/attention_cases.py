"""Attention and its masks as model libraries spell them, and near misses of each form."""

import numpy as np

from support.graphs import INT64_MAX
from support.rule_outcomes import FIRES, IGNORES

LOWEST = np.finfo(np.float32).min
HIDDEN = np.float32(-np.inf)


def attention(g, adjust=None, finish=None, *, keys="m", head=8, key_heads=2, axis=-1, scale=0.35):
    """`adjust` changes the scores, which are [3, 2, n, keys], and `finish` the weights."""
    scores = g.input(3, 2, "n", head) @ g.input(3, key_heads, head, keys) * scale
    weights = g.Softmax(adjust(scores) if adjust else scores, axis=axis)
    return (finish(weights) if finish else weights) @ g.input(3, key_heads, keys, 8)


def biased(g, *shapes):
    return attention(g, lambda scores: sum((g.input(*shape) for shape in shapes), scores))


def nan_guard(g, fill=0.0):
    return lambda weights: g.Where(g.IsNaN(weights), fill, weights)


def blind_first_row(g):
    """Hides all keys from the first query, and some from the others."""

    def make(shape):
        return (g.random.random(shape) < 0.3) | (np.arange(shape[0]) == 0)[:, None]

    return g.input("n", "m", dtype=bool, make=make)


def filled(g, fill):
    return attention(g, lambda scores: g.Where(blind_first_row(g), fill, scores))


def filled_and_zeroed(g, is_same_mask=True):
    mask = blind_first_row(g)
    second = mask if is_same_mask else blind_first_row(g)
    return attention(g, lambda s: g.Where(mask, LOWEST, s), lambda w: g.Where(second, 0.0, w))


def scaled_operands(g):
    q, k, v = g.input(2, "n", 8), g.input(2, "n", 8), g.input(2, "n", 4)
    return g.Softmax((q * 0.6) @ (g.Transpose(k, perm=[0, 2, 1]) * 0.6)) @ v


def softmax_in_fp32(g):
    q, k, v = (g.input(2, *shape, dtype=np.float16) for shape in [("n", 8), (8, "m"), ("m", 8)])
    weights = g.Softmax(g.cast(q, np.float32) @ g.cast(k, np.float32) * 0.3)
    return g.cast(weights, np.float16) @ v


def regrouped(g, inner, bias, back=(6, 4, 5)):
    """The scores are [6, 4, 5], but take their bias in another shape, as Swin's and SAM's do."""
    scores = g.input(6, 4, 8) @ g.input(6, 8, 5) + g.weights(4, 5)
    scores = g.Reshape(g.Reshape(scores, list(inner)) + g.input(*bias), list(back))
    return g.Softmax(scores) @ g.input(back[0], back[2], 8)


def length_first(g):
    """nn.MultiheadAttention's, in a batch of 3 with 2 heads."""
    x = g.input("n", 3, 4)
    q, k, v = (g.Reshape(x @ g.weights(4, 16), [0, 6, 8]) for _ in range(3))
    scores = g.Transpose(q, perm=[1, 0, 2]) @ g.Transpose(k, perm=[1, 2, 0]) * 0.3
    y = g.Softmax(scores + g.input(6, 1, "n")) @ g.Transpose(v, perm=[1, 0, 2])
    return g.Reshape(g.Transpose(y, perm=[1, 0, 2]), [-1, 16]) @ g.weights(16, 4)


def channels_first(g):
    """That of the first diffusion models."""
    q, k, v = g.input(2, 8, "n"), g.input(2, 8, "m"), g.input(2, 4, "m")
    weights = g.Softmax(g.Transpose(q, perm=[0, 2, 1]) @ k * 0.3)
    return v @ g.Transpose(weights, perm=[0, 2, 1])


def by_einsum(g, first, second):
    sizes = {"b": 3, "h": 2, "i": "n", "j": "m", "d": 8}

    def operand(letters):
        return g.input(*(sizes[letter] for letter in letters))

    q, k = first.partition("-")[0].split(",")
    weights = g.Softmax(g.Einsum(operand(q), operand(k), equation=first) * 0.3)
    return g.Einsum(weights, operand(second.partition("-")[0].split(",")[1]), equation=second)


def shifted(g, axis):
    return attention(g, lambda scores: scores - g.ReduceMax(scores, [axis]))


def visible_weights(g):
    weights = g.Softmax(g.input(2, "n", 8) @ g.input(2, 8, "n"))
    return [weights, weights @ g.input(2, "n", 8)]


def of_shapes(g, q, k, v, dtype=np.float32):
    return g.Softmax(g.input(*q, dtype=dtype) @ g.input(*k, dtype=dtype)) @ g.input(*v, dtype=dtype)


def keys_found_by_a_run(g):
    rows = g.Transpose(g.cast(g.NonZero(g.input(2, 3) + 10.0), np.float32))
    scores = g.Unsqueeze(g.input(4, 2) @ g.Transpose(rows), [0]) + g.input(1, 4, 1)
    return g.Softmax(scores) @ g.Unsqueeze(rows, [0])


def size(g, x, axis):
    return g.Gather(g.Shape(x), axis)


class Decoder:
    """One attention of n new tokens after m past ones. The second sample's last key is padding."""

    def __init__(self, g, new="n", past="m"):
        self.g = g
        self.q = g.input(2, 2, new, 8)
        cache = g.input(2, 2, past, 8)
        self.kv = g.Concat(cache, g.Sin(self.q * 3.0), axis=2)
        self.past, self.new = size(g, cache, 2), size(g, self.q, 2)
        self.total = self.past + self.new
        self.keys = g.Range(0, self.total, 1)
        self.queries = g.Unsqueeze(g.Range(self.past, self.total, 1), [1])

    def is_token(self):
        g = self.g
        return g.Less(self.keys, self.total - g.given([[[[0]]], [[[1]]]], np.int64))

    def is_causal(self):
        return self.g.LessOrEqual(self.keys, self.queries)

    def adjusted(self, adjust):
        scores = self.q @ self.g.Transpose(self.kv, perm=[0, 1, 3, 2]) * 0.35
        return self.g.Softmax(adjust(scores)) @ self.kv

    def seeing(self, is_seen, fill=LOWEST):
        return self.adjusted(lambda scores: scores + self.g.Where(is_seen, 0.0, fill))


def decoder(make_condition, fill=LOWEST, **sizes):
    def make(g):
        d = Decoder(g, **sizes)
        return d.seeing(make_condition(g, d), fill)

    return make


def padded_causal(g, d):
    return g.And(d.is_causal(), d.is_token())


def sliding(g, d, width=3):
    return g.And(g.Greater(d.keys, d.queries - width), padded_causal(g, d))


def many_edges(g, d):
    is_seen = d.is_causal()
    for gap in range(1, 15, 3):
        is_seen = g.And(is_seen, g.Not(g.Equal(d.keys + gap, d.queries)))
    return is_seen


def sliced_buffer(g, buffer=None):
    """GPT-2's."""
    d = Decoder(g)
    buffer = np.tri(16, dtype=bool) if buffer is None else buffer
    starts, ends = (g.Unsqueeze(bound, [0]) for bound in (d.past, d.total))
    is_seen = g.Slice(g.Slice(buffer[None, None], starts, ends, [2]), [0], ends, [3])
    padding = g.Where(d.is_token(), 0.0, LOWEST)
    return d.adjusted(lambda scores: g.Where(is_seen, scores, LOWEST) + padding)


def full(g, rows, columns, fill):
    return g.Expand(fill, g.Concat(g.Unsqueeze(rows, [0]), g.Unsqueeze(columns, [0]), axis=0))


def triangle_times_positions(g):
    """That of transformers 4.40 to 4.52."""
    d = Decoder(g)
    upper = g.Trilu(full(g, d.new, d.total, LOWEST), 1)
    causal = upper * g.cast(g.Greater(d.keys, d.queries), np.float32)
    is_padding = g.Equal(causal + g.cast(d.is_token(), np.float32), 0.0)
    return d.adjusted(lambda scores: scores + g.Where(is_padding, LOWEST, causal))


def square_after_zeros(g):
    """That of older releases."""
    d = Decoder(g)
    places = g.Range(0, d.new, 1)
    square = g.Where(g.Less(places, g.Reshape(places + 1, [-1, 1])), 0.0, LOWEST)
    causal = g.Concat(full(g, d.new, d.past, 0.0), square, axis=1)
    mask = g.Where(d.is_token(), g.Unsqueeze(causal, [0, 1]), LOWEST)
    return d.adjusted(lambda scores: g.Max(scores + mask, LOWEST))


def causal_with_position_bias(g):
    """T5's."""
    d = Decoder(g, new=4, past=3)
    is_seen = g.cast(d.is_causal(), np.float32) * g.cast(d.is_token(), np.float32)
    return d.adjusted(lambda scores: scores + (g.input(2, 4, 7) + (1.0 - is_seen) * LOWEST))


def packed_sequences(g, step=1):
    """Given no padding mask, transformers 5 starts a new sequence wherever the positions jump."""
    q = g.input(2, "n", 8)
    places = g.Range(0, size(g, q, 1), 1)
    positions = places * step
    extended = g.Concat(g.Slice(positions, [0], [1]) - 1, positions, axis=0)
    jumps = g.Slice(extended, [1], [INT64_MAX]) - g.Slice(extended, [0], g.size(q, 1))
    sequences = g.CumSum(g.cast(g.Not(g.Equal(jumps, 1)), np.int64), 0)
    queries = g.Unsqueeze(places, [1])
    is_same = g.Equal(g.Gather(sequences, queries), g.Gather(sequences, places))
    bias = g.Where(g.And(g.LessOrEqual(places, queries), is_same), 0.0, LOWEST)
    return g.Softmax(q @ g.Transpose(q, perm=[0, 2, 1]) * 0.3 + bias) @ q


def masked_bias(g, fill):
    bias = g.Where(g.input(3, 1, 1, "m", dtype=bool), g.input(2, "n", "m"), fill)
    return attention(g, lambda scores: scores + bias)


def constant_bias(g, bias):
    return Decoder(g, new=5, past=2).adjusted(lambda scores: scores + np.float32(bias))


def sloped_triangle(g):
    slopes = 0.3 * (np.arange(7) - np.arange(5)[:, None])
    return constant_bias(g, np.where(np.tri(5, 7, 2, dtype=bool), slopes, -np.inf))


def triangle_of_one_head(g):
    return constant_bias(g, np.stack([(np.tri(5, 7, 2) - 1) * 1e9, np.zeros((5, 7))]))


def band(g):
    """ModernBERT's."""
    q = g.input(2, "n", 8)
    k = g.Transpose(g.Sin(q * 3.0), perm=[0, 2, 1])
    distances = g.Unsqueeze(g.Range(0, size(g, q, 1), 1), [1]) - g.Range(0, size(g, k, 2), 1)
    bias = g.Where(g.LessOrEqual(g.Abs(distances), 2), 0.0, LOWEST)
    return g.Softmax(q @ k + bias) @ g.Transpose(k, perm=[0, 2, 1])


def repeated(g, x, copies, axis=1):
    """`x` has four axes, and two heads along `axis`."""
    sizes = [1] * 5
    sizes[axis + 1] = copies
    merged = [0] * axis + [2 * copies] + ([-1, 8] if axis == 1 else [8])
    return g.Reshape(g.Expand(g.Unsqueeze(x, [axis + 1]), sizes), merged)


def grouped(g, make_keys=None, make_values=None):
    def usual():
        return repeated(g, g.input(3, 2, "m", 8), 3)

    k = g.Transpose((make_keys or usual)(), perm=[0, 1, 3, 2])
    return g.Softmax(g.input(3, 6, "n", 8) @ k * 0.3) @ (make_values or usual)()


def repeated_before_transpose(g):
    def make():
        return g.Transpose(repeated(g, g.input(3, "m", 2, 8), 3, axis=2), perm=[0, 2, 1, 3])

    return grouped(g, make, make)


def tiled_heads(g):
    def make():
        return g.Tile(g.input(3, 2, "m", 8), [1, 3, 1, 1])

    return grouped(g, make, make)


def operator_with_expanded_mask(g):
    g.opset = 23
    q, k, v = (g.input(3, 2, length, 8) for length in (4, 5, 5))
    return g.Attention(q, k, v, g.Expand(g.input(5), [4, 5]))


def assigned(g, rows):
    x = g.input("n", 4)
    rows = g.Slice(g.Range(0, size(g, x, 0), 1), *rows) if rows else g.Range(0, size(g, x, 0), 1)
    return g.ScatterND(x, g.Unsqueeze(rows, [1]), g.Exp(x))


CASES = {
    "recognize-attention": {
        "plain": (FIRES, attention),
        "bias": (FIRES, lambda g: biased(g, ("n", "m"))),
        "bias by key": (FIRES, lambda g: biased(g, (3, 1, 1, "m"))),
        "bias by query": (FIRES, lambda g: biased(g, ("n", 1))),
        "three biases": (FIRES, lambda g: biased(g, ("n", 1), (3, 1, 1, "m"), (2, "n", "m"))),
        "scaled bias": (FIRES, lambda g: attention(g, lambda s: (s - g.input("n", "m")) / 3.0)),
        "renamed size": (FIRES, lambda g: biased(g, ("also_n", "m"))),
        "negative scale": (FIRES, lambda g: attention(g, scale=-0.5)),
        "scale by head": (FIRES, lambda g: attention(g, scale=g.positive(2, 1, 1))),
        "scaled operands": (FIRES, scaled_operands),
        "odd head": (FIRES, lambda g: attention(g, head=5)),
        "head of 512": (FIRES, lambda g: attention(g, head=512, scale=0.04)),
        "shared keys": (FIRES, lambda g: attention(g, key_heads=1)),
        "keys without batch": (FIRES, lambda g: of_shapes(g, (3, "n", 8), (8, "m"), ("m", 4))),
        "shared queries": (FIRES, lambda g: of_shapes(g, ("n", 8), (3, 8, "m"), (3, "m", 4))),
        "guarded": (FIRES, lambda g: attention(g, finish=nan_guard(g))),
        "soft cap": (FIRES, lambda g: attention(g, lambda s: g.Tanh(s / 2.0) * 2.0)),
        "negative cap": (FIRES, lambda g: attention(g, lambda s: g.Tanh(s) * -3.0)),
        "lowest fill": (FIRES, lambda g: filled(g, LOWEST)),
        "mildest fill": (FIRES, lambda g: filled(g, -1e4)),
        "filled and zeroed": (FIRES, filled_and_zeroed),
        "bias by window": (FIRES, lambda g: regrouped(g, (2, 3, 4, 5), (3, 4, 5))),
        "bias by row of queries": (FIRES, lambda g: regrouped(g, (6, 2, 2, 5), (6, 2, 1, 5))),
        "length first": (FIRES, length_first),
        "channels first": (FIRES, channels_first),
        "einsum": (FIRES, lambda g: by_einsum(g, "bhid,bhjd->bhij", "bhij,bhjd->bhid")),
        "einsum by token": (FIRES, lambda g: by_einsum(g, "bihd,bjhd->bhij", "bhij,bjhd->bihd")),
        "einsum by channel": (FIRES, lambda g: by_einsum(g, "bdi,bdj->bij", "bij,bdj->bdi")),
        "einsum of one key head": (
            FIRES,
            lambda g: by_einsum(g, "bhid,bjd->bhij", "bhij,bjd->bhid"),
        ),
        "shifted": (FIRES, lambda g: shifted(g, 3)),
        "over queries": ("not over the keys", lambda g: attention(g, axis=2)),
        "dynamic head": ("head size", lambda g: attention(g, head="h")),
        "wide head": ("head size", lambda g: attention(g, head=520, scale=0.04)),
        "zero scale": ("does not fit a float", lambda g: attention(g, scale=0.0)),
        "zero cap": ("does not fit a float", lambda g: attention(g, lambda s: g.Tanh(s) * 0.0)),
        "mild fill": ("not low enough", lambda g: filled(g, -5.0)),
        "capped bias": ("before a cap", lambda g: attention(g, lambda s: g.Tanh(s + g.input("m")))),
        "other zeroing": ("does not hide", lambda g: filled_and_zeroed(g, is_same_mask=False)),
        "mixed axes": ("mixes", lambda g: regrouped(g, (6, 4, 5), (4, 5), back=(6, 5, 4))),
        "more values": ("V has", lambda g: of_shapes(g, ("n", 8), (8, "m"), (3, "m", 4))),
        "doubles": ("double", lambda g: of_shapes(g, ("n", 8), (8, "m"), ("m", 4), np.float64)),
        "layers": ("weights", lambda g: g.Softmax(g.input(2, 8) @ g.weights(8, 4)) @ g.input(4, 4)),
        "sized by data": ("depends on data", keys_found_by_a_run),
        "other guard": (IGNORES, lambda g: attention(g, finish=nan_guard(g, 1.0))),
        "scale by key": (IGNORES, lambda g: attention(g, scale=g.input("m"))),
        "bias that adds an axis": (IGNORES, lambda g: biased(g, (2, 1, 1, 1, "m"))),
        "visible weights": (IGNORES, visible_weights),
    },
    "recognize-attention-window": {
        "causal": (FIRES, decoder(lambda g, d: d.is_causal(), HIDDEN)),
        "causal and padded": (FIRES, decoder(padded_causal)),
        "at fixed sizes": (FIRES, decoder(padded_causal, new=4, past=3)),
        "too large to fold": (FIRES, decoder(sliding, new=600, past=2)),
        "sliding": (FIRES, decoder(sliding)),
        "looking ahead": (FIRES, decoder(lambda g, d: g.GreaterOrEqual(d.queries + 2, d.keys))),
        "not looking back": (FIRES, decoder(lambda g, d: g.Less(d.queries, d.keys + 2), HIDDEN)),
        "only itself": (FIRES, decoder(lambda g, d: g.Equal(d.keys, d.queries))),
        "band": (FIRES, band),
        "sliced buffer": (FIRES, sliced_buffer),
        "sliced band": (FIRES, lambda g: sliced_buffer(g, np.tri(16) > np.tri(16, k=-3))),
        "triangle times positions": (FIRES, triangle_times_positions),
        "square after zeros": (FIRES, square_after_zeros),
        "with a position bias": (FIRES, causal_with_position_bias),
        "one packed sequence": (FIRES, packed_sequences),
        "many packed sequences": (FIRES, lambda g: packed_sequences(g, step=2)),
        "sloped triangle": (FIRES, sloped_triangle),
        "dynamic width": ("is dynamic", decoder(lambda g, d: sliding(g, d, d.past + 2))),
        "many edges": ("too many edges", decoder(many_edges)),
        "blind rows": ("hide all keys", decoder(lambda g, d: g.Less(d.keys + 1, d.queries))),
        "mild penalty": (IGNORES, decoder(padded_causal, np.float32(-3))),
        "global tokens": (IGNORES, decoder(lambda g, d: g.Or(d.is_causal(), g.Not(d.is_token())))),
        "other slope": (IGNORES, decoder(lambda g, d: g.LessOrEqual(d.keys, d.queries * 2))),
        "given offset": (
            IGNORES,
            decoder(lambda g, d: g.LessOrEqual(d.keys, d.queries + g.given(1, np.int64))),
        ),
        "triangle of one head": (IGNORES, triangle_of_one_head),
    },
    "remove-softmax-shift": {
        "by row": (FIRES, lambda g: shifted(g, 3)),
        "by column": ("Softmax's rows", lambda g: shifted(g, 2)),
    },
    "share-key-heads": {
        "repeated": (FIRES, grouped),
        "repeated before the transpose": (FIRES, repeated_before_transpose),
        "keys alone": ("alike", lambda g: grouped(g, None, lambda: g.input(3, 6, "m", 8))),
        "tiled": (IGNORES, tiled_heads),
    },
    "shrink-attention-bias": {
        "sum": (FIRES, lambda g: attention(g, lambda s: s + (g.input("n", 1) + g.input("m")))),
        "expanded": (FIRES, operator_with_expanded_mask),
        "sum of three": (FIRES, lambda g: biased(g, ("m",), ("n", 1), ("m",))),
        "masked": (FIRES, lambda g: masked_bias(g, LOWEST)),
        "mildly masked": (IGNORES, lambda g: masked_bias(g, -3.0)),
        "sum that grows nothing": (IGNORES, lambda g: biased(g, ("n", "m"), ("m",))),
    },
    "remove-whole-scatter": {
        "every row": (FIRES, lambda g: assigned(g, None)),
        "fixed": (FIRES, lambda g: g.ScatterND(g.input(2, 3), [[0], [1]], g.input(2, 3))),
        "swapped": ("in order", lambda g: g.ScatterND(g.input(2, 3), [[1], [0]], g.input(2, 3))),
        "reversed": ("in order", lambda g: assigned(g, ([-1], [-INT64_MAX], [0], [-1]))),
        "some rows": (IGNORES, lambda g: g.ScatterND(g.input(3, 3), [[0], [1]], g.input(2, 3))),
    },
}
