"""Inputs that are odd just work, and inputs that are wrong are named."""

import re

import ingot
import numpy as np
import pytest

from support.command import ingot_error, run_ingot
from support.targets import CPU, assert_same_bits

GOOD = np.arange(12, dtype=np.float32).reshape(3, 4)
IDS = np.zeros(3, np.int64)
BAD_FEEDS = {
    "missing": ({"x": GOOD}, 'input "ids" is missing; the model\'s inputs are "x", "ids"'),
    "misnamed": ({"X": GOOD, "ids": IDS}, 'no input called "X"; the model\'s inputs are "x"'),
    "extra": ({"x": GOOD, "ids": IDS, "more": IDS}, 'no input called "more"'),
    "mistyped": (
        {"x": GOOD, "ids": IDS + 0.5},
        'input "ids" is float64, but the model takes int64',
    ),
    "too large a real": (
        {"x": GOOD * np.float64(1e300), "ids": IDS},
        "is float64, but the model takes float32, which cannot hold the value 1e+300",
    ),
    "too large an integer": (
        {"x": GOOD, "ids": np.full(3, 2**63, np.uint64)},
        "is uint64, but the model takes int64, which cannot hold the value 9",
    ),
    "other rank": ({"x": GOOD[0], "ids": IDS}, "has shape [4], but the engine takes [n, 4]"),
    "other size": ({"x": GOOD.T, "ids": IDS}, "has shape [4, 3], but the engine takes [n, 4]"),
    "sizes disagree": ({"x": GOOD, "ids": IDS[:2]}, "n is 3 elsewhere in the inputs"),
}


@pytest.fixture
def model(g):
    x, ids = g.input("n", 4), g.input("n", dtype=np.int64, name="ids")
    nothing = g.cast(ids, np.float32) @ x * 0.0
    return g.model(y=g.Neg(x + nothing), z=ids + 1)


@pytest.mark.parametrize("case", BAD_FEEDS)
def test_bad_inputs_in_python(exact_target, model, case):
    feed, message = BAD_FEEDS[case]
    engine = exact_target.build(model)
    with pytest.raises(ingot.Error, match=re.escape(message)):
        engine.run(feed)
    np.testing.assert_array_equal(engine.run({"x": GOOD, "ids": IDS})["y"], -GOOD)


@pytest.mark.parametrize("case", BAD_FEEDS)
def test_bad_inputs_on_the_command_line(tmp_path, model, case):
    feed, message = BAD_FEEDS[case]
    CPU.build(model).save(tmp_path / "m.engine")
    arguments = []
    for name, array in feed.items():
        np.save(tmp_path / f"{name}.npy", array)
        arguments += ["--input", f"{name}={tmp_path / name}.npy"]
    assert message in ingot_error("run", tmp_path / "m.engine", *arguments)


def test_types_that_lose_nothing_but_precision_are_converted(tmp_path, model):
    feed = {"x": GOOD / np.float64(3), "ids": np.int32([1, -2, 3])}
    expected = {"y": -feed["x"].astype(np.float32), "z": np.int64([2, -1, 4])}
    engine = CPU.build(model)
    assert_same_bits(engine.run(feed), expected)
    engine.save(tmp_path / "m.engine")
    np.savez(tmp_path / "in.npz", **feed)
    run_ingot("run", "m.engine", "--input", "in.npz", "-o", "out.npz", cwd=tmp_path)
    assert_same_bits(dict(np.load(tmp_path / "out.npz")), expected)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(GOOD),
        GOOD[::-1, ::-1],
        GOOD[::2],
        np.broadcast_to(GOOD[1], (5, 4)),
        read_only(GOOD.copy()),
        GOOD.astype(">f4"),
        np.frombuffer(b"\0" + GOOD.tobytes(), np.float32, offset=1).reshape(3, 4),
        memoryview(GOOD),
    ],
    ids=["fortran", "reversed", "gaps", "broadcast", "read-only", "swapped", "unaligned", "buffer"],
)
def test_any_memory_layout(exact_target, model, array):
    outputs = exact_target.build(model).run({"x": array, "ids": np.zeros(len(array), np.int64)})
    np.testing.assert_array_equal(outputs["y"], -np.asarray(array))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (GOOD.astype(np.complex64), "is complex64, but the model takes float32"),
        (None, "is object, but the model takes float32"),
        ([[1.0], [1.0, 2.0]], "cannot be read as an array"),
    ],
)
def test_values_that_are_no_float_arrays(model, value, message):
    with pytest.raises(ingot.Error, match=f'input "x" {message}'):
        CPU.build(model).run({"x": value, "ids": IDS})


@pytest.mark.parametrize("dtype", list("?bBhHiIqQefd"))
def test_scalars_of_each_type(exact_target, g, dtype):
    engine = exact_target.build(g.model(y=g.Expand(g.input(dtype=dtype), [2])))
    outputs = engine.run({"x": np.dtype(dtype).type(1)})
    np.testing.assert_array_equal(outputs["y"], np.ones(2, dtype), strict=True)


def test_an_initializer_is_said_to_be_a_constant(g, tmp_path):
    CPU.build(g.model(g.input(2) + g.weights(2))).save(tmp_path / "m.engine")
    message = '"c0" is an initializer, which an engine holds as a constant'
    with pytest.raises(ingot.Error, match=message):
        ingot.load(tmp_path / "m.engine").run({**g.feed(), "c0": np.ones(2, np.float32)})
    assert message in ingot_error("run", tmp_path / "m.engine", "--input", "c0=c0.npy")


def test_a_large_output_that_is_kept_survives_later_runs(g):
    """Later runs write into the memory of those that were dropped."""
    engine = CPU.build(g.model(y=g.Neg(g.input("n", 1024))))
    kept = {}
    for run in range(12):
        y = engine.run({"x": np.full((600 + run % 2, 1024), run, np.float32)})["y"]
        if run % 3 == 0:
            kept[run] = y
    del engine
    assert all((y == -run).all() for run, y in kept.items())
