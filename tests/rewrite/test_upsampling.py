"""GPU builds fold nearest-neighbour upsampling into the convolution that follows it."""

import ingot
import onnx
import pytest

from support import blocks
from support.targets import CPU, onnx_runtime

RULE = "fold-upsampling-into-conv"


def upsampled_conv(g, scale=2.0, size=3, **attributes):
    x = g.Resize(g.input(1, 4, 5, 6), None, [1.0, 1, scale, scale], **attributes)
    return g.Relu(blocks.conv(g, x, 4, 6, size) + g.weights(6, 1, 1))


def gpu_engine(model):
    return ingot.build(model, device="cuda", arch="sm_90", opt_level=0)


@pytest.mark.parametrize(
    "attributes", [{}, {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}]
)
def test_the_folded_graph_gives_the_same_results(g, nvrtc, tmp_path, attributes):
    model = g.model(upsampled_conv(g, **attributes))
    engine = gpu_engine(model)
    assert RULE in engine.inspect()["rewrites"]
    engine.export_onnx(tmp_path / "folded.onnx")
    feed = g.feed()
    CPU.compare(onnx_runtime(onnx.load(tmp_path / "folded.onnx"))(feed), onnx_runtime(model)(feed))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"nearest_mode": "floor"}, "just double"),
        ({"scale": 2.1}, "just double"),
        ({"size": 1}, "3 x 3"),
    ],
)
def test_other_forms_are_declined(g, nvrtc, options, reason):
    declined = gpu_engine(g.model(upsampled_conv(g, **options))).inspect()["declined_rewrites"]
    assert any(line.startswith(RULE) and reason in line for line in declined)


def test_only_gpus_take_it(target, g):
    engine = target.check(g, upsampled_conv(g))
    assert (RULE in engine.inspect()["rewrites"]) == (target.device == "cuda")
