"""Inputs and outputs in other types and layouts than the model's."""

import ingot
import numpy as np
import pytest

from support import blocks
from support.command import run_ingot
from support.graphs import Graph
from support.networks import relative_error
from support.targets import CPU, assert_close, onnx_runtime

MEAN, STD = np.float32([124, 116, 104]), np.float32([58, 57, 56])
PICTURE = "uint8 channels_last mean:124,116,104 std:58,57,56"


def network(g):
    return g.model(y=blocks.conv(g, g.input("n", 3, "height", 10, name="x"), 3, 3))


def pixels(count=2):
    return np.random.default_rng(0).integers(0, 256, (count, 6, 10, 3), np.uint8)


def expected_for(model, pictures):
    return onnx_runtime(model)({"x": ((pictures - MEAN) / STD).transpose(0, 3, 1, 2)})["y"]


def test_a_picture_is_normalised_inside_the_engine(target, g):
    model = network(g)
    built = target.build(model, io_formats={"x": PICTURE}, shapes={"x": (2, 6, 10, 3)})
    engine = ingot.load(built.to_bytes())
    assert list(engine.inputs[0].shape) == [2, 6, 10, 3]
    target.compare(engine.run({"x": pixels()}), {"y": expected_for(model, pixels())})


def test_fp16_on_both_sides(target, g):
    model, x = network(g), g.feed()["x"].astype(np.float16)
    engine = target.build(model, io_formats={"x": "float16", "y": "float16 channels_last"})
    y = engine.run({"x": x})["y"]
    assert y.dtype == np.float16
    expected = onnx_runtime(model)({"x": x.astype(np.float32)})["y"]
    assert relative_error(y.astype(np.float32), expected.transpose(0, 2, 3, 1)) < 2e-3


def test_an_output_of_bytes_is_rounded_and_clamped(exact_target, g):
    model = g.model(y=g.Neg(g.input(5, name="x")))
    engine = exact_target.build(model, io_formats={"y": "uint8 mean:100 std:10"})
    y = engine.run({"x": np.float32([20, 0, -0.26, -15.4, -1e9])})["y"]
    assert y.dtype == np.uint8 and y.tolist() == [0, 100, 103, 254, 255]


def test_an_output_that_the_model_also_reads_stays_as_it_was(g):
    first = g.input(4, name="x") * 0.5
    model = g.model(first=first, second=first + 1.0)
    outputs = CPU.build(model, io_formats={"first": "uint8"}).run({"x": np.float32([1, 3, 5, 7])})
    assert outputs["first"].tolist() == [0, 2, 2, 4]
    assert outputs["second"].tolist() == [1.5, 2.5, 3.5, 4.5]


def test_samples_are_in_the_engines_format(exact_target, g):
    # A GPU runs a layer in 8 bits only if it has 16 channels or more.
    stem = blocks.conv(g, g.input("n", 3, "height", 10, name="x"), 3, 16)
    model, samples = g.model(y=blocks.conv(g, stem, 16, 16)), [{"x": pixels(8)}]
    engine = ingot.build(
        model,
        exact_target.device,
        "int8",
        opt_level=0,
        calibration_data=samples,
        io_formats={"x": PICTURE},
    )
    assert relative_error(engine.run({"x": pixels()})["y"], expected_for(model, pixels())) < 0.02


def test_refit_keeps_the_formats(g):
    shapes = {"x": [(1, 4, 10, 3), (2, 6, 10, 3), (4, 8, 10, 3)]}
    built = CPU.build(network(g), io_formats={"x": PICTURE}, shapes=shapes)
    tuned = network(Graph(seed=1))
    engine = ingot.load(built.to_bytes()).refit(tuned)
    assert_close(engine.run({"x": pixels()})["y"], expected_for(tuned, pixels()), 1e-4)


def test_the_cache_tells_formats_apart(cache, g):
    model, x = g.model(y=g.input(1, name="x") + 1.0), {"x": np.float32([8])}
    for std, y in [(2, 5), (4, 3)]:
        assert ingot.build(model, "cpu", io_formats={"x": f"std:{std}"}).run(x)["y"] == y


def test_the_command_builds_and_compares(g, tmp_path):
    model, path = network(g), tmp_path / "m.onnx"
    path.write_bytes(model.SerializeToString())
    np.save(tmp_path / "x.npy", pixels())
    flags = "--io-format", f"x={PICTURE}", "--input", tmp_path / "x.npy", "--device", "cpu"
    run_ingot("run", path, *flags, "-o", tmp_path / "y.npz")
    assert_close(np.load(tmp_path / "y.npz")["y"], expected_for(model, pixels()), 1e-4)
    run_ingot("compare", path, *flags)
    run_ingot("run", path, *flags[:2], "--device", "cpu", "--shape", "x=1x4x10x3")


def test_trtexec_changes_types(g, tmp_path):
    path = g.save(tmp_path / "m.onnx", y=blocks.conv(g, g.input(1, 3, 6, 6), 3, 3))
    formats = "--inputIOFormats=fp16:chw", "--outputIOFormats=fp16:chw"
    run_ingot(
        "trtexec", f"--onnx={path}", *formats, f"--saveEngine={tmp_path}/e", "--skipInference"
    )
    engine = ingot.load(tmp_path / "e")
    assert engine.inputs[0].dtype == engine.outputs[0].dtype == np.float16


def test_a_module_takes_shapes_in_the_engines_format():
    torch = pytest.importorskip("torch")
    module, shapes = (
        torch.nn.Conv2d(3, 4, 3),
        {"input": [(1, 6, 10, 3), (2, 6, 10, 3), (4, 6, 10, 3)]},
    )
    engine = CPU.build(
        module,
        example_inputs=torch.zeros(2, 3, 6, 10),
        shapes=shapes,
        io_formats={"input": PICTURE},
    )
    expected = module(torch.from_numpy((pixels(3) - MEAN) / STD).permute(0, 3, 1, 2))
    assert_close(engine(pixels(3)), expected.detach().numpy(), 1e-4)


@pytest.mark.parametrize(
    ("formats", "message"),
    [
        ({"z": "uint8"}, 'format of "z": the model has no input or output'),
        ({"x": "nhwc"}, '"nhwc" is none of'),
        ({"x": "uint8 float16"}, "two types"),
        ({"x": "mean:1,2"}, "mean has 2 numbers"),
        ({"x": "mean:1x"}, '"1x" is not a finite number'),
        ({"x": "std:0"}, "must not be 0"),
        ({"y": "channels_last"}, "needs 3 axes"),
        ({"index": "uint8"}, "it is int64"),
    ],
)
def test_a_bad_format_is_named(g, formats, message):
    x, index = g.input(2, 3, name="x"), g.input(2, dtype=np.int64, name="index")
    with pytest.raises(ingot.Error, match=message):
        CPU.build(g.model(y=g.Gather(x, index)), io_formats=formats)
