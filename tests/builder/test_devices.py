"""Choosing a device."""

import logging

import ingot
import pytest

from support import blocks
from support.command import ingot_error, run_ingot
from support.graphs import Graph
from support.targets import Target, onnx_runtime


@pytest.fixture
def model(tmp_path, g):
    return g.save(tmp_path / "m.onnx", g.Relu(g.input(2)))


@pytest.mark.no_gpu
def test_a_gpu_where_there_is_none(model):
    with pytest.raises(ingot.Error, match="GPU"):
        ingot.build(model, device="cuda")
    assert "GPU" in ingot_error("run", model, "--device", "cuda")


@pytest.mark.no_gpu
def test_auto_says_why_it_takes_the_cpu(model, caplog):
    with caplog.at_level(logging.INFO, "ingot"):
        assert ingot.build(model).device == "cpu"
    assert "using the CPU: " in caplog.text


@pytest.mark.gpu
def test_auto_takes_the_gpu(model):
    assert ingot.build(model).device == "cuda:0"
    with pytest.raises(ingot.Error, match="99"):
        ingot.build(model, device="cuda:99")


@pytest.mark.parametrize("device", ["gpu", "", "cuda:", "cuda:-1", "cuda:0x"])
def test_unknown_device(model, device):
    with pytest.raises(ingot.Error, match="it may be auto, cpu, cuda or cuda:N"):
        ingot.build(model, device=device)


def test_arch_is_refused_on_the_cpu(model):
    with pytest.raises(ingot.Error, match="arch is for GPUs"):
        ingot.build(model, device="cpu", arch="sm_90")


def test_no_cache_leaves_the_folder_empty(nvrtc, model, tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    run_ingot("inspect", model, "--arch", "sm_90", "-O0", "--no-cache", hide_gpus=True)
    assert not (tmp_path / "cache").exists()
    run_ingot("inspect", model, "--arch", "sm_90", "-O0", hide_gpus=True)
    assert any((tmp_path / "cache").iterdir())


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("network", [blocks.encoder, blocks.classifier])
def test_building_for_a_gpu_needs_none(nvrtc, tmp_path, network, precision):
    g = Graph()
    outputs = network(g)
    path, engine = g.save(tmp_path / "network.onnx", *outputs), tmp_path / "m.engine"
    flags = ["--device", "cuda", "--arch", "sm_90", "-O0", "--precision", precision]
    run_ingot("build", path, "-o", engine, *flags, hide_gpus=True)
    description = run_ingot("inspect", engine, hide_gpus=True).stdout
    assert "sm_90" in description
    assert "on the host" not in description

    feed = g.feed(height=20, width=20)
    judge = Target("cpu", precision)
    judge.compare(ingot.load(engine, "cpu").run(feed), onnx_runtime(g.model(*outputs))(feed))
