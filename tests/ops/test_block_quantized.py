"""Weights that are quantised in blocks stay small in the engine, and give the same results."""

import ingot
import numpy as np
import onnx
import pytest

from support.block_weight_cases import COLUMNS, DEPTH, n_bit_product
from support.targets import CPU, assert_same_bits, onnx_runtime, step_kinds


@pytest.mark.parametrize(
    ("bits", "zero_points"), [(2, None), (4, None), (4, "packed"), (4, "real"), (8, "packed")]
)
def test_a_product_is_one_layer(target, g, bits, zero_points):
    engine = target.check(g, g.Relu(n_bit_product(g, None, bits, zero_points) + g.weights(COLUMNS)))
    assert sum(kind.endswith("linear") for kind in step_kinds(engine)) == 1


@pytest.mark.parametrize("bits", [4, 8])
def test_the_cpu_keeps_the_codes_in_memory(g, bits):
    product = n_bit_product(g, None, bits)
    engine = CPU.check(g, product, sizes=[{"n": 1}, {"n": 40}])
    context = engine.create_context()
    context.set_inputs(g.feed(n=1))
    (step,) = context.profile(1)
    assert step["kind"] == "block_linear"
    assert step["bytes_moved"] < DEPTH * COLUMNS * 4 * 0.7


def test_an_engine_file_holds_the_codes(g, tmp_path):
    x = g.input("n", DEPTH)
    engine = CPU.build(g.model(*(n_bit_product(g, x) for _ in range(20))))
    engine.save(tmp_path / "small.engine")
    assert (tmp_path / "small.engine").stat().st_size < 20 * DEPTH * COLUMNS * 2
    feed = g.feed()
    assert_same_bits(ingot.load(tmp_path / "small.engine").run(feed), engine.run(feed))


def test_fp16_and_export_give_the_rounded_weights(g, tmp_path):
    model = g.model(n_bit_product(g))
    identity = {"x": np.eye(DEPTH, dtype=np.float32)}
    (weights,) = onnx_runtime(model)(identity).values()
    engine = ingot.build(model, "cpu", "fp16", opt_level=0)
    engine.export_onnx(tmp_path / "plain.onnx")
    for run in (engine.run, onnx_runtime(onnx.load(tmp_path / "plain.onnx"))):
        np.testing.assert_array_equal(*run(identity).values(), weights.astype(np.float16))


def test_weights_beyond_fp16_are_refused(g):
    with pytest.raises(ingot.Error, match="matmulnbits0.*too large for FP16"):
        ingot.build(g.model(n_bit_product(g, scale=1e5)), "cpu", "fp16", opt_level=0)


def test_calibration_sees_the_layer(g):
    model = g.model(n_bit_product(g))
    samples = [g.feed() for _ in range(4)]
    engine = ingot.build(model, "cpu", "int8", calibration_data=samples, opt_level=0)
    assert any("int8" in step["summary"] for step in engine.inspect()["steps"])


def test_codes_of_the_wrong_size_are_refused(g):
    inputs = g.input(2, 32), np.zeros((4, 2, 7), np.uint8), g.positive(8)
    y = g.node("MatMulNBits", *inputs, domain="com.microsoft", K=32, N=4, bits=4, block_size=16)
    with pytest.raises(ingot.Error, match=r"the codes must be \[4, 16\], but is \[4, 14\]"):
        CPU.build(g.model(y))
