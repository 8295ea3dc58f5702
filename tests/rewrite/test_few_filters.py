"""GPU builds split a wide convolution with few filters by the columns of its window."""

import ingot
import onnx
import pytest

from support.targets import CPU, onnx_runtime

RULE = "split-conv-by-columns"


def wide_conv(g, filters=3, width=12, **attributes):
    x = g.input("batch", 16, 15, width)
    return g.Tanh(g.Conv(x, g.weights(filters, 16, 7, 5), g.weights(filters), **attributes))


def gpu_engine(model):
    return ingot.build(model, device="cuda", arch="sm_90", opt_level=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"filters": 1, "pads": [3, 2, 3, 2]},
        {"width": "width", "pads": [0, 1, 2, 4], "strides": [2, 1], "dilations": [2, 2]},
    ],
)
def test_the_split_graph_gives_the_same_results(g, nvrtc, tmp_path, options):
    model = g.model(wide_conv(g, **options))
    engine = gpu_engine(model)
    assert RULE in engine.inspect()["rewrites"]
    assert len(engine.inspect()["steps"]) <= 3
    engine.export_onnx(tmp_path / "split.onnx")
    feed = g.feed(batch=2, width=11)
    CPU.compare(onnx_runtime(onnx.load(tmp_path / "split.onnx"))(feed), onnx_runtime(model)(feed))


@pytest.mark.parametrize("options", [{"filters": 7}, {"strides": [1, 2]}])
def test_other_forms_stay(g, nvrtc, options):
    assert RULE not in gpu_engine(g.model(wide_conv(g, **options))).inspect()["rewrites"]


def test_only_gpus_take_it(target, g):
    engine = target.check(g, wide_conv(g, pads=[3, 2, 3, 2]), sizes=[{"batch": 2}])
    assert (RULE in engine.inspect()["rewrites"]) == (target.device == "cuda")
