"""The types of 8 bits or fewer, against ml_dtypes."""

import ingot
import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

from support.command import run_ingot
from support.graphs import Graph

FLOATS = [
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def every_value(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def onnx_type(array):
    try:
        return helper.np_dtype_to_tensor_dtype(array.dtype)
    except (KeyError, ValueError):
        pytest.skip("this version of onnx lacks the type")


def run(node, inputs, weights=()):
    described = [helper.make_tensor_value_info(k, onnx_type(v), v.shape) for k, v in inputs.items()]
    outputs = [helper.make_empty_tensor_value_info("y")]
    model = helper.make_model(helper.make_graph([node], "g", described, outputs, weights))
    return ingot.build(model, "cpu", opt_level=0).run(inputs)["y"]


def cast(x, like, **attributes):
    return run(helper.make_node("Cast", ["x"], ["y"], to=onnx_type(like), **attributes), {"x": x})


@pytest.mark.parametrize("name", [*FLOATS, "float8_e8m0fnu", *INTEGERS])
def test_every_code_is_read(name):
    x = every_value(name)
    np.testing.assert_array_equal(cast(x, np.float32(0)), x.astype(np.float32))


@pytest.mark.parametrize("name", FLOATS)
def test_rounding_at_and_around_every_tie(name):
    tiny = every_value(name)
    values = tiny.astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    values = np.append(values, 2 * values[-1] - values[-2])
    ties = (values[1:] + values[:-1]) / 2
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    x = np.concatenate([values, ties, *near, [np.inf, -np.inf, -0.0, 1e30]], dtype=np.float32)
    for saturate, wanted in [(0, x), (1, np.clip(x, values[0], values[-2]))]:
        y = cast(x, tiny, saturate=saturate)
        np.testing.assert_array_equal(y.view(np.uint8), wanted.astype(tiny.dtype).view(np.uint8))


@pytest.mark.parametrize(
    ("mode", "saturate", "wanted"),
    [
        ("up", 1, [2.0**-127, 2, 2, 2, 2.0**127, np.nan]),
        ("down", 1, [2.0**-127, 1, 1, 2, 2.0**127, np.nan]),
        ("nearest", 0, [np.nan, 1, 2, 2, np.nan, np.nan]),
    ],
)
def test_rounding_to_powers_of_two(mode, saturate, wanted):
    x = np.array([0, 1.25, 1.5, 2, np.inf, np.nan], np.float32)
    y = cast(x, every_value("float8_e8m0fnu"), round_mode=mode, saturate=saturate)
    np.testing.assert_array_equal(y.astype(np.float64), wanted)


@pytest.mark.parametrize("is_raw", [True, False])
@pytest.mark.parametrize("name", ["float8_e4m3fn", "float6_e2m3fn", "float4_e2m1fn", *INTEGERS])
def test_packed_weights_of_odd_length(name, is_raw):
    table = np.resize(every_value(name)[:100], 37)
    listed = helper.make_tensor("w", onnx_type(table), [37], table)
    weights = numpy_helper.from_array(table, "w") if is_raw else listed
    y = run(helper.make_node("Gather", ["w", "i"], ["y"]), {"i": np.arange(37)[::-1]}, [weights])
    np.testing.assert_array_equal(y.view(np.uint8), table[::-1].view(np.uint8))


@pytest.mark.parametrize("name", ["float8_e5m2", "float8_e4m3fn", "int4"])
def test_array_files_of_the_command(tmp_path, name):
    g, x = Graph(opset=23), every_value(name)[:16]
    given = g.given(x, x.dtype)
    model = g.save(tmp_path / "m.onnx", same=given, wide=g.cast(given, np.float32))
    np.save(tmp_path / "x.npy", x)
    run_ingot("run", model, "--device=cpu", "--input", "x=x.npy", "-o", "y.npz", cwd=tmp_path)
    saved = np.load(tmp_path / "y.npz")
    assert saved["same"].tobytes() == x.tobytes()
    np.testing.assert_array_equal(saved["wide"], x.astype(np.float32))
