"""The operators of onnxruntime-genai's decoders, against ONNX Runtime."""

import ingot
import ml_dtypes
import numpy as np
import pytest

from support.graphs import Graph
from support.targets import assert_close, onnx_runtime, step_kinds

MICROSOFT = {"domain": "com.microsoft"}
HEADS, KEY_HEADS, SIZE = 4, 2, 32


def attention_model(g, is_packed=False, rotated=0, has_bias=False, more=(), **attributes):
    def tokens(name, heads):
        return g.input("batch", "new", heads * SIZE, name=name)

    qkv = [tokens("q", HEADS + 2 * KEY_HEADS), None, None] if is_packed else None
    qkv = qkv or [tokens("q", HEADS), tokens("k", KEY_HEADS), tokens("v", KEY_HEADS)]
    past = [g.input("batch", KEY_HEADS, "past", "size", name=name) for name in ("pk", "pv")]
    lengths = g.input("batch", dtype=np.int32, name="last"), g.input(dtype=np.int32, name="total")
    tables = [None, None]
    if rotated:
        angles = np.outer(np.arange(64), 0.7 ** np.arange(rotated // 2)).astype(np.float32)
        tables = [np.cos(angles), np.sin(angles)]
    bias = g.input("batch", 1, "new", "total", name="bias") if has_bias else None
    attributes |= {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": int(rotated > 0)}
    inputs = [*qkv, *past, *lengths, *tables, None, bias, *more]
    y, keys, values = g.GroupQueryAttention(*inputs, outputs=3, **attributes, **MICROSOFT)
    return g.model(y=y, keys=keys, values=values)


def feed_for(g, new, past, lengths):
    """`lengths` count each sample's tokens, the new ones included."""
    feed = g.feed(batch=len(lengths), new=new, past=past, size=SIZE, total=max(lengths))
    return feed | {"last": np.int32(lengths) - 1, "total": np.array(max(lengths), np.int32)}


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"is_packed": True, "rotated": SIZE},
        {"rotated": SIZE // 2, "rotary_interleaved": 1},
        {"local_window_size": 3, "softcap": 2.0, "scale": 0.5},
        {"has_bias": True},
    ],
    ids=lambda form: "-".join(form) or "plain",
)
def test_group_query_attention(target, g, form):
    model = attention_model(g, **form)
    engine, reference = target.build(model), onnx_runtime(model)
    assert step_kinds(engine).count("attention") == 1
    runs = {
        "a prompt": (7, 0, [7, 7]),
        "a padded prompt": (7, 0, [4, 7]),
        "a token": (1, 9, [10, 6]),
        "a second prompt": (5, 9, [14]),
        "a cache with room": (1, 20, [10, 6]),
    }
    for name, (new, past, lengths) in runs.items():
        feed = feed_for(g, new, past, lengths)
        actual, expected = engine.run(feed), reference(feed)
        assert [a.shape for a in actual.values()] == [e.shape for e in expected.values()]
        for sample, length in enumerate(lengths):  # What lies beyond is not specified.
            for output, values in expected.items():
                own, wanted = (x[sample][..., :length, :] for x in (actual[output], values))
                assert_close(own, wanted, target.tolerance, f"{output} of {name}")


def test_a_length_beyond_the_cache_is_an_error(target, g):
    engine = target.build(attention_model(g))
    with pytest.raises(ingot.Error, match="out of range"):
        engine.run(feed_for(g, 1, 3, [4]) | {"last": np.int32([9])})


@pytest.mark.parametrize("capacity", [0, 4, 7])
def test_a_window_sized_cache_gives_what_a_whole_one_does(target, g, capacity):
    form = {"local_window_size": 4, "rotated": SIZE}
    whole = onnx_runtime(attention_model(Graph(), **form))
    engine = target.build(attention_model(g, sliding_window_cache=1, **form))
    cache = {name: np.zeros((1, KEY_HEADS, capacity, SIZE), np.float32) for name in ("pk", "pv")}
    whole_cache = {name: rows[:, :, :0] for name, rows in cache.items()}
    length = 0
    for new in (3, 1, 1, 9, 1, 1, 2, 1):
        length += new
        feed = feed_for(g, new, 0, [length])
        actual, expected = engine.run(feed | cache), whole(feed | whole_cache)
        assert_close(actual["y"], expected["y"], target.tolerance, f"y at {length}")
        assert actual["keys"].shape[2] == max(capacity, 4)
        cache = {"pk": actual["keys"], "pv": actual["values"]}
        whole_cache = {"pk": expected["keys"], "pv": expected["values"]}


@pytest.mark.parametrize("is_given", [False, True])
def test_attention_sinks(target, g, is_given):
    sinks = {"more": [g.weights(HEADS, scale=2)]} if is_given else {"smooth_softmax": 1}
    model = attention_model(g, local_window_size=4, **sinks)
    for feed in (feed_for(g, 7, 0, [7, 7]), feed_for(g, 1, 9, [10, 6])):
        expected = onnx_runtime(model)(feed)["y"]
        assert_close(target.build(model).run(feed)["y"], expected, target.tolerance, "y")


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_gather_from_packed_bytes(target, g, bits, has_zero_points):
    rows, width, blocks = 10, 48, 3
    table = g.random.integers(256, size=(rows, width * bits // 8), dtype=np.uint8)
    zero_points = g.random.integers(256, size=(rows, -(-blocks * bits // 8)), dtype=np.uint8)
    inputs = [table, g.given([[9, 0], [-1, 4]], np.int64), g.positive(rows, blocks)]
    inputs += [zero_points] * has_zero_points
    y = g.GatherBlockQuantized(*inputs, bits=bits, block_size=16, **MICROSOFT)
    assert "reference" not in step_kinds(target.check(g, y))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_gather_from_a_4_bit_table_with_a_short_block(target, dtype):
    g = Graph(21)
    table, zero_points = (g.random.integers(0, 8, (10, n)).astype(dtype) for n in (40, 3))
    inputs = table, g.given([9, 0, 4], np.int32), g.positive(10, 3), zero_points
    y = g.GatherBlockQuantized(*inputs, block_size=16, **MICROSOFT)
    assert "reference" not in step_kinds(target.check(g, y))
