"""Outputs that go into the caller's arrays, arrays of other libraries, and pickled engines."""

import pickle

import ingot
import numpy as np
import pytest

from support.targets import CPU, assert_same_bits

X = np.float32([[1, -2], [-3, 4]])


def aligned(shape):
    """Kernels write straight into such an array, from the second run on."""
    store = np.full(np.prod(shape) + 64, np.nan, np.float32)
    start = -store.ctypes.data % 256 // 4
    return store[start : start + np.prod(shape)].reshape(shape)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture
def model(g):
    x = g.input("n", 2)
    return g.model(y=g.Relu(x), flipped=g.Transpose(x), same=x)


@pytest.mark.parametrize("name", ["y", "flipped", "same"])
def test_an_output_goes_into_the_callers_array(exact_target, model, name):
    engine = exact_target.build(model)
    out = aligned(X.shape)
    for step in range(4):
        outputs = engine.run({"x": X + step}, out={name: out})
        assert outputs[name] is out
        assert_same_bits(outputs, engine.run({"x": X + step}))
    kept = out.copy()
    engine.run({"x": -X}, out={})
    np.testing.assert_array_equal(out, kept)


def test_an_output_may_replace_its_input(exact_target, g):
    x = g.input(2, 2)
    engine = exact_target.build(g.model(y=x + g.Transpose(x)))
    state, expected = aligned(X.shape), X
    state[:] = X
    for _ in range(4):
        engine.run({"x": state}, out={"y": state})
        expected = expected + expected.T
        np.testing.assert_array_equal(state, expected)


def test_an_output_sized_by_data_fills_the_start(exact_target, g):
    context = exact_target.build(g.model(y=g.NonZero(g.input(4)))).create_context()
    context.set_inputs({"x": np.float32([0, 1, 0, 1])})
    assert context.output_shapes() == {"y": (1, -1)}
    context.set_outputs({"y": np.full(3, 9)})
    context.enqueue()
    assert context.outputs()["y"].tolist() == [1, 3, 9]
    assert context.output_shapes() == {"y": (1, 2)}
    with pytest.raises(ingot.Error, match="needs 32 bytes, but its buffer has 24"):
        context.run({"x": np.ones(4, np.float32)})


SHARED = np.zeros((2, 2), np.float32)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ([X], "out must be a dict"),
        ({"w": SHARED}, 'no output called "w"'),
        ({"y": np.zeros((2, 2))}, "is float64, but the model gives float32"),
        ({"y": np.zeros(4, np.float32)}, r"has shape \[4\], but the output has \[2, 2\]"),
        ({"y": SHARED.T}, "must be a dense, writable array"),
        ({"y": np.broadcast_to(SHARED, (2, 2))}, "must be a dense, writable array"),
        ({"y": [[0, 0], [0, 0]]}, "must be a dense, writable array"),
        ({"y": SHARED, "same": SHARED}, "overlap"),
    ],
)
def test_bad_output_arrays(model, out, message):
    engine = CPU.build(model)
    with pytest.raises(ingot.Error, match=message):
        engine.run({"x": X}, out=out)
    assert not SHARED.any()
    assert engine.run({"x": X}, out={})["y"].tolist() == [[1, 0], [0, 4]]


def test_host_arrays_through_dlpack(model):
    out = np.zeros_like(X)
    CPU.build(model).run({"x": OnlyDLPack(X.T)}, out={"same": OnlyDLPack(out)})
    np.testing.assert_array_equal(out, X.T)


def test_a_read_only_array_through_dlpack_is_read_but_never_written(model):
    frozen = X.copy()
    frozen.flags.writeable = False
    engine = CPU.build(model)
    np.testing.assert_array_equal(engine.run({"x": OnlyDLPack(frozen)})["same"], X)
    with pytest.raises(ingot.Error, match="writable"):
        engine.run({"x": -X}, out={"same": OnlyDLPack(frozen)})


def test_outputs_go_out_in_both_forms_of_dlpack(model):
    array = CPU.build(model).run({"x": X}, on_device=True)["same"]
    assert "dltensor_versioned" in repr(array.__dlpack__(max_version=(1, 0)))
    assert '"dltensor"' in repr(array.__dlpack__())
    np.from_dlpack(array)[0, 0] = 7
    assert np.asarray(array)[0, 0] == 7


def test_output_shapes_without_a_run(model):
    engine = CPU.build(model)
    assert engine.output_shapes({"x": (5, 2)}) == {"y": (5, 2), "flipped": (2, 5), "same": (5, 2)}
    with pytest.raises(ingot.Error, match='input "x"'):
        engine.output_shapes({"x": (5, 3)})


def test_engines_pickle(exact_target, model):
    engine = exact_target.build(model)
    engine.run({"x": X}, out={})
    copy = pickle.loads(pickle.dumps(engine))
    assert copy.device == engine.device
    assert_same_bits(copy.run({"x": X}), engine.run({"x": X}))
