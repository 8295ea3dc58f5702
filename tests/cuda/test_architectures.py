"""The kernels for older GPUs, run as PTX on the one that is here."""

import ingot
import pytest

from support.graphs import Graph
from support.networks import classifier, encoder
from support.targets import Target, onnx_runtime

pytestmark = pytest.mark.gpu

FP16 = Target("cuda", "fp16")


@pytest.fixture(params=[75, 80, 87])
def arch(request, g, monkeypatch):
    own = FP16.build(classifier(g)).inspect()["target"]
    if int(own.removeprefix("sm_")) <= request.param:
        pytest.skip(f"the GPU is {own}")
    monkeypatch.setenv("INGOT_CUDA_PTX_ARCH", f"sm_{request.param}")
    return f"sm_{request.param}"


@pytest.mark.parametrize("network", [classifier, encoder])
def test_a_network_gives_the_same_results(arch, network):
    g = Graph()
    model = network(g)
    engine, feed = FP16.build(model), g.feed()
    assert engine.inspect()["target"] == arch
    FP16.compare(engine.run(feed), onnx_runtime(model)(feed))


def test_large_inputs_and_outputs_change_from_run_to_run(arch):
    """On sm_87, they lie in memory that the host shares."""
    g = Graph()
    y = g.Relu(g.input("rows", 64) @ g.weights(64, 128))
    FP16.check(g, y, sizes=[{"rows": rows} for rows in (1000, 1000, 1000, 3, 2000, 1000)])


def test_a_later_architecture_is_refused(g, monkeypatch):
    monkeypatch.setenv("INGOT_CUDA_PTX_ARCH", "sm_200")
    with pytest.raises(ingot.Error, match="INGOT_CUDA_PTX_ARCH is .sm_200., but must be earlier"):
        FP16.build(classifier(g))
