"""Rotary embedding as model libraries spell it, and near misses of each form."""

import numpy as np

from support.graphs import INT64_MAX, INT64_MIN
from support.rule_outcomes import FIRES, IGNORES


def heads(g, width=8, dtype=np.float32):
    return g.Transpose(g.input(2, "n", 3, width, dtype=dtype), perm=[0, 2, 1, 3])


def part(g, x, start, end=INT64_MAX, step=1):
    return g.Slice(x, [start], [end], [-1], [step])


def stacked(g, first, second):
    pairs = g.Concat(g.Unsqueeze(first, [-1]), g.Unsqueeze(second, [-1]), axis=-1)
    return g.Reshape(pairs, [0, 0, 0, 8])


def rotate_half(g, x):
    return g.Concat(g.Neg(part(g, x, 4)), part(g, x, 0, 4), axis=-1)


def rotate_every_two(g, x):
    """GPT-J's."""
    return stacked(g, g.Neg(part(g, x, 1, step=2)), part(g, x, 0, step=2))


def unbound(g, x):
    pairs = g.Reshape(x, [0, 0, 0, 4, 2])
    return [g.Squeeze(side, [-1]) for side in g.Split(pairs, axis=-1, num_outputs=2, outputs=2)]


def rotate_unbound(g, x):
    """FLUX's."""
    real, imaginary = unbound(g, x)
    return stacked(g, g.Neg(imaginary), real)


def rotated(g, turn=rotate_half, x=None, entries=8):
    x = x or heads(g)
    return x * g.input("n", entries) + g.input(2, 1, "n", entries) * turn(g, x)


def complex_product(g, is_interleaved=False, is_same_sine=True):
    x = heads(g)
    a, b = unbound(g, x) if is_interleaved else (part(g, x, 0, 4), part(g, x, 4))
    cos, sin = g.input("n", 4), g.input("n", 4)
    sides = a * cos - b * sin, a * (sin if is_same_sine else g.input("n", 4)) + cos * b
    return stacked(g, *sides) if is_interleaved else g.Concat(*sides, axis=-1)


def flipped(g, is_interleaved=False, signs=(-1.0, 1.0)):
    """As engines of release 0.1 hold the operator."""
    axis, pairs, table = (4, [4, 2], [4, 1]) if is_interleaved else (3, [2, 4], [1, 4])
    sides = g.Reshape(heads(g), [0, 0, 0, *pairs])
    partners = g.Slice(sides, [-1], [INT64_MIN], [axis], [-1])
    signs = np.float32(signs).reshape([2] + [1] * (4 - axis))
    return sides * g.input("n", *table) + partners * g.input("n", *table) * signs


def partial(g, turn=rotate_half, rest_from=8):
    x = heads(g, 12)
    return g.Concat(rotated(g, turn, part(g, x, 0, 8)), part(g, x, rest_from), axis=-1)


def between_casts(g, source=np.float16):
    x = g.cast(heads(g, dtype=source), np.float32)
    # With tables of 0 and 1, the result has no rounding error.
    y = x * np.float32([0, 1] * 4) + rotate_half(g, x) * np.float32([1, 0] * 4)
    return g.cast(y, np.float16)


def heads_found_by_a_run(g):
    x = g.cast(g.Transpose(g.NonZero(g.input(*[1] * 7, 2) + 10.0)), np.float32)
    return x * g.input(8) + rotate_half(g, x) * g.input(8)


CASES = {
    "recognize-rotary-embedding": {
        "halves": (FIRES, rotated),
        "every two": (FIRES, lambda g: rotated(g, rotate_every_two)),
        "unbound": (FIRES, lambda g: rotated(g, rotate_unbound)),
        "complex halves": (FIRES, complex_product),
        "complex neighbours": (FIRES, lambda g: complex_product(g, is_interleaved=True)),
        "flipped halves": (FIRES, flipped),
        "flipped neighbours": (FIRES, lambda g: flipped(g, is_interleaved=True)),
        "other features": ("pairs of", lambda g: rotated(g, lambda g, _: rotate_half(g, heads(g)))),
        "halves as neighbours": (
            "pairs of",
            lambda g: rotated(g, lambda g, x: stacked(g, g.Neg(part(g, x, 4)), part(g, x, 0, 4))),
        ),
        "one angle": ("lack an entry", lambda g: rotated(g, entries=1)),
        "sized by data": ("depends on data", heads_found_by_a_run),
        "other sine": (IGNORES, lambda g: complex_product(g, is_same_sine=False)),
        "other signs": (IGNORES, lambda g: flipped(g, signs=(1.0, -1.0))),
    },
    "widen-rotary-embedding": {
        "halves": (FIRES, partial),
        "every two": (FIRES, lambda g: partial(g, rotate_every_two)),
        "gap": ("ends of one head", lambda g: partial(g, rest_from=9)),
    },
    "narrow-rotary-embedding": {
        "there and back": (FIRES, between_casts),
        "one way": (IGNORES, lambda g: between_casts(g, np.float32)),
    },
}
