"""Nodes that stay in FP32: those that the user pins, and those whose values do not fit FP16."""

import logging

import ingot
import numpy as np
import pytest

from support.graphs import Graph
from support.networks import classifier, encoder, relative_error, samples
from support.targets import CPU


def compiled(model, precision="fp16", **options):
    return ingot.build(model, "cuda", precision, arch="sm_90", opt_level=0, **options)


def step_of(engine, node):
    """Steps before it may convert its operands."""
    return [step for step in engine.inspect()["steps"] if step["name"] == node][-1]


def types_of(engine, node):
    """What the node's step reads first, and what it writes."""
    step = step_of(engine, node)
    return step["inputs"][0]["type"], step["outputs"][0]["type"]


def linear(g, x, name, scale=0.125):
    return g.MatMul(x, g.weights(64, 64, scale=scale), name=name)


def linear_attention(g):
    """Keys times values, summed over all tokens, reaches 1e5."""
    x = g.input(1, 2048, 64)
    q, k, v = (g.Relu(linear(g, x, name, scale=2.0)) for name in "qkv")
    summary = g.MatMul(g.Transpose(k, perm=[0, 2, 1]), v, name="summary")
    mixed = g.MatMul(q, summary, name="mix")
    normed = g.LayerNormalization(mixed, g.positive(64), name="norm")
    return g.model(y=linear(g, g.Relu(linear(g, normed, "out")), "last"))


def large_residual_stream(g):
    x = g.input(1, 32, 64)
    stream = linear(g, g.Relu(linear(g, x, "up")), "down", scale=1e4)
    joined = g.Concat(g.Relu(linear(g, x, "small")), stream, axis=2, name="join")
    normed = g.LayerNormalization(joined, g.positive(128), name="norm")
    return g.model(y=g.Relu(g.MatMul(normed, g.weights(128, 64), name="out")) @ g.weights(64, 8))


def vanishing_product(g):
    x = g.input(1, 32, 64)
    tiny = linear(g, g.Relu(linear(g, x, "up", scale=1e-4)), "down", scale=1e-5)
    return g.model(y=linear(g, g.Relu(tiny), "last", scale=1e4))


def large_inputs(g):
    x = g.input(1, 3, 16, 16, make=lambda shape: g.random.uniform(0, 1e6, shape))
    x = g.Relu(g.Conv(x, g.weights(16, 3, 3, 3, scale=1e-3), name="stem"))
    return g.model(y=g.Conv(x, g.weights(16, 16, 3, 3), name="last"))


def masked_softmax(g):
    scores = linear(g, g.input(1, 64, 64), "scores")
    mask = np.triu(np.full((64, 64), -65504, np.float32), 1)
    return g.model(y=linear(g, g.Softmax(scores + mask), "last"))


def tiny_addend(g):
    x = g.input(1, 32, 64)
    tiny = linear(g, g.Relu(linear(g, x, "up", scale=1e-3)), "down", scale=1e-5)
    return g.model(y=linear(g, g.Softmax(tiny + x), "last"))


def cube_in_an_epilogue(g):
    x = linear(g, g.input(1, 32, 64), "up", scale=8.0)
    return g.model(y=linear(g, g.Tanh(x * x * x), "last"))


OUT_OF_RANGE = [
    (linear_attention, {"summary": "float16 float32", "mix": "float32 float32"}),
    (large_residual_stream, {"up": "float16 float16", "down": "float16 float32"}),
    (vanishing_product, {"down": "float16 float32", "last": "float32 float32"}),
    (large_inputs, {"stem": "float32 float16", "last": "float16 float32"}),
]


@pytest.mark.parametrize(("network", "expected"), OUT_OF_RANGE)
def test_only_values_out_of_range_leave_fp16(nvrtc, g, caplog, cache, network, expected):
    model, data = network(g), [g.feed()]
    for _ in ("built", "cached"):
        caplog.clear()
        engine = compiled(model, calibration_data=data)
        assert {node: " ".join(types_of(engine, node)) for node in expected} == expected
        assert "too large or too small for FP16 are kept in FP32, at node" in caplog.text


def test_a_concat_takes_the_type_of_its_large_part(nvrtc, g):
    engine = compiled(large_residual_stream(g), calibration_data=[g.feed()])
    assert types_of(engine, "norm") == ("float32", "float16")


def test_a_layer_that_reads_large_values_stays_on_tensor_cores(nvrtc, g):
    engine = compiled(linear_attention(g), calibration_data=[g.feed()])
    assert "mma" in step_of(engine, "mix")["tactics"][0]
    assert types_of(engine, "out") == ("float16", "float16")


@pytest.mark.parametrize("network", [masked_softmax, tiny_addend, cube_in_an_epilogue, encoder])
def test_harmless_values_change_nothing(nvrtc, g, caplog, network):
    model = network(g)
    engine = compiled(model, calibration_data=[g.feed(n=1, length=8)])
    assert engine.inspect()["steps"] == compiled(model).inspect()["steps"]
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_the_wide_layers_of_an_8_bit_engine_are_checked_too(nvrtc, g):
    model = linear_attention(g)
    engine = compiled(model, "int8", calibration_data=[g.feed()])
    assert types_of(engine, "summary")[1] == "float32"


@pytest.mark.gpu
@pytest.mark.parametrize("network", [network for network, _ in OUT_OF_RANGE])
@pytest.mark.parametrize("has_samples", [False, True])
def test_values_out_of_range_give_right_results(g, network, has_samples):
    model = network(g)
    needs_samples = has_samples or network is large_inputs
    options = {"calibration_data": [g.feed()]} if needs_samples else {}
    engine = ingot.build(model, "cuda", "fp16", **options)
    feed = g.feed()
    assert relative_error(engine.run(feed)["y"], CPU.build(model).run(feed)["y"]) < 1e-2


@pytest.mark.parametrize("precision", ["fp16", "bf16", "tf32"])
def test_a_pinned_layer_multiplies_in_fp32(nvrtc, g, precision):
    model = encoder(g)
    shapes = {"x": (8, 128, 48)}
    engine = compiled(model, precision, shapes=shapes, layer_precisions={"out": "fp32"})
    assert types_of(engine, "out") == ("float32", "float32")
    assert "mma" not in step_of(engine, "out")["tactics"][0]
    assert "mma" in step_of(engine, "last")["tactics"][0]


@pytest.mark.parametrize("op_type", ["Softmax", "Relu"])
def test_a_pin_follows_its_node_into_a_fused_step(nvrtc, g, op_type):
    model = classifier(g) if op_type == "Relu" else encoder(g)
    node = next(node for node in model.graph.node if node.op_type == op_type)
    node.name = "pinned"
    steps = [
        compiled(model, layer_precisions=pins).inspect()["steps"]
        for pins in ({}, {"pinned": "fp32"})
    ]

    def in_fp32(steps):
        return {s["kind"] for s in steps if s["outputs"][0]["type"] == "float32"}

    kind = {"Softmax": "attention", "Relu": "conv"}[op_type]
    assert kind in in_fp32(steps[1]) - in_fp32(steps[0])


def test_the_last_pin_wins_and_all_can_be_pinned(nvrtc, g):
    model = classifier(g)
    engine = compiled(model, layer_precisions={"*": "fp32"})
    assert {step["precision"] for step in engine.inspect()["steps"]} == {"float32"}
    engine = compiled(model, layer_precisions={"*": "fp32", "head": "wide"})
    assert types_of(engine, "head")[0] == "float16"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{"precision": "fp16"}, {"precision": "bf16"}, "int8"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pinned_weights_are_not_rounded(g, options, device, tmp_path):
    model = encoder(g, depth=32)
    if options == "int8":
        options = {"precision": "int8", "calibration_data": samples(g, 4, length=8)}
    feed = g.feed(n=2, length=8)

    def error(engine):
        return relative_error(engine.run(feed)["y"], CPU.build(model).run(feed)["y"])

    assert error(ingot.build(model, device, opt_level=0, **options)) > 5e-5
    pinned = ingot.build(model, device, opt_level=0, layer_precisions={"*": "fp32"}, **options)
    pinned.save(tmp_path / "engine")
    assert error(ingot.load(tmp_path / "engine", device)) < 5e-6
    if "calibration_data" not in options:
        assert error(pinned.refit(model)) < 5e-6


def test_a_pinned_layer_keeps_its_weights_when_others_take_4_bits(g):
    engine = ingot.build(encoder(g), "cpu", weights="int4", layer_precisions={"last": "fp32"})
    assert [step_of(engine, node)["kind"] for node in ("out", "last")] == ["block_linear", "linear"]


def test_a_pin_holds_in_a_model_that_is_quantised_already(g, tmp_path):
    model = classifier(g)
    calibrated = ingot.build(model, "cpu", "int8", opt_level=0, calibration_data=samples(g, 2))
    calibrated.export_onnx(tmp_path / "m.onnx")
    for pins, expected in [({}, "uint8"), ({"head*": "fp32"}, "float32")]:
        engine = ingot.build(tmp_path / "m.onnx", "cpu", opt_level=0, layer_precisions=pins)
        assert engine.inspect()["steps"][-1]["precision"] == expected


def test_a_pin_cures_weights_that_are_too_large(g):
    model = g.model(y=linear(g, g.input(4, 64), "huge", scale=1e6))
    with pytest.raises(ingot.Error, match="too large for FP16; give it the layer precision fp32"):
        ingot.build(model, "cpu", "fp16")
    engine = ingot.build(model, "cpu", "fp16", layer_precisions={"huge": "fp32"})
    feed = g.feed()
    assert relative_error(engine.run(feed)["y"], CPU.build(model).run(feed)["y"]) < 1e-6


def test_pins_name_the_models_own_nodes(g):
    model = g.model(y=g.Relu(g.Identity(g.input(4), name="same")))
    assert ingot.build(model, "cpu", layer_precisions={"same": "fp32"}).run(g.feed())["y"].size == 4
    with pytest.raises(ingot.Error, match='no layer is called "typo"'):
        ingot.build(model, "cpu", layer_precisions={"typo": "fp32"})


def test_an_fp16_model_can_be_pinned_with_the_precision_fp16(nvrtc, caplog):
    g = Graph()
    weights = g.constant(g.random.standard_normal((64, 64)), np.float16)
    x = g.MatMul(g.input(32, 64, dtype=np.float16), weights, name="first")
    model = g.model(y=g.MatMul(g.Relu(x), weights, name="second"))
    engine = compiled(model, layer_precisions={"first": "fp32"})
    assert (types_of(engine, "first")[0], types_of(engine, "second")[0]) == ("float32", "float16")
    assert "cannot be pinned" not in caplog.text
    compiled(model, "fp32", layer_precisions={"first": "fp32"})
    assert "cannot be pinned to FP32, because the model gives it the type float16" in caplog.text
